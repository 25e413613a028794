//! Scattering by index. Whatever WebNN's operators cannot do is done on the rows of a matrix.

mod chains;

use webnnc_ir::op::{Binary, BinaryKind, ReduceKind, ScatterElements, ScatterND};
use webnnc_ir::{Builder, DType, Dim, Result, Type, Value, bail, ensure, volume};

use self::chains::Chains;
use super::gather::check_indices;
use crate::node::Node;
use crate::ops::nn::window::Window;
use crate::ops::{Operator, op};

pub(super) const OPERATORS: &[Operator] = &[
    op("MaxUnpool", 9, 2..=3).direct(&["scatterND"]).lower(max_unpool),
    Operator {
        opsets: 9..=10,
        ..op("Scatter", 9, 3..=3).direct(&["scatterElements"]).lower(scatter_elements)
    },
    op("ScatterElements", 11, 3..=3).direct(&["scatterElements"]).lower(scatter_elements),
    op("ScatterND", 11, 3..=3).direct(&["scatterND"]).lower(scatter_nd),
    op("TensorScatter", 24, 2..=3).direct(&["scatterND"]).lower(tensor_scatter),
];

/// What becomes of an element and its updates.
#[derive(Clone, Copy, PartialEq)]
enum Reduction {
    /// It has at most one update, which replaces it.
    None,
    Last,
    Combine(BinaryKind),
    Mean,
}

impl Reduction {
    fn of(n: &Node) -> Result<Self> {
        let options = [
            ("none", Self::None),
            ("add", Self::Combine(BinaryKind::Add)),
            ("mul", Self::Combine(BinaryKind::Mul)),
            ("max", Self::Combine(BinaryKind::Max)),
            ("min", Self::Combine(BinaryKind::Min)),
            ("mean", Self::Mean),
        ];
        match n.opset {
            ..16 => Ok(Self::None),
            16..18 => n.choice("reduction", &options[..3]),
            18..29 => n.choice("reduction", &options[..5]),
            _ => n.choice("reduction", &options),
        }
    }
}

/// Scatters into `data` as a matrix whose rows are indexed by its first `depth` axes.
fn scatter_rows(
    g: &Builder,
    data: Value,
    depth: usize,
    targets: Value,
    updates: Value,
    reduction: Reduction,
) -> Result<Value> {
    let dtype = g.dtype(data);
    ensure!(g.dtype(updates) == dtype, "the updates are {}, but the data is {dtype}", g.dtype(updates));
    if g.ty(updates).is_empty() {
        return Ok(data);
    }
    let (matrix, targets) = (g.flatten(data, &[depth])?, g.flatten(g.cast(targets, DType::I32)?, &[])?);
    let updates = g.reshape(updates, &[g.shape(targets)[0], g.shape(matrix)[1]])?;
    if reduction == Reduction::None {
        return g
            .reshape(g.push(ScatterND::new(matrix, g.unsqueeze(targets, &[1])?, updates))?, g.shape(data));
    }
    let chains = Chains::of(g, targets)?;
    let combined = |kind, working| {
        let old = g.cast(g.gather(matrix, targets, 0)?, working)?;
        g.push(Binary::new(kind, old, chains.accumulate(g, kind, g.cast(updates, working)?)?))
    };
    let rows = match reduction {
        Reduction::None | Reduction::Last => updates,
        // The sum of truth values is their maximum, and the product their minimum.
        Reduction::Combine(kind) if dtype == DType::Bool => {
            let is_any = matches!(kind, BinaryKind::Add | BinaryKind::Max);
            combined(if is_any { BinaryKind::Max } else { BinaryKind::Min }, DType::I32)?
        }
        Reduction::Combine(kind) => combined(kind, dtype)?,
        Reduction::Mean => mean(g, &chains, matrix, targets, updates)?,
    };
    g.reshape(chains.write_last(g, matrix, targets, g.cast(rows, dtype)?)?, g.shape(data))
}

/// The mean of an element and its updates, in each chain's last row. Dividing first keeps the sum in range.
fn mean(g: &Builder, chains: &Chains, matrix: Value, targets: Value, updates: Value) -> Result<Value> {
    let dtype = g.dtype(matrix);
    ensure!(dtype != DType::Bool, "truth values have no mean");
    let ones = |like| g.full(&Type::new(DType::I32, [g.shape(like)[0], Dim::ONE]), 1);
    let so_far = g.add(chains.accumulate(g, BinaryKind::Add, ones(updates)?)?, 1)?;
    let counts = g.gather(chains.write_last(g, ones(matrix)?, targets, so_far)?, targets, 0)?;

    let working = match dtype.bits() {
        32.. => dtype,
        _ if dtype.is_float() => DType::F32,
        _ => DType::I32,
    };
    let (old, new) = (g.cast(g.gather(matrix, targets, 0)?, working)?, g.cast(updates, working)?);
    let counts = g.cast(counts, working)?;
    let total = |part: &dyn Fn(Value) -> Result<Value>| {
        g.add(part(old)?, chains.accumulate(g, BinaryKind::Add, part(new)?)?)
    };
    let quotient = total(&|x| g.div(x, counts))?;
    if dtype.is_float() {
        return Ok(quotient);
    }
    let remainder = |x| g.sub(x, g.mul(g.div(x, counts)?, counts)?);
    let rest = total(&remainder)?;
    let rounds_down = g.cast(g.lesser(remainder(rest)?, 0)?, working)?;
    g.add(quotient, g.sub(g.div(rest, counts)?, rounds_down)?)
}

