//! `Loop` and `Scan`, which a static graph holds unrolled, and a dynamic one as loops.

use std::cell::RefCell;

use itertools::{Itertools, izip};
use webnnc_ir::{
    Builder, DType, Dim, Error, MAX_SIZE, Nested, Result, Stage, Trip, Value, bail, ensure, ensure_supported,
    error,
};

use super::branch::{as_condition, choose, decide};
use super::list::Form;
use crate::binding::{Binding, are_alike, flattened, shaped_like};
use crate::node::{self, Node};
use crate::ops::{MANY, Operator, op};
use crate::proto::GraphProto;

pub(super) const OPERATORS: &[Operator] =
    &[op("Loop", 1, 0..=MANY).lower_bindings(MANY, repeat), op("Scan", 8, 1..=MANY).lower_many(MANY, scan)];

/// The most trips that one loop is unrolled for.
const MAX_TRIPS: usize = 8192;

/// In a dynamic graph, a loop of more trips than this stays a loop.
const FEW_TRIPS: usize = 8;

/// A loop of up to this many trips is unrolled if it carries a sequence, whose length then stays known.
const FEW_ITEMS: usize = 128;

fn too_many_trips() -> Error {
    error!("the loop is past the limit of {MAX_TRIPS} trips that are unrolled")
        .with_help("WebAssembly runs it as a loop: compile with --backend both")
}

/// The results that a body gives on every trip, which are stacked at the end.
struct Stacks<'a> {
    body: &'a GraphProto,
    /// Where they begin among the body's outputs.
    first: usize,
    rows: Vec<Vec<Value>>,
}

impl<'a> Stacks<'a> {
    fn new(body: &'a GraphProto, first: usize) -> Result<Self> {
        let given = body.output.len();
        ensure!(given >= first, "the body must have at least {first} outputs, but has {given}");
        Ok(Self { body, first, rows: vec![Vec::new(); given - first] })
    }

    /// Takes them off the end of one trip's results.
    fn take_from(&mut self, results: &mut Vec<Binding>) -> Result<()> {
        for (rows, row) in self.rows.iter_mut().zip(results.drain(self.first..)) {
            rows.push(row.tensor("a scan output")?);
        }
        Ok(())
    }

    fn stack(&self, g: &Builder, n: &Node, index: usize, axis: i64) -> Result<Value> {
        let rows = &self.rows[index];
        if let Some(&row) = rows.first() {
            return g.stack(rows, node::axis(axis, g.rank(row) + 1)?);
        }
        let info = &self.body.output[self.first + index];
        let Some(mut ty) = n.scope.importer.hinted_type(info) else {
            bail!("the loop makes no trips, and its body does not declare the shape of {:?}", info.name);
        };
        ty.shape.insert(node::axis(axis, ty.rank() + 1)?, Dim::ZERO);
        g.full(&ty, 0)
    }
}

/// The body's condition counts even without a first one. The specification ignores it then, but ONNX Runtime does
/// not, and that is how ONNX Script writes `break`.
fn repeat(g: &Builder, n: &Node) -> Result<Vec<Binding>> {
    let body: &GraphProto = n.required("body")?;
    if !g.may_be_dynamic() {
        return unroll(g, n, body);
    }
    // Unrolled, a loop may change ranks, which a real one cannot.
    let has_sequence = n.bindings_from(2)?.iter().any(|state| matches!(state, Binding::Sequence(_)));
    let most = if has_sequence { FEW_ITEMS } else { FEW_TRIPS };
    let is_short = n.dim(0, "M")?.and_then(Dim::as_usize).is_some_and(|trips| trips <= most);
    let prefers_unrolling = is_short && (has_sequence || n.optional(1)?.is_none());
    let [first, second] = if prefers_unrolling { [unroll, keep_loop] } else { [keep_loop, unroll] };
    let importer = n.scope.importer;
    let fallback = || importer.attempt(|| second(g, n, body)).map_or_else(|| first(g, n, body), Ok);
    importer.attempt(|| first(g, n, body)).map_or_else(fallback, Ok)
}

