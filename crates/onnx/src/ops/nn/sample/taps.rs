//! Reading an image between its elements, at positions that are known only at run time.

use itertools::{Itertools, izip};
use webnnc_ir::op::BinaryKind;
use webnnc_ir::{Builder, DType, Dim, Result, Value, ensure};

use crate::ops::nn::kernel::{Kernel, clamped_index};

/// Each element that a sample blends costs a few nodes. This allows cubic sampling in five dimensions.
const MAX_CORNERS: usize = 1024;

/// One neighbour of a position, along one axis.
#[derive(Clone, Copy)]
pub(super) struct Tap {
    pub index: Value,
    pub weight: Option<Value>,
}

/// What lies beyond an image's edge.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Outside {
    Zeros,
    Border,
    /// The image, mirrored at the centres of its outer elements or else at their edges.
    Reflection {
        at_centres: bool,
    },
}

/// The neighbours of float positions on an axis of this size, or without a kernel the nearest.
pub(super) fn taps(
    g: &Builder,
    at: Value,
    size: Dim,
    kernel: Option<Kernel>,
    outside: Outside,
) -> Result<Vec<Tap>> {
    let index = |neighbour| match outside {
        Outside::Border => clamped_index(g, neighbour, size),
        Outside::Zeros => clamped_index(g, g.add(neighbour, 1)?, size + 2),
        Outside::Reflection { at_centres } => {
            let (period, far) = if at_centres { ((size * 2 - 2).max(1), 0) } else { (size * 2, 1) };
            let periods = g.floor(g.div(neighbour, period)?)?;
            let phase = g.sub(neighbour, g.mul(periods, period)?)?;
            clamped_index(g, g.min(phase, g.sub(period - far, phase)?)?, size)
        }
    };
    let Some(kernel) = kernel else {
        return Ok(vec![Tap { index: index(g.round_even(at)?)?, weight: None }]);
    };
    // Far enough out all is the same, and an infinite position would have no fraction.
    let at = match outside {
        Outside::Reflection { .. } => at,
        _ => g.min(g.max(at, -kernel.radius())?, size - 1 + kernel.radius())?,
    };
    let tap = |step: i64| {
        let neighbour = g.add(g.floor(at)?, step)?;
        Ok(Tap { index: index(neighbour)?, weight: Some(kernel.weight(g, g.sub(neighbour, at)?)?) })
    };
    (1 - kernel.radius()..=kernel.radius()).map(tap).collect()
}

/// Combines the weighted elements at every choice of one tap an axis. `images` has a batch, channels and
/// those axes. The taps and `batch` broadcast together, and the result has their shape and then the channels.
pub(super) fn blend(
    g: &Builder,
    images: Value,
    batch: Value,
    axes: &[Vec<Tap>],
    kind: BinaryKind,
) -> Result<Value> {
    let corners = axes.iter().fold(1_usize, |count, taps| count.saturating_mul(taps.len()));
    ensure!(corners <= MAX_CORNERS, "a sample of {corners} elements is past the limit of {MAX_CORNERS}");
    let last = g.rank(images) - 1;
    let pixels = g.flatten(g.move_axis(images, 1, last)?, &[last])?;
    let corner = |taps: Vec<&Tap>| {
        let mut steps = izip!(&taps, &g.shape(images)[2..]);
        let row = steps.try_fold(batch, |row, (tap, &size)| g.add(g.mul(row, size)?, tap.index))?;
        let values = g.gather(pixels, row, 0)?;
        let Some(weights) = taps.iter().map(|tap| tap.weight).collect::<Option<Vec<_>>>() else {
            return Ok(values);
        };
        let weight = g.cast(g.combine(BinaryKind::Mul, weights.into_iter().map(Ok))?, g.dtype(values))?;
        g.mul(values, g.unsqueeze(weight, &[g.rank(weight)])?)
    };
    g.combine(kind, axes.iter().multi_cartesian_product().map(corner))
}

/// Samples each image at its own positions: a matrix for each axis, with a row for each image.
pub(super) fn sample(
    g: &Builder,
    images: Value,
    positions: &[Value],
    kernel: Option<Kernel>,
    outside: Outside,
) -> Result<Value> {
    let shape = g.shape(images);
    let axes: Vec<_> =
        izip!(positions, &shape[2..]).map(|(&at, &size)| taps(g, at, size, kernel, outside)).try_collect()?;
    // A frame of zeros makes `Zeros` one more kind of border.
    let frame =
        (0..shape.len()).map(|axis| Dim::int((axis >= 2 && outside == Outside::Zeros).into())).collect_vec();
    let batch = g.coordinates(DType::I32, g.shape(positions[0]), 0)?;
    blend(g, g.pad(images, &frame, &frame, 0)?, batch, &axes, BinaryKind::Add)
}
