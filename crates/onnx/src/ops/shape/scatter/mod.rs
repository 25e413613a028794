//! Scattering by index. Where indices may repeat, it is done on the rows of a matrix.

mod distinct;
mod identity;

use webnnc_ir::op::{
    BinaryKind, GatherND, Reduction, Remainder, RemainderKind, ScatterElements, ScatterND, ScatterRows,
};
use webnnc_ir::{Builder, DType, Dim, Result, Type, Value, bail, ensure, volume};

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
enum Mode {
    /// It has at most one update, which replaces it.
    Distinct,
    InOrder(Reduction),
    Mean,
}

impl Mode {
    /// ONNX forbids repeated indices without a reduction, but models have them, and its runtime keeps the last.
    const LAST: Self = Self::InOrder(Reduction::None);

    fn of(n: &Node) -> Result<Self> {
        let options = [
            ("none", Self::LAST),
            ("add", Self::InOrder(Reduction::Add)),
            ("mul", Self::InOrder(Reduction::Mul)),
            ("max", Self::InOrder(Reduction::Max)),
            ("min", Self::InOrder(Reduction::Min)),
            ("mean", Self::Mean),
        ];
        match n.opset {
            ..16 => Ok(Self::LAST),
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
    rows: Value,
    updates: Value,
    mode: Mode,
) -> Result<Value> {
    let dtype = g.dtype(data);
    ensure!(g.dtype(updates) == dtype, "the updates are {}, but the data is {dtype}", g.dtype(updates));
    if g.ty(updates).is_empty() {
        return Ok(data);
    }
    let (input, rows) = (g.flatten(data, &[depth])?, g.flatten(g.cast(rows, DType::I32)?, &[])?);
    let updates = g.reshape(updates, &[g.shape(rows)[0], g.shape(input)[1]])?;
    let scattered = match mode {
        Mode::Distinct => g.push(ScatterND::new(input, g.unsqueeze(rows, &[1])?, updates))?,
        Mode::InOrder(reduction) => g.push(ScatterRows { input, rows, updates, reduction })?,
        Mode::Mean => mean(g, input, rows, updates)?,
    };
    g.reshape(scattered, g.shape(data))
}

/// The mean of each row and its updates, rounded down for integers. Dividing first keeps the sum in range.
fn mean(g: &Builder, matrix: Value, rows: Value, updates: Value) -> Result<Value> {
    let dtype = g.dtype(matrix);
    ensure!(dtype != DType::Bool, "truth values have no mean");
    let working = match dtype.bits() {
        32.. => dtype,
        _ if dtype.is_float() => DType::F32,
        _ => DType::I32,
    };
    let scatter_add =
        |input, updates| g.push(ScatterRows { input, rows, updates, reduction: Reduction::Add });
    let ones = |like| g.full(&Type::new(DType::I32, [g.shape(like)[0], Dim::ONE]), 1);
    let counts = g.cast(scatter_add(ones(matrix)?, ones(updates)?)?, working)?;
    let update_counts = g.gather(counts, rows, 0)?;

    let (old, new) = (g.cast(matrix, working)?, g.cast(updates, working)?);
    let quotient = scatter_add(g.div(old, counts)?, g.div(new, update_counts)?)?;
    if dtype.is_float() {
        return g.cast(quotient, dtype);
    }
    let remainder = |x, count| g.sub(x, g.mul(g.div(x, count)?, count)?);
    let rest = scatter_add(remainder(old, counts)?, remainder(new, update_counts)?)?;
    let rounds_down = g.cast(g.lesser(remainder(rest, counts)?, 0)?, working)?;
    let carry = g.sub(g.div(rest, counts)?, rounds_down)?;
    g.cast(g.add(quotient, carry)?, dtype)
}

/// Each element's place in row-major order. Gathering from it resolves indices just as any other gather does.
fn places(g: &Builder, shape: &[Dim]) -> Result<Value> {
    g.reshape(g.iota(DType::I32, volume(shape))?, shape)
}

fn scatter_nd(g: &Builder, n: &Node) -> Result<Value> {
    let ([data, indices, updates], mode) = (n.inputs()?, Mode::of(n)?);
    let shape = g.shape(data);
    let Some((&depth, outer)) = g.shape(indices).split_last() else {
        bail!("the indices must have at least rank 1");
    };
    let depth = g.known_size(depth, "the last size of the indices")?;
    ensure!(depth <= shape.len(), "indices of length {depth} cannot address {}", g.ty(data));
    g.require_shape("`updates`", g.shape(updates), &[outer, &shape[depth..]].concat())?;
    if mode == Mode::LAST
        && g.ty(updates) == g.ty(data)
        && identity::lists_every_position(g, indices, &shape[..depth])
    {
        return Ok(updates);
    }
    let indices = check_indices(g, indices, &shape[..depth])?;
    if depth == 0 {
        return scatter_rows(g, data, 0, g.full(&Type::new(DType::I32, outer), 0)?, updates, mode);
    }
    if mode == Mode::LAST && distinct::tuples(g, indices, &shape[..depth]) {
        return g.push(ScatterND::new(data, indices, updates));
    }
    let rows = g.push(GatherND::new(places(g, &shape[..depth])?, indices))?;
    scatter_rows(g, data, depth, rows, updates, mode)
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
    let ([data, indices, updates], mode) = (n.inputs()?, Mode::of(n)?);
    let (axis, shape, reached) = (n.axis(data, 0)?, g.shape(data), g.shape(indices));
    let misfit = || format!("the indices, {}, do not fit in {}", g.ty(indices), g.ty(data));
    ensure!(reached.len() == shape.len(), "{}", misfit());
    g.require_shape("`updates`", g.shape(updates), reached)?;
    let indices = check_indices(g, indices, &[shape[axis]])?;
    let others = || (0..shape.len()).filter(|&other| other != axis);
    let covers_others = others().all(|other| reached[other] == shape[other]);
    if mode == Mode::LAST && covers_others && distinct::along_axis(g, indices, shape, axis) {
        return g.push(ScatterElements { input: data, indices, updates, axis });
    }
    others().try_for_each(|other| g.require(shape[other].at_least(reached[other]), misfit))?;
    let reachable =
        others().try_fold(places(g, shape)?, |all, other| g.narrow(all, other, 0, reached[other]))?;
    scatter_rows(g, data, shape.len(), g.gather_elements(reachable, indices, axis)?, updates, mode)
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
    let starts = if is_circular { starts } else { check_indices(g, starts, &[capacity - length + 1])? };
    let written = &g.shape(update)[..=axis];
    let starts = g.along_axis(g.cast(starts, DType::I32)?, 0, axis + 1)?;
    let mut steps = g.add(starts, g.coordinates(DType::I32, written, axis)?)?;
    if is_circular {
        steps = g.push(Remainder::new(RemainderKind::Floored, steps, g.scalar(DType::I32, capacity)?))?;
    }
    let targets = offsets(g, &shape[..=axis], g.expand(steps, written)?, axis)?;
    scatter_rows(g, cache, axis + 1, targets, update, Mode::Distinct)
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
    let indices = check_indices(g, indices, &[volume(&shape)])?;
    // Only windows that overlap can share a maximum.
    let are_apart = windows.iter().all(|window| Dim::from(window.stride).at_least(window.kernel).is_proven());
    let zeros = g.full(&Type::new(g.dtype(x), &shape), 0)?;
    let rows = g.wrap_indices(indices, volume(&shape))?;
    scatter_rows(g, zeros, shape.len(), rows, x, if are_apart { Mode::Distinct } else { Mode::LAST })
}
