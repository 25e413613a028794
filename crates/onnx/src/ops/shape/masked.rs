//! `x[mask] = y` in a static graph.
//!
//! PyTorch writes it as a `ScatterND` at the coordinates that `NonZero` finds. Only the values between the two
//! have a run-time size, so they are computed for every position, and a `where` keeps those that count.

use itertools::Itertools;
use rustc_hash::FxHashSet;
use webnnc_ir::op::CumulativeSum;
use webnnc_ir::{Builder, DType, Dim, Result, Value, ensure, volume};

use super::filter::REASON;
use crate::binding::Binding;
use crate::node::Node;
use crate::ops::{Operator, refusal};
use crate::schedule::reads;

/// The operators that may stand between the two ends, apart from [`ELEMENTWISE`].
const PLUMBING: &str = "Gather GatherND Identity Reshape Shape Slice Transpose Unsqueeze";

const ELEMENTWISE: &str = "Abs Add Cast Ceil Clip Cos Div Elu Erf Exp Floor Gelu HardSigmoid HardSwish \
    LeakyRelu Log Max Min Mul Neg Pow Reciprocal Relu Round Sigmoid Sign Sin Softplus Sqrt Sub Tanh";

/// A tensor whose size depends on how much of a boolean `mask` is true.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Masked {
    mask: Value,
    content: Content,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Content {
    /// The true positions' coordinates, in columns as `NonZero` gives them.
    Columns,
    /// The same in rows, as gathers and scatters take them.
    Coordinates,
    /// The shape of the coordinates.
    Shape,
    /// How many positions are true.
    Count,
    /// The true positions' rows, out of these, which have one for every position.
    Rows(Value),
    /// Those rows as a vector.
    Elements(Value),
    /// As many elements from the start of this vector as there are true positions.
    Prefix(Value),
}

fn is_among(names: &str, operator: &str) -> bool {
    names.split(' ').any(|name| name == operator)
}

/// The result of a `NonZero`, if all that comes of it ends in scatters.
pub(super) fn start(g: &Builder, n: &Node, x: Value) -> Result<Option<Binding>> {
    let graph = &n.scope.importer.model.graph;
    let Some(first) = n.output_name(0).filter(|_| n.scope.is_main() && g.rank(x) > 0) else {
        return Ok(None);
    };
    let (mut pending, mut seen, mut is_assigned) = (vec![first], FxHashSet::default(), false);
    while let Some(name) = pending.pop() {
        if graph.output.iter().any(|output| output.name == name) {
            return Ok(None);
        }
        for reader in graph.node.iter().filter(|node| reads(node).contains(&name)) {
            if reader.op_type == "ScatterND" && reader.input.first().is_some_and(|data| data != name) {
                is_assigned = true;
            } else if is_among(PLUMBING, &reader.op_type) || is_among(ELEMENTWISE, &reader.op_type) {
                pending.extend(reader.output.iter().map(String::as_str).filter(|&name| seen.insert(name)));
            } else {
                return Ok(None);
            }
        }
    }
    let masked = Masked { mask: g.cast(x, DType::Bool)?, content: Content::Columns };
    Ok(is_assigned.then_some(Binding::Masked(masked)))
}

/// Lowers a node that reads a masked tensor.
pub(crate) fn lower(g: &Builder, operator: &Operator, n: &mut Node) -> Result<Vec<Binding>> {
    let result = match operator.name {
        "ScatterND" => assign(g, n)?.map(Binding::Tensor),
        name if is_among(ELEMENTWISE, name) => compute(g, operator, n)?.map(Binding::Masked),
        _ => follow(g, n)?.map(Binding::Masked),
    };
    Ok(vec![result.ok_or_else(|| refusal(REASON))?])
}

fn masked(n: &Node, index: usize) -> Option<Masked> {
    if let Some(&Binding::Masked(masked)) = n.binding(index) { Some(masked) } else { None }
}

/// Whether an input holds just this number.
fn holds(g: &Builder, n: &Node, index: usize, number: i64) -> bool {
    matches!(n.binding(index), Some(&Binding::Tensor(x)) if g.as_dims(x) == Some(vec![Dim::int(number)]))
}

/// `x` with one axis in place of those that the mask covers.
fn rows(g: &Builder, x: Value, mask: Value) -> Result<Value> {
    ensure!(g.rank(mask) <= g.rank(x), "the mask {} has more axes than {}", g.ty(mask), g.ty(x));
    let (covered, rest) = g.shape(x).split_at(g.rank(mask));
    g.require_shape("the mask", g.shape(mask), covered)?;
    g.reshape(x, &[&[volume(covered)], rest].concat())
}