fn keep_loop(g: &Builder, n: &Node, body: &GraphProto) -> Result<Vec<Binding>> {
    let (limit, given) = (n.dim(0, "M")?.unwrap_or(Dim::int(MAX_SIZE)), n.optional(1)?);
    let condition = given.map_or_else(|| g.scalar(DType::Bool, 1), |given| as_condition(g, given))?;
    let state = n.bindings_from(2)?;
    ensure!(body.output.len() > state.len(), "the body must have more than {} outputs", state.len());
    let count = state.len();
    repeat_carrying(g, limit.min(MAX_SIZE), condition, state, &|region, trip, carried| {
        let (g, always) = (&region.g, region.g.scalar(DType::Bool, 1)?);
        let counters =
            [as_declared(g, body, 0, g.scalar(DType::I64, trip)?)?, as_declared(g, body, 1, always)?];
        let arguments = [&counters.map(Binding::Tensor)[..], carried].concat();
        let mut results = n.scope.inside(region).call(body, arguments)?;
        let goes_on = results.remove(0).tensor("the body's condition")?;
        let rows = results.split_off(count).iter().map(|row| row.tensor("a scan output")).try_collect()?;
        Ok((as_condition(g, goes_on)?, results, rows))
    })
}

/// Given its number and the state, a trip answers with whether to go on, the next state, and rows to stack.
type Step<'a> = dyn Fn(&Nested, Dim, &[Binding]) -> Result<(Value, Vec<Binding>, Vec<Value>)> + 'a;

/// Like [`Builder::repeat`], with sequences. One that a trip changes in length becomes a list, and the body is
/// then built again for that.
pub(super) fn repeat_carrying(
    g: &Builder,
    limit: Dim,
    condition: Value,
    mut state: Vec<Binding>,
    step: &Step,
) -> Result<Vec<Binding>> {
    loop {
        let wider = RefCell::new(Vec::new());
        let results = g.repeat(limit, condition, &flattened(&state), &|region, trip, carried| {
            let before = shaped_like(&state, carried)?;
            let (goes_on, mut after, scanned) = step(region, trip, &before)?;
            for (index, before, after) in izip!(0.., &before, &mut after) {
                let Some(form) = Form::meeting([(&region.g, before), (&region.g, after)])? else { continue };
                *after = Binding::List(form.list(&region.g, after)?);
                if !matches!(before, Binding::List(_)) || Form::of(&region.g, before)?.as_ref() != Some(&form)
                {
                    wider.borrow_mut().push((index, form));
                }
            }
            let is_steady = wider.borrow().is_empty() && are_alike(&before, &after);
            ensure_supported!(is_steady, "a trip changes what kind of value the loop carries");
            Ok(Trip { goes_on, carried: flattened(&after), scanned })
        });
        let wider: Vec<(usize, Form)> = wider.into_inner();
        if wider.is_empty() {
            let results = results?;
            let (last, stacks) = results.split_at(flattened(&state).len());
            let stacks = stacks.iter().copied().map(Binding::Tensor);
            return Ok(shaped_like(&state, last)?.into_iter().chain(stacks).collect());
        }
        for (index, form) in wider {
            state[index] = Binding::List(form.list(g, &state[index])?);
        }
    }
}

fn unroll(g: &Builder, n: &Node, body: &GraphProto) -> Result<Vec<Binding>> {
    let limit = n.dim(0, "M")?.map(|limit| g.known(limit, "the trip count")).transpose()?;
    let limit = limit.map_or(usize::MAX, |limit| limit.max(0).try_into().unwrap_or(usize::MAX));
    let given = n.optional(1)?;
    let always = g.scalar(DType::Bool, 1)?;
    let mut going = as_condition(g, given.unwrap_or(always))?;
    let mut state = n.bindings_from(2)?;
    let mut stacks = Stacks::new(body, 1 + state.len())?;
    // A dynamic graph would check the indices and sizes of trips that never happen.
    let may_overrun = limit <= MAX_TRIPS && stacks.rows.is_empty() && !g.may_be_dynamic();

    for trip in 0..limit {
        let is_certain = match decide(g, going) {
            Ok(false) => break,
            Ok(true) => true,
            // Every trip up to the limit can run, and those past the real end change nothing.
            Err(_) if g.stage(going) == Stage::Run && may_overrun => false,
            Err(error) => return Err(error),
        };
        if trip == MAX_TRIPS {
            return Err(too_many_trips());
        }
        let counters = [g.scalar(DType::I64, trip)?, always].into_iter().enumerate();
        let counters = counters.map(|(index, value)| as_declared(g, body, index, value).map(Binding::Tensor));
        let mut results = n.scope.call(body, counters.chain(state.iter().cloned().map(Ok)).try_collect()?)?;
        stacks.take_from(&mut results)?;
        let goes_on = results.remove(0).tensor("the body's condition")?;
        state = if is_certain { results } else { choose(g, going, &results, &state)? };
        let goes_on = as_condition(g, goes_on)?;
        going = if is_certain { goes_on } else { g.and(going, goes_on)? };
    }
    for index in 0..stacks.rows.len() {
        state.push(Binding::Tensor(stacks.stack(g, n, index, 0)?));
    }
    Ok(state)
}

