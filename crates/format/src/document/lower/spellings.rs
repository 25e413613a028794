//! What files say that WebNN does not: the habits of webnn-graph's converter and of rustnn, and our leaves.

use base64::prelude::{BASE64_STANDARD, Engine};
use itertools::{Itertools, izip};
use webnnc_ir::op::{Arg, Leaf};
use webnnc_ir::{Context, DType, Dim, Op, Result, Tensor, Type, Value, bail, ensure, volume};

use super::auto_pad::pad_same;
use super::call::Call;
use crate::weights;

pub(super) struct Spelling {
    pub name: &'static str,
    /// The WebNN operator whose parameters it has. A leaf has none.
    pub like: &'static str,
    /// The options that it has besides.
    pub options: &'static [&'static str],
    pub build: fn(Call) -> Result<Op>,
}

macro_rules! spellings {
    ($($name:literal $(as $like:literal)? [$($option:literal),*] => $build:expr,)*) => {
        pub(super) const SPELLINGS: &[Spelling] = &[
            $(Spelling { name: $name, like: [$($like,)? $name][0], options: &[$($option),*], build: $build }),*
        ];
    };
}

spellings! {
    "averagePool2d" ["autoPad", "roundingType"] => windowed,
    "cast" ["to"] => cast,
    "constant" ["data", "dataType", "shape"] => constant,
    "conv2d" ["autoPad"] => windowed,
    "convTranspose2d" ["autoPad"] => windowed,
    "dequantizeLinear" [] => quantized,
    "dims" ["dataType", "shape", "values"] => dims,
    "expand" [] => expand,
    "gather" ["batchDimensions", "shape"] => gather,
    "gatherElements" ["batchDimensions"] => gather,
    "globalAveragePool" as "averagePool2d" [] => global_pool,
    "globalMaxPool" as "maxPool2d" [] => global_pool,
    "iota" ["dataType", "length"] => iota,
    "l2Pool2d" ["autoPad", "roundingType"] => windowed,
    "layerNormalization" [] => layer_normalization,
    "maxPool2d" ["autoPad", "roundingType"] => windowed,
    "quantizeLinear" [] => quantized,
    "reshape" ["axes"] => reshape,
    "round" as "roundEven" [] => |call| call.build(),
    "shape" as "identity" [] => shape,
    "slice" ["axes", "ends", "steps"] => slice,
    "split" [] => split,
    "squeeze" as "reshape" ["axes"] => squeeze,
    "triangular" ["k"] => triangular,
    "unsqueeze" as "reshape" ["axes"] => unsqueeze,
}

fn constant(mut call: Call) -> Result<Op> {
    let Some(Arg::Word(data)) = call.arguments.swap_remove("data") else {
        bail!("`data` must be a Base64 string")
    };
    let bytes = BASE64_STANDARD.decode(data).context(|| "`data` is not Base64")?;
    let shape: Vec<usize> = call.take("shape")?.unwrap_or_default();
    Ok(Leaf::Constant(weights::decode(data_type(&mut call)?, &shape, bytes.into())?.into()).into())
}

fn iota(mut call: Call) -> Result<Op> {
    Ok(Leaf::Iota { dtype: data_type(&mut call)?, length: call.require("length")? }.into())
}

fn dims(mut call: Call) -> Result<Op> {
    let ty = Type::new(data_type(&mut call)?, call.require::<Vec<usize>>("shape")?);
    Ok(Leaf::Dims { ty, values: call.require("values")? }.into())
}

fn shape(call: Call) -> Result<Op> {
    let input = call.input()?;
    Ok(Leaf::Dims { ty: Type::new(DType::I64, [input.rank()]), values: input.shape.clone() }.into())
}

/// Older converters wrote `"Float32"`.
fn data_type(call: &mut Call) -> Result<DType> {
    if let Some(Arg::Word(word)) = call.arguments.get_mut("dataType") {
        word.make_ascii_lowercase();
    }
    call.require("dataType")
}

fn cast(mut call: Call) -> Result<Op> {
    call.rename("to", "dataType")?;
    let dtype = data_type(&mut call)?;
    call.set("dataType", &dtype);
    call.build()
}

fn triangular(mut call: Call) -> Result<Op> {
    call.rename("k", "diagonal")?;
    call.build()
}