fn scatter_nd(g: &Builder, n: &Node) -> Result<Value> {
    let ([data, indices, updates], reduction) = (n.inputs()?, Reduction::of(n)?);
    let shape = g.shape(data);
    let Some((&depth, outer)) = g.shape(indices).split_last() else {
        bail!("the indices must have at least rank 1");
    };
    let depth = g.known_size(depth, "the last size of the indices")?;
    ensure!(depth <= shape.len(), "indices of length {depth} cannot address {}", g.ty(data));
    g.require_shape("`updates`", g.shape(updates), &[outer, &shape[depth..]].concat())?;
    check_indices(g, indices, &shape[..depth])?;
    if reduction == Reduction::None && depth > 0 {
        return g.push(ScatterND::new(data, indices, updates));
    }
    let tuples = g.wrap_indices(g.cast(indices, DType::I32)?, g.vector(DType::I32, &shape[..depth])?)?;
    let strides = g.vector(DType::I32, (1..=depth).map(|axis| volume(&shape[axis..depth])))?;
    let targets = g.reduce(ReduceKind::Sum, g.mul(tuples, strides)?, &[outer.len()], false)?;
    scatter_rows(g, data, depth, targets, updates, reduction)
}

/// Where each index points in a flattened tensor of `shape`, when it stands in for its coordinate on `axis`.
fn offsets(g: &Builder, shape: &[Dim], indices: Value, axis: usize) -> Result<Value> {
    let term = |other| {
        let at = if other == axis { indices } else { g.coordinates(DType::I32, g.shape(indices), other)? };
        g.mul(at, volume(&shape[other + 1..]))
    };
    g.combine(BinaryKind::Add, (0..shape.len()).map(term))
}

fn scatter_elements(g: &Builder, n: &Node) -> Result<Value> {
    let ([data, indices, updates], reduction) = (n.inputs()?, Reduction::of(n)?);
    let (axis, shape, reached) = (n.axis(data, 0)?, g.shape(data), g.shape(indices));
    let misfit = || format!("the indices, {}, do not fit in {}", g.ty(indices), g.ty(data));
    ensure!(reached.len() == shape.len(), "{}", misfit());
    g.require_shape("`updates`", g.shape(updates), reached)?;
    check_indices(g, indices, &[shape[axis]])?;
    let others = || (0..shape.len()).filter(|&other| other != axis);
    if reduction == Reduction::None && others().all(|other| reached[other] == shape[other]) {
        return g.push(ScatterElements { input: data, indices, updates, axis });
    }
    others().try_for_each(|other| g.require(shape[other].at_least(reached[other]), misfit))?;
    let targets = offsets(g, shape, g.wrap_indices(g.cast(indices, DType::I32)?, shape[axis])?, axis)?;
    scatter_rows(g, data, shape.len(), targets, updates, reduction)
}

fn tensor_scatter(g: &Builder, n: &Node) -> Result<Value> {
    let [cache, update] = n.inputs()?;
    let (axis, shape) = (n.axis(cache, -2)?, g.shape(cache));
    let is_circular = n.choice("mode", &[("linear", false), ("circular", true)])?;
    ensure!(axis > 0, "`axis` must not be the batch axis");
    ensure!(g.rank(update) == shape.len(), "the update, {}, does not suit {}", g.ty(update), g.ty(cache));
    let (capacity, length) = (shape[axis], g.shape(update)[axis]);
    g.require_shape("`update`", g.shape(update), &[&shape[..axis], &[length], &shape[axis + 1..]].concat())?;
    g.require(capacity.at_least(length), || format!("{length} steps do not fit in a cache of {capacity}"))?;
    let Some(starts) = n.optional(2)? else {
        return g.concat(&[update, g.narrow(cache, axis, length, capacity - length)?], axis);
    };
    g.require_shape("`write_indices`", g.shape(starts), &shape[..1])?;
    if !is_circular {
        check_indices(g, starts, &[capacity - length + 1])?;
    }
    let written = &g.shape(update)[..=axis];
    let starts = g.along_axis(g.cast(starts, DType::I32)?, 0, axis + 1)?;
    let mut steps = g.add(starts, g.coordinates(DType::I32, written, axis)?)?;
    if is_circular {
        steps = g.wrap_indices(g.sub(steps, g.mul(g.div(steps, capacity)?, capacity)?)?, capacity)?;
    }
    let targets = offsets(g, &shape[..=axis], g.expand(steps, written)?, axis)?;
    scatter_rows(g, cache, axis + 1, targets, update, Reduction::None)
}

fn max_unpool(g: &Builder, n: &Node) -> Result<Value> {
    let [x, indices] = n.inputs()?;
    let kernel: Vec<Dim> = n.required::<Vec<usize>>("kernel_shape")?.into_iter().map(Dim::from).collect();
    let windows = Window::declared(g, n, x, &kernel, i64::MAX)?;
    let unpooled =
        windows.iter().map(|window| window.reach(window.size) - window.padding[0] - window.padding[1]);
    let shape = n
        .dims(2, "output_shape")?
        .unwrap_or_else(|| g.shape(x)[..2].iter().copied().chain(unpooled).collect());
    ensure!(shape.len() == g.rank(x), "`output_shape` must have {} items, not {}", g.rank(x), shape.len());
    g.require_shape("the indices", g.shape(indices), g.shape(x))?;
    check_indices(g, indices, &[volume(&shape)])?;
    // Only windows that overlap can share a maximum.
    let are_apart = windows.iter().all(|window| Dim::from(window.stride).at_least(window.kernel).is_proven());
    let zeros = g.full(&Type::new(g.dtype(x), &shape), 0)?;
    scatter_rows(g, zeros, shape.len(), indices, x, if are_apart { Reduction::None } else { Reduction::Last })
}
