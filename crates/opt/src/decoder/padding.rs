//! A step with a past of any length, as a graph of fixed sizes.
//!
//! Each axis whose size depends on that length gets its greatest size, and holds the true elements at its start.
//! The length becomes an input. Most operators leave the padding apart; those that would not are masked.

use itertools::{Itertools, izip};
use webnnc_ir::op::*;
use webnnc_ir::{
    Builder, DType, Dim, Graph, Node, Result, Tensor, Type, Value, dims, symbols, unsupported, volume,
};

use super::{PAST, POSITIONS};

pub(super) fn pad(step: &Graph, capacity: usize) -> Result<Graph> {
    let step = step.rewrite(&|g, op, types| match op {
        Op::Attention(_) => crate::expand_composite(g, op, types),
        Op::Split(op) => g.split_by_slices(op).map(Some),
        _ => Ok(None),
    })?;
    let g = Builder::new(step.dialect());
    let length = g.reshape(g.input(POSITIONS, Type::new(DType::I32, dims![1, 1]))?, &[])?;
    let padder = Padder { g: &g, step: &step, capacity, length };
    for guard in step.guards() {
        g.set_origin(guard.origin.clone());
        for past in 0..capacity {
            let failure = || format!("a past of {past} tokens breaks the rule {}", guard.condition);
            g.require(guard.condition.map(|side| at(side, past)), failure)
                .map_err(|error| error.at(&guard.origin))?;
        }
    }
    step.notes().iter().for_each(|note| g.note(&note.message));
    let mut outputs = step.replay(&g, |node, op| padder.node(node, op))?;
    for cache in &mut outputs[1..] {
        cache.value = g.narrow(cache.value, g.rank(cache.value) - 2, 0, capacity - 1)?;
    }
    Ok(g.finish(outputs))
}

fn at(size: Dim, past: usize) -> Dim {
    size.substitute(&|name| (name == PAST).then_some(past.into()))
}

struct Padder<'a> {
    g: &'a Builder<'a>,
    step: &'a Graph,
    capacity: usize,
    /// The true length of the past, as a scalar.
    length: Value,
}