/// `shape` only repeats the converter's guess at the result.
fn gather(mut call: Call) -> Result<Op> {
    ensure!(call.take("batchDimensions")?.unwrap_or(0usize) == 0, "`batchDimensions` must be 0 in WebNN");
    call.build()
}

/// As in ONNX, 0 copies the input's size and -1 takes what is left.
fn reshape(mut call: Call) -> Result<Op> {
    if call.arguments.contains_key("axes") && !call.arguments.contains_key("newShape") {
        return squeeze(call);
    }
    ensure!(!call.arguments.contains_key("axes"), "`axes` cannot go with `newShape`");
    let (input, mut shape) = (call.input()?, call.require::<Vec<Dim>>("newShape")?);
    if !input.is_empty() {
        izip!(&mut shape, &input.shape).filter(|(new, _)| **new == 0).for_each(|(new, old)| *new = *old);
    }
    if let Ok(open) = shape.iter().positions(|&size| size == -1).exactly_one() {
        let rest = -volume(&shape);
        let failure = || format!("`newShape` {shape:?} does not divide {input}");
        ensure!(rest != 0, "{}", failure());
        call.g.require(input.volume().modulo(rest).equals(0), failure)?;
        shape[open] = input.volume().div_floor(rest);
    }
    ensure!(shape.iter().all(|size| size.range().1 >= 0), "`newShape` {shape:?} has a negative size");
    reshaped(call, shape)
}

fn reshaped(mut call: Call, shape: Vec<Dim>) -> Result<Op> {
    ensure!(!call.arguments.contains_key("newShape"), "`newShape` cannot go with `axes`");
    call.set("newShape", &shape);
    call.build()
}

fn distinct_axes(call: &mut Call, rank: usize) -> Result<Vec<usize>> {
    call.wrap_axes("axes", rank)?;
    let axes: Vec<usize> = call.take("axes")?.unwrap_or_default();
    let are_valid = axes.iter().all_unique() && axes.iter().all(|&axis| axis < rank);
    ensure!(are_valid, "`axes` {axes:?} must be distinct and below {rank}");
    Ok(axes)
}

/// Without axes, every size of 1 goes.
fn squeeze(mut call: Call) -> Result<Op> {
    let input = call.input()?;
    let axes = distinct_axes(&mut call, input.rank())?;
    let mut shape = Vec::new();
    for (axis, &size) in input.shape.iter().enumerate() {
        if axes.contains(&axis) {
            call.g.require(size.equals(1), || format!("cannot squeeze axis {axis} of {input}"))?;
        } else if !axes.is_empty() || !call.g.decide(size.equals(1), "which axes to squeeze")? {
            shape.push(size);
        }
    }
    reshaped(call, shape)
}

fn unsqueeze(mut call: Call) -> Result<Op> {
    let Some(added) = call.get::<Vec<Dim>>("axes")? else { bail!("`axes` is missing") };
    let mut shape = call.input()?.shape.clone();
    for axis in distinct_axes(&mut call, shape.len() + added.len())?.into_iter().sorted() {
        shape.insert(axis, Dim::ONE);
    }
    reshaped(call, shape)
}

/// As in ONNX and PyTorch, 1 and -1 leave a size as it is.
fn expand(mut call: Call) -> Result<Op> {
    let (input, mut shape) = (call.input()?, call.require::<Vec<Dim>>("newShape")?);
    let aligned = shape.iter_mut().rev().zip(input.shape.iter().rev());
    aligned.filter(|(new, _)| **new == 1 || **new == -1).for_each(|(new, old)| *new = *old);
    call.set("newShape", &shape);
    call.build()
}

