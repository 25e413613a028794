//! Sequences and optionals. A sequence of known length exists only at compile time, and any other is a [`List`].

use itertools::Itertools;
use webnnc_ir::{Builder, DType, Dim, Op, Result, Stage, Value, bail, ensure, error};

use super::list::{Form, List};
use super::loops::repeat_carrying;
use crate::binding::Binding;
use crate::node::{self, Node};
use crate::ops::{MANY, Operator, op};
use crate::proto::{GraphProto, TypeProto};
use crate::scope::Scope;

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
    op("SequenceLength", 11, 1..=1).folded().lower(|g, n| g.scalar(DType::I64, length(g, operand(n)?))),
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
fn operand<'n>(n: &'n Node) -> Result<&'n Binding> {
    match n.binding(0) {
        Some(sequence @ (Binding::Sequence(_) | Binding::List(_))) => Ok(sequence),
        other => bail!("input 0 must be a sequence, but is {}", other.map_or("missing", Binding::kind)),
    }
}

fn length(g: &Builder, sequence: &Binding) -> Dim {
    if let Binding::List(list) = sequence { list.length(g) } else { sequence.tensors().len().into() }
}

/// The input `position`, which may count back from `length`, as one of so many places. The default is the last.
fn position(g: &Builder, n: &Node, index: usize, length: Dim, places: Dim) -> Result<Dim> {
    let given = n.dim(index, "position")?;
    let place = given.map_or(places - 1, |at| at + at.is_less(0) * length);
    let outside = || format!("position {} is outside a sequence of {length}", given.unwrap_or(place));
    g.require(place.at_least(0), outside)?;
    g.require(places.at_least(place + 1), outside)?;
    g.abbreviate(place, "`position`")
}

/// A sequence with a position in it: both known, or else as a list.
enum Located<'a> {
    Known(&'a [Value], usize),
    List(List),
}

fn locate<'a>(g: &Builder, sequence: &'a Binding, place: Dim) -> Result<Located<'a>> {
    match sequence {
        Binding::Sequence(items) if place.as_int().is_some() || !g.may_be_dynamic() => {
            Ok(Located::Known(items, g.known_size(place, "`position`")?))
        }
        _ => match Form::of(g, sequence)? {
            Some(form) => form.list(g, sequence).map(Located::List),
            // An empty sequence has one place.
            None => Ok(Located::Known(&[], 0)),
        },
    }
}

fn item(g: &Builder, sequence: &Binding, place: Dim) -> Result<Value> {
    match locate(g, sequence, place)? {
        Located::Known(items, place) => {
            items.get(place).copied().ok_or_else(|| error!("the sequence is empty"))
        }
        Located::List(list) => list.item(g, place),
    }
}

/// The sequence with `added` in place of `removed` items.
fn spliced(
    g: &Builder,
    old: &Binding,
    place: Dim,
    removed: usize,
    added: Option<Value>,
) -> Result<Vec<Binding>> {
    match locate(g, old, place)? {
        Located::Known(items, place) => {
            sequence(g, [&items[..place], added.as_slice(), &items[place + removed..]].concat())
        }
        Located::List(list) => Ok(vec![Binding::List(list.spliced(g, [place, place + removed], added)?)]),
    }
}

fn empty(g: &Builder, n: &Node) -> Result<Vec<Binding>> {
    n.dtype_attr("dtype")?;
    sequence(g, Vec::new())
}

fn at(g: &Builder, n: &Node) -> Result<Value> {
    let (sequence, index) = (operand(n)?, n.input(1)?);
    let count = length(g, sequence);
    if let Binding::Sequence(items) = sequence
        && g.stage(index) != Stage::Compile
        && items.iter().map(|&x| g.ty(x)).all_equal_value().is_ok()
    {
        return g.gather(g.stack(items, 0)?, g.checked_indices(g.reshape(index, &[])?, count)?, 0);
    }
    item(g, sequence, position(g, n, 1, count, count)?)
}

fn insert(g: &Builder, n: &Node) -> Result<Vec<Binding>> {
    let (old, count) = (operand(n)?, length(g, operand(n)?));
    spliced(g, old, position(g, n, 2, count, count + 1)?, 0, Some(n.input(1)?))
}

fn erase(g: &Builder, n: &Node) -> Result<Vec<Binding>> {
    let (old, count) = (operand(n)?, length(g, operand(n)?));
    ensure!(count != 0, "the sequence is empty");
    spliced(g, old, position(g, n, 1, count, count)?, 1, None)
}

