//! Running graphs whose sizes and paths depend on values.

use itertools::{Itertools, izip};
use rustc_hash::FxHashMap;

use super::movement::{concat, expand};
use super::{apply, int, sizes};
use crate::op::*;
use crate::{
    Bindings, Dim, ErrorKind, Graph, Guard, MAX_SIZE, Node, Result, Symbol, Tensor, Type, Value, bail,
    ensure, error, symbols,
};

/// The sizes that have values so far.
#[derive(Clone, Default)]
pub(super) struct Sizes(pub FxHashMap<Symbol, i64>);

impl Sizes {
    /// Those of a graph's inputs.
    pub fn given(graph: &Graph, sizes: &Bindings) -> Self {
        Self(graph.symbols().into_iter().filter_map(|name| Some((name, *sizes.get(name)? as i64))).collect())
    }

    fn value(&self, dim: Dim) -> Dim {
        dim.substitute(&|name| self.0.get(name).copied().map(Dim::int))
    }

    /// Each of the `own` sizes that is an axis of a type takes the tensor's.
    fn bind<'a>(&mut self, own: &[Dim], types: &[Type], tensors: impl IntoIterator<Item = &'a Tensor>) {
        for (ty, tensor) in izip!(types, tensors) {
            let pairs = izip!(&ty.shape, tensor.shape()).filter(|(dim, _)| own.contains(dim));
            self.0.extend(pairs.filter_map(|(dim, &size)| Some((dim.as_symbol()?, size as i64))));
        }
    }

    /// Checks the guards whose sizes all have values, and returns the others.
    pub fn check<'a>(&self, guards: Vec<&'a Guard>) -> Result<Vec<&'a Guard>> {
        let (ready, waiting): (Vec<_>, Vec<_>) = guards
            .into_iter()
            .partition(|guard| symbols(guard.condition.sides()).iter().all(|name| self.0.contains_key(name)));
        let broken =
            ready.into_iter().filter(|guard| !guard.condition.map(|dim| self.value(dim)).is_proven());
        let Some(guard) = broken.min_by_key(|guard| !guard.is_assumption) else { return Ok(waiting) };
        let given =
            symbols(guard.condition.sides()).into_iter().map(|name| format!("{name} = {}", self.0[name]));
        let error = error!("{} breaks the rule {}", given.format(", "), guard.condition).at(&guard.origin);
        Err(if guard.is_assumption { error.of_kind(ErrorKind::OpenDimension) } else { error })
    }

    /// Computes a node, and records the sizes that it defines.
    pub fn apply(&mut self, node: &Node, operand: &dyn Fn(Value) -> Tensor) -> Result<Vec<Tensor>> {
        let all = |values: &[Value]| values.iter().map(|&value| operand(value)).collect_vec();
        match &node.op {
            Op::ReadSize(op) => {
                let (low, high) = op.size.range();
                let size = operand(op.input).elements::<i64>()[0].clamp(low, high.min(MAX_SIZE));
                self.0.extend(op.size.as_symbol().map(|name| (name, size)));
                Ok(vec![operand(op.input)])
            }
            Op::If(op) => {
                let (inputs, [then, otherwise]) = (all(&op.inputs), &op.branches);
                let (first, second) = inputs.split_at(then.inputs().len());
                let results = match is_true(&operand(op.condition)) {
                    true => self.call(then, first)?,
                    false => self.call(otherwise, second)?,
                };
                self.bind(&op.sizes, &op.types, &results);
                Ok(results)
            }
            Op::Loop(op) => self.repeat(op, is_true(&operand(op.condition)), all(&op.inputs)),
            op => {
                let mut op = op.clone();
                op.dims_mut(&mut |dim| *dim = self.value(*dim));
                apply(
                    &op,
                    operand,
                    &node.types.iter().map(|ty| ty.map_dims(|dim| self.value(dim))).collect_vec(),
                )
            }
        }
    }

    fn call(&self, region: &Graph, arguments: &[Tensor]) -> Result<Vec<Tensor>> {
        let inputs =
            izip!(region.inputs(), arguments).map(|(input, tensor)| (input.name.clone(), tensor.clone()));
        let wanted = region.outputs().iter().map(|output| output.value).collect_vec();
        super::values_at(region, &wanted, &inputs.collect(), Some(self.clone()))
    }

    fn repeat(&mut self, op: &Loop, mut goes_on: bool, mut inputs: Vec<Tensor>) -> Result<Vec<Tensor>> {
        let (carried_types, stack_types) = op.types.split_at(op.carried);
        let mut stacks = vec![Vec::new(); stack_types.len()];
        self.0.extend(op.sizes.iter().filter_map(|size| Some((size.as_symbol()?, 0))));
        for trip in 0.. {
            self.0.extend(op.sizes[0].as_symbol().map(|name| (name, trip)));
            self.bind(&op.sizes, carried_types, &inputs);
            if !goes_on || trip >= int(self.value(op.limit)) {
                break;
            }
            let results = self.call(&op.body, &inputs)?;
            goes_on = is_true(&results[0]);
            inputs[..op.carried].clone_from_slice(&results[1..=op.carried]);
            for (stack, row) in izip!(&mut stacks, &results[1 + op.carried..]) {
                stack.push(row.reshaped([&[1], row.shape()].concat()));
                ensure!(
                    stack.iter().map(Tensor::shape).all_equal(),
                    "a scan output changes its shape between trips"
                );
            }
        }
        let stacked = |(rows, ty): (Vec<Tensor>, &Type)| match rows.is_empty() {
            true => {
                Tensor::new::<u8>(sizes(&ty.map_dims(|dim| self.value(dim)).shape), Vec::new()).cast(ty.dtype)
            }
            false => concat(&rows, 0),
        };
        let stacks = izip!(stacks, stack_types).map(stacked).collect_vec();
        self.bind(&op.sizes, stack_types, &stacks);
        inputs.truncate(op.carried);
        Ok([inputs, stacks].concat())
    }
}