/// With `ends`, it is ONNX's Slice.
fn slice(mut call: Call) -> Result<Op> {
    let Some(ends) = call.take::<Vec<Dim>>("ends")? else {
        ensure!(!call.arguments.contains_key("axes"), "`axes` needs `ends`");
        call.rename("steps", "strides")?;
        return call.build();
    };
    for name in ["sizes", "strides"] {
        ensure!(!call.arguments.contains_key(name), "`{name}` cannot go with `ends`");
    }
    let input = call.input()?;
    let from: Vec<Dim> = call.require("starts")?;
    let axes = Some(distinct_axes(&mut call, input.rank())?).filter(|axes| !axes.is_empty());
    let axes = axes.unwrap_or_else(|| (0..from.len().min(input.rank())).collect());
    let steps = call.take("steps")?.unwrap_or_else(|| vec![1usize; from.len()]);
    let lengths = [from.len(), ends.len(), axes.len(), steps.len()];
    ensure!(
        lengths.iter().all_equal(),
        "`starts`, `ends`, `axes` and `steps` must have an item for each axis"
    );

    let (mut starts, mut sizes) = (vec![Dim::ZERO; input.rank()], input.shape.clone());
    let mut strides = vec![1; input.rank()];
    for (axis, start, end, step) in izip!(axes, from, ends, steps) {
        let size = input.shape[axis];
        let position = |index: Dim| index.is_less(0).select(index + size, index).clamp(0, size);
        starts[axis] = position(start);
        (sizes[axis], strides[axis]) = ((position(end) - starts[axis]).max(0), step);
    }
    call.set("starts", &starts);
    call.set("sizes", &sizes);
    call.set("strides", &strides);
    call.build()
}

/// A number of equal parts is WebNN's. With no `splits` at all the last part may be shorter, as in ONNX.
fn split(mut call: Call) -> Result<Op> {
    if let Some(Arg::List(_)) = call.arguments.get("splits") {
        return call.build();
    }
    let input = call.input()?;
    call.wrap_axes("axis", input.rank())?;
    let axis = call.get("axis")?.unwrap_or(0usize);
    let Some(&size) = input.shape.get(axis) else { bail!("`axis` {axis} is out of range for {input}") };
    let count = call.results;
    let mut parts = vec![size.div_ceil(count); count];
    if let Some(splits) = call.take::<usize>("splits")? {
        ensure!(splits == count, "`splits` makes {splits} results, but {count} are named");
        call.g
            .require(size.modulo(count).equals(0), || format!("`splits`: {count} does not divide {size}"))?;
    } else if let Some(last) = parts.last_mut() {
        *last = size - *last * (count - 1);
    }
    call.set("splits", &parts);
    call.build()
}

/// The converter leaves out all but the first of ONNX's trailing axes, and the scale shows how many there are.
fn layer_normalization(mut call: Call) -> Result<Op> {
    let rank = call.input()?.rank();
    call.wrap_axes("axes", rank)?;
    if let Some(first) = call.get::<Value>("scale")?.and_then(|scale| rank.checked_sub(call.g.rank(scale)))
        && first < rank
        && call.get::<Vec<usize>>("axes")?.is_none_or(|axes| axes == [first])
    {
        call.set("axes", &(first..rank).collect_vec());
    }
    call.build()
}

/// rustnn lets the zero point be absent, and both it and the scale have a lower rank.
fn quantized(mut call: Call) -> Result<Op> {
    let (g, input) = (call.g, call.input()?);
    let scale: Value = call.require("scale")?;
    let zero_point = match call.take("zeroPoint")? {
        Some(zero_point) => zero_point,
        None => {
            let dtype = if call.operator == "quantizeLinear" { DType::U8 } else { input.dtype };
            g.expand(g.constant(Tensor::scalar(dtype, 0))?, g.shape(scale))?
        }
    };
    call.set("scale", &g.with_rank(scale, input.rank())?);
    call.set("zeroPoint", &g.with_rank(zero_point, input.rank())?);
    call.build()
}

/// rustnn gives these a pool's options, and heeds only the layout.
fn global_pool(mut call: Call) -> Result<Op> {
    call.arguments.retain(|name, _| ["input", "layout"].contains(name));
    call.build()
}

fn windowed(mut call: Call) -> Result<Op> {
    call.rename("roundingType", "outputShapeRounding")?;
    let (g, mode) = (call.g, call.arguments.swap_remove("autoPad"));
    let op = call.build()?;
    match mode {
        None => Ok(op),
        Some(Arg::Word(word)) if word == "explicit" => Ok(op),
        Some(Arg::Word(word)) if word == "same-upper" => pad_same(g, op, Dim::div_floor),
        Some(Arg::Word(word)) if word == "same-lower" => pad_same(g, op, Dim::div_ceil),
        Some(_) => bail!("`autoPad` must be \"explicit\", \"same-upper\" or \"same-lower\""),
    }
}