impl Padder<'_> {
    fn varies(&self, size: Dim) -> bool {
        symbols([size]).contains(PAST) && !(0..self.capacity).map(|past| at(size, past)).all_equal()
    }

    fn padded(&self, size: Dim) -> Dim {
        at(size, self.capacity - 1)
    }

    /// The true values of some sizes, from a table with a row for each length.
    fn values(&self, sizes: &[Dim], ty: &Type) -> Result<Value> {
        let cells = (0..self.capacity).cartesian_product(sizes).map(|(past, &size)| at(size, past).as_int());
        let table =
            Tensor::new([self.capacity, sizes.len()], cells.collect::<Option<_>>().ok_or_else(refusal)?);
        self.g.reshape(self.g.gather(self.g.constant(table.cast(ty.dtype))?, self.length, 0)?, &ty.shape)
    }

    fn value(&self, size: Dim) -> Result<Value> {
        match self.varies(size) {
            true => self.values(&[size], &Type::new(DType::I32, dims![])),
            false => self.g.scalar(DType::I32, self.padded(size)),
        }
    }

    /// `x`, with a number in the padding of one axis, whose true size is given.
    fn masked(&self, x: Value, axis: usize, size: Dim, filler: f64) -> Result<Value> {
        let g = self.g;
        g.select(g.lesser(g.coordinates(DType::I32, g.shape(x), axis)?, self.value(size)?)?, x, filler)
    }

    /// `op` is the node's operator, on padded operands.
    fn node(&self, node: &Node, mut op: Op) -> Result<Vec<Value>> {
        let (g, shape) = (self.g, &node.types[0].shape);
        let of = |operand| self.step.shape(operand);
        let steady = |operand, axes: &[usize]| axes.iter().all(|&axis| !self.varies(of(operand)[axis]));
        let mut mentioned = node.op.operands().into_iter().flat_map(of).chain(shape).copied().collect_vec();
        op.dims_mut(&mut |size| mentioned.push(std::mem::replace(size, self.padded(*size))));
        if !mentioned.iter().unique().any(|&size| self.varies(size)) {
            return g.push_all(op);
        }
        let grows = |&size: &Dim| !self.varies(size) || self.padded(size).at_least(at(size, 0)).is_proven();
        if !shape.iter().all(grows) {
            return Err(refusal());
        }
        let result = match (&node.op, op) {
            (Op::Leaf(Leaf::Dims { ty, values }), _) => self.values(values, ty),
            (Op::Softmax(old), Op::Softmax(Softmax { input, axis })) if !steady(old.input, &[axis]) => {
                g.softmax(self.masked(input, axis, shape[axis], f64::NEG_INFINITY)?, axis)
            }
            (Op::Matmul(old), Op::Matmul(Matmul { a, b })) if !steady(old.a, &[g.rank(a) - 1]) => {
                g.matmul(self.masked(a, g.rank(a) - 1, of(old.a)[g.rank(a) - 1], 0.0)?, b)
            }
            (Op::Gather(old), Op::Gather(Gather { input, indices, axis })) if !steady(old.input, &[axis]) => {
                let size = g.cast(self.value(of(old.input)[axis])?, g.dtype(indices))?;
                g.gather(input, g.wrap_indices(indices, size)?, axis)
            }
            (Op::Concat(old), Op::Concat(new)) => self.concat(old, &new),
            (Op::Slice(old), Op::Slice(new)) => self.slice(old, new.input, shape),
            (Op::Triangular(old), Op::Triangular(new)) => self.triangular(old, new.input),
            (Op::Reshape(old), op) if self.open_axes(of(old.input)) == self.open_axes(shape) => g.push(op),
            (Op::Reduce(old), op) if steady(old.input, &old.axes) => g.push(op),
            (Op::Reduce(old), Op::Reduce(new))
                if old.kind == ReduceKind::Max && g.dtype(new.input).is_float() =>
            {
                let mask = |x, &axis: &usize| self.masked(x, axis, of(old.input)[axis], f64::NEG_INFINITY);
                g.push(Reduce { input: old.axes.iter().try_fold(new.input, mask)?, ..new })
            }
            (Op::CumulativeSum(old), op) if !old.reversed => g.push(op),
            (
                Op::Leaf(_)
                | Op::Transpose(_)
                | Op::Expand(_)
                | Op::Softmax(_)
                | Op::Matmul(_)
                | Op::Gather(_),
                op,
            ) => g.push(op),
            (_, op) if op.is_elementwise() => g.push(op),
            _ => Err(refusal()),
        };
        Ok(vec![result?])
    }

    /// The padded axes, each with the number of elements that one step along it passes.
    fn open_axes(&self, shape: &[Dim]) -> Vec<(Dim, Dim)> {
        let open = shape.iter().enumerate().filter(|&(_, &size)| self.varies(size));
        open.map(|(axis, &size)| (self.padded(size), self.padded(volume(&shape[axis + 1..])))).collect()
    }

    /// Joins the padded parts, and then closes the gap after each.
    fn concat(&self, old: &Concat, new: &Concat) -> Result<Value> {
        let (g, axis) = (self.g, new.axis);
        let joined = g.concat(&new.inputs, axis)?;
        let places = g.iota(DType::I32, g.shape(joined)[axis])?;
        let (mut sources, mut end) = (places, Dim::ZERO);
        for &part in old.inputs.iter().dropping_back(1) {
            let size = self.step.shape(part)[axis];
            end = end + size;
            if self.varies(size) {
                let is_after = g.greater_or_equal(places, self.value(end)?)?;
                sources = g.add(sources, g.select(is_after, self.value(self.padded(size) - size)?, 0)?)?;
            }
        }
        if sources == places { Ok(joined) } else { g.gather(joined, sources, axis) }
    }

    fn slice(&self, old: &Slice, input: Value, shape: &[Dim]) -> Result<Value> {
        let g = self.g;
        izip!(0.., &old.starts, shape).try_fold(input, |x, (axis, &start, &count)| {
            let (count, stride) = (self.padded(count), old.stride(axis));
            if !self.varies(start) && stride == 1 {
                return g.narrow(x, axis, self.padded(start), count);
            }
            g.gather(x, g.add(g.mul(g.iota(DType::I32, count)?, stride)?, self.value(start)?)?, axis)
        })
    }

    fn triangular(&self, old: &Triangular, input: Value) -> Result<Value> {
        let (g, matrix) = (self.g, &self.g.shape(input)[self.g.rank(input) - 2..]);
        let [row, column] = [0, 1].map(|axis| g.coordinates(DType::I32, matrix, axis));
        let beyond = g.sub(g.sub(column?, row?)?, self.value(old.diagonal)?)?;
        g.select(
            if old.upper { g.greater_or_equal(beyond, 0)? } else { g.lesser_or_equal(beyond, 0)? },
            input,
            0,
        )
    }
}

fn refusal() -> webnnc_ir::Error {
    unsupported!("it would mix a fixed cache's empty slots with its tokens")
        .with_help("compile for WebAssembly too, where the cache grows")
}