/// Some exporters declare the trip's number and the condition as vectors of one element.
fn as_declared(g: &Builder, body: &GraphProto, index: usize, scalar: Value) -> Result<Value> {
    let declared = body.input.get(index).and_then(|info| crate::types::declared_type(info).ok());
    g.with_rank(scalar, declared.map_or(0, |ty| ty.rank().min(1)))
}

/// How a scanned input is read, or a scan output is written.
#[derive(Clone, Copy)]
struct ScanAxis {
    axis: i64,
    is_reversed: bool,
}

const FORWARD: ScanAxis = ScanAxis { axis: 0, is_reversed: false };

fn scan_axes(count: usize, axes: Option<Vec<i64>>, directions: Option<Vec<i64>>) -> Result<Vec<ScanAxis>> {
    let [axes, directions] = [axes, directions].map(|list| list.unwrap_or_else(|| vec![0; count]));
    ensure!([axes.len(), directions.len()] == [count; 2], "there must be {count} axes and directions");
    ensure!(directions.iter().all(|direction| matches!(direction, 0 | 1)), "a direction must be 0 or 1");
    Ok(izip!(axes, directions)
        .map(|(axis, direction)| ScanAxis { axis, is_reversed: direction == 1 })
        .collect())
}

struct Scan<'a> {
    body: &'a GraphProto,
    reading: Vec<ScanAxis>,
    writing: Vec<ScanAxis>,
}

fn scan(g: &Builder, n: &Node) -> Result<Vec<Value>> {
    let (body, scanned): (&GraphProto, usize) = (n.required("body")?, n.required("num_scan_inputs")?);
    let inputs: Vec<Value> =
        (usize::from(n.opset < 9)..n.input_count()).map(|index| n.input(index)).try_collect()?;
    ensure!((1..=inputs.len()).contains(&scanned), "`num_scan_inputs` must be from 1 to {}", inputs.len());
    let (state, sequences) = inputs.split_at(inputs.len() - scanned);
    let written = body.output.len().saturating_sub(state.len());
    if n.opset < 9 {
        let reading = scan_axes(scanned, None, n.attr("directions")?)?;
        return Scan { body, reading, writing: vec![FORWARD; written] }.run_batch(g, n, state, sequences);
    }
    let reading = scan_axes(scanned, n.attr("scan_input_axes")?, n.attr("scan_input_directions")?)?;
    let writing = scan_axes(written, n.attr("scan_output_axes")?, n.attr("scan_output_directions")?)?;
    Scan { body, reading, writing }.run(g, n, state, sequences)
}

/// The size that some tensors share, each on an axis of its own.
fn common_size(g: &Builder, tensors: &[Value], axes: &[usize], what: &str) -> Result<Dim> {
    let mut sizes = izip!(tensors, axes).map(|(&x, &axis)| g.shape(x)[axis]);
    let first = sizes.next().unwrap_or(Dim::ZERO);
    sizes.try_fold(first, |a, b| g.unify(a, b, || format!("{what} is both {a} and {b}")))
}

/// The [`common_size`] as a number of trips to unroll.
fn shared_size(g: &Builder, tensors: &[Value], axes: &[usize], what: &str) -> Result<usize> {
    let size = common_size(g, tensors, axes, what)?;
    Some(g.known_size(size, what)?).filter(|&trips| trips <= MAX_TRIPS).ok_or_else(too_many_trips)
}

