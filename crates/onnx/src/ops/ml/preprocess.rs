//! The steps that prepare features.

use itertools::Itertools;
use webnnc_ir::op::ReduceKind;
use webnnc_ir::{Builder, DType, Dim, Result, Tensor, Value, ensure, error, unsupported};

use super::{floats, ml};
use crate::node::Node;
use crate::ops::Operator;
use crate::ops::shape::gather::check_indices;

pub(super) const OPERATORS: &[Operator] = &[
    ml("ArrayFeatureExtractor", 1, 2..=2).direct(&["gather"]).lower(extract),
    ml("Binarizer", 1, 1..=1).lower(binarize),
    ml("FeatureVectorizer", 1, 1..=crate::ops::MANY).lower(join),
    ml("Imputer", 1, 1..=1).lower(impute),
    ml("LabelEncoder", 1, 1..=1).lower(encode_labels),
    ml("Normalizer", 1, 1..=1).lower(normalize),
    ml("OneHotEncoder", 1, 1..=1).lower(encode_one_hot),
    ml("Scaler", 1, 1..=1).lower(scale),
];

fn refuse_strings(n: &Node, attributes: &[&str]) -> Result<()> {
    for name in attributes {
        if n.attr::<Vec<&str>>(name)?.is_some_and(|strings| !strings.is_empty()) {
            return Err(unsupported!("it works on strings, which WebNN does not have")
                .with_help("do this step in JavaScript: --outputs and --inputs cut the model around it"));
        }
    }
    Ok(())
}

/// Features lie along the second axis, or along the only one.
fn feature_axis(g: &Builder, x: Value) -> Result<usize> {
    ensure!(g.rank(x) > 0, "the input is {}, but must have at least rank 1", g.ty(x));
    Ok(usize::from(g.rank(x) > 1))
}

/// One number for all features of `x`, or one for each.
fn per_feature(g: &Builder, x: Value, numbers: Tensor, name: &str) -> Result<Value> {
    let (features, count) = (g.shape(x)[feature_axis(g, x)?], numbers.len());
    if count != 1 {
        g.unify(features, count.into(), || format!("`{name}` has {count} numbers for {features} features"))?;
    }
    g.constant(numbers.cast(g.dtype(x)))
}

fn extract(g: &Builder, n: &Node) -> Result<Value> {
    let [x, indices] = n.inputs()?;
    feature_axis(g, x)?;
    let (x, indices) = (g.with_rank(x, 2)?, g.flatten(indices, &[])?);
    let last = g.rank(x) - 1;
    check_indices(g, indices, &g.shape(x)[last..])?;
    g.gather(x, indices, last)
}

fn binarize(g: &Builder, n: &Node) -> Result<Value> {
    let (x, threshold) = (n.input(0)?, n.attr_or("threshold", 0.0)? as f32);
    let real = if g.dtype(x).is_float() { x } else { g.cast(x, DType::F32)? };
    g.cast(g.greater(real, f64::from(threshold))?, g.dtype(x))
}

/// Each input is cut, or padded with zeros, to its listed width.
fn join(g: &Builder, n: &Node) -> Result<Value> {
    let (inputs, widths) = (n.variadic()?, n.required::<Vec<usize>>("inputdimensions")?);
    ensure!(inputs.len() == widths.len(), "`inputdimensions` must have a size for each input");
    let fitted = |(x, width): (Value, usize)| {
        let rows = g.flatten(g.with_rank(g.cast(x, DType::F32)?, 2)?, &[1])?;
        let kept = g.shape(rows)[1].min(width);
        g.pad_axis(g.narrow(rows, 1, 0, kept)?, 1, [Dim::ZERO, Dim::from(width) - kept], 0)
    };
    g.concat(&inputs.into_iter().zip(widths).map(fitted).collect::<Result<Vec<_>>>()?, 1)
}

fn impute(g: &Builder, n: &Node) -> Result<Value> {
    let x = n.input(0)?;
    let (real, whole) = (n.attr_or("replaced_value_float", 0.0)?, n.attr_or("replaced_value_int64", 0_i64)?);
    let reals = Tensor::vector(floats(n, "imputed_value_floats")?);
    let wholes = Tensor::vector(n.attr_or("imputed_value_int64s", Vec::<i64>::new())?);
    let (is_missing, fill) = match g.dtype(x).is_float() {
        true if real.is_nan() => (g.is_nan(x)?, per_feature(g, x, reals, "imputed_value_floats")?),
        true => (g.equal(x, f64::from(real as f32))?, per_feature(g, x, reals, "imputed_value_floats")?),
        false => (g.equal(x, whole)?, per_feature(g, x, wholes, "imputed_value_int64s")?),
    };
    g.select(is_missing, fill, x)
}