fn map(g: &Builder, n: &Node) -> Result<Vec<Binding>> {
    let (body, inputs): (&GraphProto, _) = (n.required("body")?, n.bindings_from(0)?);
    let is_sequence = |input: &Binding| matches!(input, Binding::Sequence(_) | Binding::List(_));
    let mut count = length(g, operand(n)?);
    for other in inputs.iter().filter(|input| is_sequence(input)).map(|input| length(g, input)) {
        count = g.unify(count, other, || format!("the sequences have {count} and {other} tensors"))?;
    }
    let step = |scope: &Scope, inputs: &[Binding], place: Dim, outputs: &[Binding]| -> Result<Vec<Binding>> {
        let g = scope.builder();
        let argument = |input: &Binding| match is_sequence(input) {
            true => item(g, input, place).map(Binding::Tensor),
            false => Ok(input.clone()),
        };
        let results = scope.call(body, inputs.iter().map(argument).try_collect()?)?;
        let append = |(output, result): (&Binding, Binding)| {
            spliced(g, output, length(g, output), 0, Some(result.tensor("a result of the body")?))
        };
        outputs.iter().zip(results).map(append).flatten_ok().collect()
    };
    let empty = vec![Binding::Sequence([].into()); body.output.len()];
    if let Some(count) = count.as_usize() {
        return (0..check_length(count)?)
            .try_fold(empty, |outputs, place| step(n.scope, &inputs, place.into(), &outputs));
    }
    repeat_carrying(g, count, g.scalar(DType::Bool, 1)?, empty, &|region, trip, outputs| {
        let inputs: Vec<_> = inputs.iter().map(|input| input.map(|x| region.capture(x))).try_collect()?;
        let outputs = step(&n.scope.inside(region), &inputs, trip, outputs)?;
        Ok((region.g.scalar(DType::Bool, 1)?, outputs, Vec::new()))
    })
}

fn split(g: &Builder, n: &Node) -> Result<Vec<Binding>> {
    let (x, given, keeps_axis) = (n.input(0)?, n.optional(1)?, n.attr_or("keepdims", true)?);
    let (axis, keeps_axis) = (n.axis(x, 0)?, keeps_axis || given.is_some());
    let size = g.shape(x)[axis];
    let is_open = |count: Dim| g.may_be_dynamic() && g.simplified(count).as_int().is_none();
    let as_list = |list: Result<List>| Ok(vec![Binding::List(list?)]);
    let sizes = if let Some(lengths) = given.filter(|&split| g.rank(split) > 0) {
        let (lengths, count) = (g.flatten(lengths, &[])?, g.ty(lengths).volume());
        if is_open(count) && is_all_ones(g, lengths) {
            g.unify(count, size, || format!("{count} slices do not make up {}", g.ty(x)))?;
            return as_list(List::of_slices(g, x, axis, true));
        } else if is_open(count) {
            return as_list(List::of_parts(g, x, axis, g.cast(lengths, DType::I64)?));
        }
        n.sizes(1, "split")?
    } else {
        let chunk = n.dim(1, "split")?.unwrap_or(Dim::ONE);
        g.require(chunk.at_least(1), || format!("`split` is {chunk}, but must be positive"))?;
        let chunk = g.abbreviate(chunk, "`split`")?;
        let count = size.div_ceil(chunk);
        if is_open(count) && chunk == 1 {
            return as_list(List::of_slices(g, x, axis, keeps_axis));
        } else if is_open(count) {
            let left = g.sub(size, g.mul(g.iota(DType::I64, count)?, chunk)?)?;
            return as_list(List::of_parts(g, x, axis, g.min(left, chunk)?));
        }
        let count = check_length(g.known_size(count, "the number of parts")?)?;
        (0..count).map(|part| if part + 1 < count { chunk } else { size - chunk * part }).collect()
    };
    let parts = if check_length(sizes.len())? == 0 { Vec::new() } else { g.split(x, axis, &sizes)? };
    let dropped: &[usize] = if keeps_axis { &[] } else { &[axis] };
    sequence(g, parts.into_iter().map(|part| g.squeeze(part, dropped)).try_collect()?)
}

/// PyTorch splits by a `ConstantOfShape` in `repeat_interleave`.
fn is_all_ones(g: &Builder, x: Value) -> bool {
    matches!(g.op(x), Op::Expand(expand) if g.as_dims(expand.input) == Some(vec![Dim::ONE]))
}

fn concat(g: &Builder, n: &Node) -> Result<Value> {
    let (axis, is_new_axis) = (n.required("axis")?, n.attr_or("new_axis", false)?);
    let axis = |rank: usize| node::axis(axis, rank + usize::from(is_new_axis));
    let items = match operand(n)? {
        Binding::List(list) => return list.joined(g, axis(list.sizes.len())?, is_new_axis),
        sequence => sequence.tensors(),
    };
    let axis = axis(g.rank(*items.first().ok_or_else(|| error!("the sequence is empty"))?))?;
    if is_new_axis { g.stack(items, axis) } else { g.concat(items, axis) }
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
