//! Sequences and optionals. Their lengths are known, so they exist only at compile time.

use itertools::Itertools;
use webnnc_ir::{Builder, DType, Dim, Result, Stage, Value, bail, ensure, error};

use crate::binding::Binding;
use crate::node::{self, Node};
use crate::ops::{MANY, Operator, op};
use crate::proto::{GraphProto, TypeProto};

pub(super) const OPERATORS: &[Operator] = &[
    op("ConcatFromSequence", 11, 1..=1).direct(&["concat"]).lower(concat),
    op("Optional", 15, 0..=1).folded().lower_bindings(1, optional),
    op("OptionalGetElement", 15, 1..=1).folded().lower_bindings(1, get_element),
    op("OptionalHasElement", 15, 0..=1)
        .folded()
        .lower(|g, n| g.scalar(DType::Bool, i32::from(content(n).is_some()))),
    op("SequenceAt", 11, 2..=2).folded().lower(at),
    op("SequenceConstruct", 11, 1..=MANY).folded().lower_bindings(1, |g, n| sequence(g, n.variadic()?)),
    op("SequenceEmpty", 11, 0..=0).folded().lower_bindings(1, empty),
    op("SequenceErase", 11, 1..=2).folded().lower_bindings(1, erase),
    op("SequenceInsert", 11, 2..=3).folded().lower_bindings(1, insert),
    op("SequenceLength", 11, 1..=1).folded().lower(|g, n| g.scalar(DType::I64, tensors(n)?.len())),
    op("SequenceMap", 17, 1..=MANY).folded().lower_bindings(MANY, map),
    op("SplitToSequence", 11, 1..=2).direct(&["split"]).lower_bindings(1, split),
];

/// The most tensors in one sequence.
const MAX_LENGTH: usize = 8192;

fn check_length(length: usize) -> Result<usize> {
    ensure!(length <= MAX_LENGTH, "a sequence of {length} tensors is past the limit of {MAX_LENGTH}");
    Ok(length)
}

/// A sequence as a node's only result.
fn sequence(g: &Builder, tensors: Vec<Value>) -> Result<Vec<Binding>> {
    check_length(tensors.len())?;
    if let Err(Some((a, b))) = tensors.iter().map(|&x| g.dtype(x)).all_equal_value() {
        bail!("a sequence cannot hold both {a} and {b}");
    }
    Ok(vec![Binding::Sequence(tensors.into())])
}

/// The sequence that is the node's first input.
fn tensors<'n>(n: &'n Node) -> Result<&'n [Value]> {
    match n.binding(0) {
        Some(Binding::Sequence(tensors)) => Ok(tensors),
        other => bail!("input 0 must be a sequence, but is {}", other.map_or("missing", Binding::kind)),
    }
}

/// The input `position`, which may count back from `length`, as one of so many places. The default is the last.
fn position(g: &Builder, n: &Node, index: usize, length: usize, places: usize) -> Result<usize> {
    let given = n.dim(index, "position")?.map(|at| g.known(at, "`position`")).transpose()?;
    let at = given.unwrap_or(places as i64 - 1);
    let place = usize::try_from(if at < 0 { at + length as i64 } else { at }).ok();
    place
        .filter(|&place| place < places)
        .ok_or_else(|| error!("position {at} is outside a sequence of {length}"))
}

fn empty(g: &Builder, n: &Node) -> Result<Vec<Binding>> {
    n.dtype_attr("dtype")?;
    sequence(g, Vec::new())
}

fn at(g: &Builder, n: &Node) -> Result<Value> {
    let (tensors, index) = (tensors(n)?, n.input(1)?);
    if g.stage(index) != Stage::Compile && tensors.iter().map(|&x| g.ty(x)).all_equal_value().is_ok() {
        return g.gather(g.stack(tensors, 0)?, g.wrap_indices(g.reshape(index, &[])?, tensors.len())?, 0);
    }
    Ok(tensors[position(g, n, 1, tensors.len(), tensors.len())?])
}

fn insert(g: &Builder, n: &Node) -> Result<Vec<Binding>> {
    let mut tensors = tensors(n)?.to_vec();
    tensors.insert(position(g, n, 2, tensors.len(), tensors.len() + 1)?, n.input(1)?);
    sequence(g, tensors)
}

fn erase(g: &Builder, n: &Node) -> Result<Vec<Binding>> {
    let mut tensors = tensors(n)?.to_vec();
    tensors.remove(position(g, n, 1, tensors.len(), tensors.len())?);
    sequence(g, tensors)
}

fn map(_: &Builder, n: &Node) -> Result<Vec<Binding>> {
    let (body, length, inputs): (&GraphProto, _, _) =
        (n.required("body")?, tensors(n)?.len(), n.bindings_from(0)?);
    let mut outputs = vec![Vec::new(); body.output.len()];
    for index in 0..length {
        let argument = |input: &Binding| match input {
            Binding::Sequence(tensors) if tensors.len() == length => Ok(Binding::Tensor(tensors[index])),
            Binding::Sequence(tensors) => bail!("the sequences have {length} and {} tensors", tensors.len()),
            other => Ok(other.clone()),
        };
        let results = n.scope.call(body, inputs.iter().map(argument).collect::<Result<_>>()?)?;
        for (output, result) in outputs.iter_mut().zip(results) {
            output.push(result.tensor("a result of the body")?);
        }
    }
    Ok(outputs.into_iter().map(|tensors| Binding::Sequence(tensors.into())).collect())
}

fn split(g: &Builder, n: &Node) -> Result<Vec<Binding>> {
    let (x, given, keeps_axis) = (n.input(0)?, n.optional(1)?, n.attr_or("keepdims", true)?);
    let axis = n.axis(x, 0)?;
    let size = g.shape(x)[axis];
    let sizes = if given.is_some_and(|split| g.rank(split) > 0) {
        n.required_dims(1, "split")?
    } else {
        let chunk = n.dim(1, "split")?.unwrap_or(Dim::ONE);
        g.require(chunk.at_least(1), || format!("`split` is {chunk}, but must be positive"))?;
        let count = check_length(g.known_size(size.div_ceil(chunk), "the number of parts")?)?;
        (0..count).map(|part| if part + 1 < count { chunk } else { size - chunk * part }).collect()
    };
    let parts = if check_length(sizes.len())? == 0 { Vec::new() } else { g.split(x, axis, &sizes)? };
    let dropped: &[usize] = if keeps_axis || given.is_some() { &[] } else { &[axis] };
    sequence(g, parts.into_iter().map(|part| g.squeeze(part, dropped)).try_collect()?)
}

fn concat(g: &Builder, n: &Node) -> Result<Value> {
    let (tensors, axis) = (tensors(n)?, n.required("axis")?);
    let rank = g.rank(*tensors.first().ok_or_else(|| error!("the sequence is empty"))?);
    if n.attr_or("new_axis", false)? {
        g.stack(tensors, node::axis(axis, rank + 1)?)
    } else {
        g.concat(tensors, node::axis(axis, rank)?)
    }
}

/// What the node's first input holds.
fn content(n: &Node) -> Option<Binding> {
    n.binding(0).filter(|&binding| *binding != Binding::Nothing).cloned()
}

fn optional(_: &Builder, n: &Node) -> Result<Vec<Binding>> {
    n.attr::<&TypeProto>("type")?;
    Ok(vec![content(n).unwrap_or(Binding::Nothing)])
}

fn get_element(_: &Builder, n: &Node) -> Result<Vec<Binding>> {
    Ok(vec![content(n).ok_or_else(|| error!("the optional is empty"))?])
}