/// A list of `keys` or `values`, in whichever attribute holds it.
fn listed(n: &Node, side: &str) -> Result<Tensor> {
    let whole = n.attr::<Vec<i64>>(&format!("{side}_int64s"))?.map(Tensor::vector);
    let real = n.attr::<Vec<f32>>(&format!("{side}_floats"))?.map(Tensor::vector);
    let any = if n.opset >= 4 { n.tensor_attr(&format!("{side}_tensor"))? } else { None };
    let given = [whole, real, any].into_iter().flatten().filter(|list| !list.is_empty()).exactly_one();
    given.map(|list| list.reshaped([list.len()])).map_err(|_| error!("it must have one list of {side}"))
}

fn encode_labels(g: &Builder, n: &Node) -> Result<Value> {
    refuse_strings(n, &["classes_strings", "keys_strings", "values_strings"])?;
    let (x, keys, values) = (n.input(0)?, listed(n, "keys")?, listed(n, "values")?);
    let (count, dtype) = (keys.len(), values.dtype());
    ensure!(values.len() == count, "it has {count} keys, but {} values", values.len());
    ensure!(keys.dtype() == g.dtype(x), "the input is {}, but the keys are {}", g.ty(x), keys.dtype());
    n.attr::<&str>("default_string")?;
    let (real, whole) = (n.attr_or("default_float", -0.0)?, n.attr_or("default_int64", -1_i64)?);
    let default = match if n.opset >= 4 { n.tensor_attr("default_tensor")? } else { None } {
        Some(given) => g.reshape(g.constant(given.cast(dtype))?, &[])?,
        None if dtype.is_float() => g.scalar(dtype, real)?,
        None => g.scalar(dtype, whole)?,
    };

    let (column, keys) = (g.unsqueeze(x, &[g.rank(x)])?, g.constant(keys)?);
    let mut matches = g.equal(column, keys)?;
    if n.opset >= 4 && g.dtype(x).is_float() {
        matches = g.or(matches, g.and(g.is_nan(column)?, g.is_nan(keys)?)?)?;
    }
    // The first key that matches wins, and the default comes after them all.
    let places = g.select(matches, g.iota(DType::I32, count)?, count)?;
    let table = g.concat(&[g.constant(values)?, g.unsqueeze(default, &[0])?], 0)?;
    g.gather(table, g.reduce(ReduceKind::Min, places, &[g.rank(x)], false)?, 0)
}

fn encode_one_hot(g: &Builder, n: &Node) -> Result<Value> {
    refuse_strings(n, &["cats_strings"])?;
    let (x, categories) = (n.input(0)?, n.required::<Vec<i64>>("cats_int64s")?);
    ensure!(categories.iter().all_unique(), "`cats_int64s` lists a category twice");
    if !n.attr_or("zeros", true)? {
        g.note("a value that is in no category is encoded as zeros, where the model asks for an error");
    }
    // Floats count as their whole part, and stay floats so that NaN matches nothing.
    let whole = match g.dtype(x).is_float() {
        true => g.select(g.lesser(x, 0)?, g.ceil(x)?, g.floor(x)?)?,
        false => g.cast(x, DType::I64)?,
    };
    let categories = g.constant(Tensor::vector(categories).cast(g.dtype(whole)))?;
    g.cast(g.equal(g.unsqueeze(whole, &[g.rank(x)])?, categories)?, DType::F32)
}

/// `MAX` divides by the greatest value, not the greatest magnitude. A norm of zero divides nothing.
fn normalize(g: &Builder, n: &Node) -> Result<Value> {
    let x = g.cast(n.input(0)?, DType::F32)?;
    let kind =
        n.choice("norm", &[("MAX", ReduceKind::Max), ("L1", ReduceKind::L1), ("L2", ReduceKind::L2)])?;
    let norm = g.reduce(kind, x, &[feature_axis(g, x)?], true)?;
    g.div(x, g.select(g.equal(norm, 0)?, 1, norm)?)
}

fn scale(g: &Builder, n: &Node) -> Result<Value> {
    let x = n.input(0)?;
    let x = if g.dtype(x) == DType::F64 { x } else { g.cast(x, DType::F32)? };
    let given =
        |name, default| per_feature(g, x, Tensor::vector::<f32>(n.attr_or(name, vec![default])?), name);
    g.cast(g.mul(g.sub(x, given("offset", 0.0)?)?, given("scale", 1.0)?)?, DType::F32)
}