fn is_true(scalar: &Tensor) -> bool {
    scalar.bytes()[0] != 0
}

pub(super) fn stretch(x: &Tensor, shape: &[usize]) -> Result<Tensor> {
    let fits = izip!(x.shape(), shape).all(|(&from, &to)| from == 1 || from == to);
    ensure!(fits, "the shape {:?} does not broadcast to {shape:?}", x.shape());
    Ok(if shape.contains(&0) { Tensor::new::<u8>(shape, Vec::new()) } else { expand(x, shape) })
}

pub(super) fn check_indices(indices: Tensor, size: i64) -> Result<Tensor> {
    if let Some(index) = indices.elements::<i64>().iter().find(|index| !(-size..size).contains(index)) {
        bail!("the index {index} is out of range for a size of {size}");
    }
    Ok(indices)
}

pub(super) fn nonzero(mask: &Tensor, count: usize) -> Tensor {
    let positions = mask.bytes().iter().positions(|&byte| byte != 0).map(|position| position as i64);
    Tensor::vector(positions.chain(std::iter::repeat(0)).take(count).collect())
}

pub(super) fn suppress(op: &Suppress, operand: &dyn Fn(Value) -> Tensor) -> Tensor {
    let (boxes, scores) = (operand(op.boxes), operand(op.scores));
    let (classes, count) = (scores.shape()[1], scores.shape()[2]);
    let [overlap, threshold] = [op.overlap, op.threshold].map(|scalar| operand(scalar).elements::<f32>()[0]);
    let limit = operand(op.limit).elements::<i64>()[0].max(0) as usize;
    let (corners, mut result) = (boxes.elements::<f32>(), Vec::new());
    for (row, scores) in scores.elements::<f32>().chunks_exact(count).enumerate() {
        let boxes = &corners.as_chunks::<4>().0[row / classes * count..];
        let candidates = (0..count).filter(|&number| scores[number] > threshold);
        let mut kept: Vec<usize> = Vec::new();
        for number in candidates.sorted_by(|&a, &b| (scores[b] + 0.0).total_cmp(&(scores[a] + 0.0))) {
            let is_hidden =
                kept.iter().any(|&earlier| intersection_over_union(boxes[number], boxes[earlier]) > overlap);
            kept.extend((!is_hidden && kept.len() < limit).then_some(number));
        }
        result.extend(kept.into_iter().map(|number| number as i32).chain(std::iter::repeat(-1)).take(count));
    }
    Tensor::vector(result)
}

fn intersection_over_union(a: [f32; 4], b: [f32; 4]) -> f32 {
    let common = |a: [f32; 4], b: [f32; 4]| {
        let side = |axis: usize| (a[axis + 2].min(b[axis + 2]) - a[axis].max(b[axis])).max(0.0);
        side(0) * side(1)
    };
    common(a, b) / (common(a, a) + common(b, b) - common(a, b))
}