impl Scan<'_> {
    fn run(&self, g: &Builder, n: &Node, state: &[Value], sequences: &[Value]) -> Result<Vec<Value>> {
        let axes: Vec<usize> = izip!(sequences, &self.reading)
            .map(|(&x, scan_axis)| node::axis(scan_axis.axis, g.rank(x)))
            .try_collect()?;
        let length = common_size(g, sequences, &axes, "the scanned length")?;
        if g.may_be_dynamic() && length.as_usize().is_none_or(|trips| trips > FEW_TRIPS) {
            return self.keep_loop(g, n, state, sequences, &axes, length);
        }
        let length = shared_size(g, sequences, &axes, "the scanned length")?;
        let mut stacks = Stacks::new(self.body, state.len())?;
        let mut state = state.iter().copied().map(Binding::Tensor).collect_vec();
        for trip in 0..length {
            for (&x, &axis, scan_axis) in izip!(sequences, &axes, &self.reading) {
                let position = if scan_axis.is_reversed { length - 1 - trip } else { trip };
                state.push(Binding::Tensor(g.pick(x, axis, position)?));
            }
            state = n.scope.call(self.body, state)?;
            stacks.take_from(&mut state)?;
        }
        let mut results: Vec<Value> = state.iter().map(|each| each.tensor("a state")).try_collect()?;
        for (index, scan_axis) in self.writing.iter().enumerate() {
            if scan_axis.is_reversed {
                stacks.rows[index].reverse();
            }
            results.push(stacks.stack(g, n, index, scan_axis.axis)?);
        }
        Ok(results)
    }

    fn keep_loop(
        &self,
        g: &Builder,
        n: &Node,
        state: &[Value],
        sequences: &[Value],
        axes: &[usize],
        length: Dim,
    ) -> Result<Vec<Value>> {
        ensure!(self.body.output.len() >= state.len(), "the body must have at least {} outputs", state.len());
        let mut results = g.repeat_times(length, state, &|region, trip, carried| {
            let mut arguments = carried.to_vec();
            for (&x, &axis, scan_axis) in izip!(sequences, axes, &self.reading) {
                let position = if scan_axis.is_reversed { length - 1 - trip } else { trip };
                arguments.push(region.g.pick(region.capture(x)?, axis, position)?);
            }
            let results = n
                .scope
                .inside(region)
                .call(self.body, arguments.into_iter().map(Binding::Tensor).collect())?;
            results.iter().map(|result| result.tensor("a result of the body")).collect()
        })?;
        for (stack, scan_axis) in izip!(&mut results[state.len()..], &self.writing) {
            let ordered = if scan_axis.is_reversed { g.reverse(*stack, &[0])? } else { *stack };
            *stack = g.move_axis(ordered, 0, node::axis(scan_axis.axis, g.rank(ordered))?)?;
        }
        Ok(results)
    }

    /// At opset 8 every tensor has a batch axis first, and each item may have a length of its own.
    fn run_batch(&self, g: &Builder, n: &Node, state: &[Value], sequences: &[Value]) -> Result<Vec<Value>> {
        let has_rank = |tensors: &[Value], rank| tensors.iter().all(|&x| g.rank(x) >= rank);
        ensure!(has_rank(state, 1) && has_rank(sequences, 2), "an input lacks its batch or sequence axis");
        let all = [state, sequences].concat();
        let batch = shared_size(g, &all, &vec![0; all.len()], "the batch size")?;
        let longest = shared_size(g, sequences, &vec![1; sequences.len()], "the scanned length")?;
        let lengths = n.ints(0, "sequence_lens")?.unwrap_or_else(|| vec![longest as i64; batch]);
        ensure!(
            batch > 0 && lengths.len() == batch,
            "{} lengths do not suit a batch of {batch}",
            lengths.len()
        );

        let mut items = vec![Vec::new(); state.len() + self.writing.len()];
        for (item, length) in lengths.into_iter().enumerate() {
            let own_state: Vec<Value> = state.iter().map(|&x| g.pick(x, 0, item)).try_collect()?;
            let own_sequences: Vec<Value> =
                sequences.iter().map(|&x| g.narrow(g.pick(x, 0, item)?, 0, 0, length)).try_collect()?;
            for (index, result) in self.run(g, n, &own_state, &own_sequences)?.into_iter().enumerate() {
                let padding = [Dim::ZERO, Dim::from(longest) - length];
                items[index].push(if index < state.len() {
                    result
                } else {
                    g.pad_axis(result, 0, padding, 0)?
                });
            }
        }
        items.iter().map(|results| g.stack(results, 0)).collect()
    }
}