fn follow(g: &Builder, n: &Node) -> Result<Option<Masked>> {
    let inputs = (0..n.input_count()).map(|index| masked(n, index)).collect_vec();
    let Some(&Masked { mask, .. }) = inputs.iter().flatten().last() else { return Ok(None) };
    let contents = inputs.iter().map(|input| input.map(|input| input.content)).collect_vec();
    let is_default = |index: usize, number| n.binding(index).is_none() || holds(g, n, index, number);
    let content = match (n.op_type(), &contents[..]) {
        ("Identity", &[Some(same)]) => same,
        ("Transpose", [Some(Content::Columns)]) if n.attr_or("perm", vec![1_i64, 0])? == [1, 0] => {
            Content::Coordinates
        }
        ("Shape", [Some(Content::Coordinates)]) if n.attr_since(15, "start", 0_i64)? == 0 => {
            match n.attr_since(15, "end", 2_i64)? {
                1 => Content::Count,
                2.. => Content::Shape,
                _ => return Ok(None),
            }
        }
        ("Gather", [Some(Content::Shape), None]) if holds(g, n, 1, 0) && n.attr_or("axis", 0_i64)? == 0 => {
            Content::Count
        }
        ("Unsqueeze", [Some(Content::Count), None]) if holds(g, n, 1, 0) => Content::Count,
        ("GatherND", [None, Some(Content::Coordinates)]) if n.attr_since(12, "batch_dims", 0_i64)? == 0 => {
            Content::Rows(rows(g, n.input(0)?, mask)?)
        }
        ("Reshape", &[Some(Content::Rows(all)), None]) if holds(g, n, 1, -1) => {
            n.attr_since(14, "allowzero", false)?;
            Content::Elements(all)
        }
        ("Slice", &[source, None, Some(Content::Count), ..])
            if holds(g, n, 1, 0) && is_default(3, 0) && is_default(4, 1) =>
        {
            match inputs[0].zip(source) {
                None => Content::Prefix(n.input(0)?),
                Some((own, Content::Elements(all))) if covers_rows(g, mask, own.mask, all)? => {
                    Content::Rows(g.flatten(all, &[])?)
                }
                _ => return Ok(None),
            }
        }
        _ => return Ok(None),
    };
    Ok(Some(Masked { mask, content }))
}

/// Whether `mask` is `row_mask`, repeated for each element of the rows.
fn covers_rows(g: &Builder, mask: Value, row_mask: Value, rows: Value) -> Result<bool> {
    let shape = [g.shape(row_mask), &g.shape(rows)[1..]].concat();
    let column = g.unsqueeze(row_mask, &(g.rank(row_mask)..shape.len()).collect_vec())?;
    let is_alike = |(&a, &b): (&Dim, &Dim)| a.equals(b).truth() != Some(false);
    if g.rank(mask) != shape.len() || !g.shape(mask).iter().zip(&shape).all(is_alike) {
        return Ok(false);
    }
    g.require_shape("the mask", g.shape(mask), &shape)?;
    Ok(g.expand(column, g.shape(mask))? == mask)
}

/// An element-wise operator on the rows of one mask, and on operands that are the same for every row.
fn compute(g: &Builder, operator: &Operator, n: &mut Node) -> Result<Option<Masked>> {
    let mut forms = Vec::new();
    for index in 0..n.input_count() {
        match masked(n, index) {
            Some(Masked { mask, content: Content::Rows(all) }) => forms.push((index, mask, all)),
            Some(_) => return Ok(None),
            None => {}
        }
    }
    let Ok((mask, rank)) = forms.iter().map(|&(_, mask, all)| (mask, g.rank(all))).all_equal_value() else {
        return Ok(None);
    };
    let is_shared = |index| match n.binding(index) {
        Some(&Binding::Tensor(x)) => g.rank(x) < rank || g.rank(x) == rank && g.shape(x)[0] == 1,
        _ => true,
    };
    if !(0..n.input_count()).all(is_shared) {
        return Ok(None);
    }
    forms.into_iter().for_each(|(index, _, all)| n.set_input(index, all));
    let all = operator.apply(g, n)?[0].tensor("the result")?;
    Ok(Some(Masked { mask, content: Content::Rows(all) }))
}

fn assign(g: &Builder, n: &Node) -> Result<Option<Value>> {
    let (None, Some(Masked { mask, content: Content::Coordinates }), "none") =
        (masked(n, 0), masked(n, 1), n.attr_since(16, "reduction", "none")?)
    else {
        return Ok(None);
    };
    let (x, is_chosen) = (n.input(0)?, g.flatten(mask, &[])?);
    let old = rows(g, x, mask)?;
    let in_turn = |source| {
        g.note("on WebNN, `x[mask] = y` does not check that `y` has a value for each true element");
        let turns =
            CumulativeSum { exclusive: true, ..CumulativeSum::new(g.cast(is_chosen, DType::I32)?, 0) };
        g.gather(source, g.push(turns)?, 0)
    };
    let new = match masked(n, 2) {
        None => in_turn(n.input(2)?)?,
        Some(Masked { mask: own, content: Content::Prefix(source) }) if own == mask => in_turn(source)?,
        Some(Masked { mask: own, content: Content::Rows(all) }) if own == mask => all,
        Some(_) => return Ok(None),
    };
    g.require_shape("`updates`", g.shape(new), g.shape(old))?;
    g.reshape(g.select(g.along_axis(is_chosen, 0, g.rank(old))?, new, old)?, g.shape(x)).map(Some)
}
