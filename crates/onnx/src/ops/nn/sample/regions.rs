//! Pooling regions of interest into a fixed number of bins.

use itertools::Itertools;
use webnnc_ir::op::{BinaryKind, ReduceKind};
use webnnc_ir::{Builder, DType, Dim, Result, Value, bail, dims, ensure, error, volume};

use super::taps::{Outside, Tap, blend, taps};
use crate::node::Node;
use crate::ops::OR_CUT;
use crate::ops::nn::kernel::Kernel;
use crate::ops::shape::gather::check_indices;

/// The largest temporary for a maximum over as many samples as each region needs.
const MAX_ADAPTIVE_SAMPLES: i64 = 1 << 26;

fn image_shape(g: &Builder, x: Value) -> Result<[Dim; 4]> {
    g.shape(x).try_into().or_else(|_| bail!("{} must have rank 4", g.ty(x)))
}

/// The bins along one axis. Values broadcast to regions, bins and samples, in that order.
struct Bins {
    /// The image's size.
    size: Dim,
    start: Value,
    width: Value,
    /// How many samples each takes.
    samples: Value,
}

impl Bins {
    fn position(&self, g: &Builder, sample: Value) -> Result<Value> {
        let centre = g.add(sample, 0.5)?;
        let offset = g.div(g.mul(centre, self.width)?, g.max(self.samples, 1)?)?;
        g.add(self.start, offset)
    }

    /// A run of sample numbers, from the last one at or before `position`.
    fn samples_from(&self, g: &Builder, position: Value, count: Dim) -> Result<Value> {
        let spacing = g.div(g.max(self.width, 0.5)?, g.max(self.samples, 1)?)?;
        let in_samples = g.div(g.sub(position, self.start)?, spacing)?;
        let first = g.relu(g.floor(g.sub(in_samples, 0.5)?)?)?;
        g.add(first, g.iota(DType::F32, count)?)
    }

    /// 1 for a sample that counts, and 0 for one that is more than an element outside the image.
    fn presence(&self, g: &Builder, sample: Value) -> Result<Value> {
        let at = self.position(g, sample)?;
        let is_inside = g.and(g.greater_or_equal(at, -1)?, g.lesser_or_equal(at, self.size)?)?;
        g.cast(g.and(is_inside, g.lesser(sample, self.samples)?)?, DType::F32)
    }

    fn clamped(&self, g: &Builder, sample: Value) -> Result<Value> {
        g.min(g.relu(self.position(g, sample)?)?, self.size - 1)
    }

    /// The neighbours of some samples of each bin, laid along `axis` of regions, rows and columns.
    fn taps(&self, g: &Builder, sample: Value, axis: usize) -> Result<Vec<Tap>> {
        let laid = |x| g.unsqueeze(g.flatten(x, &[1])?, &[3 - axis]);
        let (at, presence) = (laid(self.clamped(g, sample)?)?, laid(self.presence(g, sample)?)?);
        let weighted = |tap: Tap| Ok(Tap { weight: Some(g.affine(presence, tap.weight, None)?), ..tap });
        taps(g, at, self.size, Some(Kernel::Linear), Outside::Border)?.into_iter().map(weighted).collect()
    }

    /// Each element's share in each bin's average. Adaptive samples are more than half an element
    /// apart, so few come near any one element, however large the region is.
    fn shares(&self, g: &Builder) -> Result<Value> {
        const NEAR: usize = 6;
        let deeper = |x| g.unsqueeze(x, &[3]);
        let bins = Self {
            start: deeper(self.start)?,
            width: deeper(self.width)?,
            samples: deeper(self.samples)?,
            ..*self
        };
        let element = g.unsqueeze(g.iota(DType::F32, self.size)?, &[1])?;
        let near = bins.samples_from(g, g.sub(element, 1)?, NEAR.into())?;
        let weights = Kernel::Linear.weight(g, g.sub(bins.clamped(g, near)?, element)?)?;
        let total = g.reduce(ReduceKind::Sum, g.mul(weights, bins.presence(g, near)?)?, &[3], false)?;
        g.div(total, g.max(self.samples, 1)?)
    }
}

pub(super) fn roi_align(g: &Builder, n: &Node) -> Result<Value> {
    let [x, regions, batch] = n.inputs()?;
    let [images, channels, height, width] = image_shape(g, x)?;
    let count = g.ty(batch).volume();
    g.require_shape("`rois`", g.shape(regions), &dims![count, 4])?;
    let batch = check_indices(g, batch, &[images])?;
    let is_max = n.choice("mode", &[("avg", false), ("max", true)])?;
    let transforms = [("half_pixel", true), ("output_half_pixel", false)];
    let is_shifted = n.opset >= 16 && n.choice("coordinate_transformation_mode", &transforms)?;
    let ratio: usize = n.attr_or("sampling_ratio", 0_i64)?.clamp(0, i32::MAX.into()) as usize;
    let pooled: [usize; 2] = [n.attr_or("output_height", 1)?, n.attr_or("output_width", 1)?];
    ensure!(!pooled.contains(&0), "`output_height` and `output_width` must be positive");

    let scaled = g.mul(g.cast(regions, DType::F32)?, n.attr_or("spatial_scale", 1.0)?)?;
    let corners = g.unsqueeze(g.sub(scaled, if is_shifted { 0.5 } else { 0.0 })?, &[2])?;
    let bins = |axis: usize, size| -> Result<Bins> {
        let start = g.narrow(corners, 1, 1 - axis, 1)?;
        let length = g.sub(g.narrow(corners, 1, 3 - axis, 1)?, start)?;
        let width = g.div(if is_shifted { length } else { g.max(length, 1)? }, pooled[axis])?;
        let samples = if ratio > 0 { g.scalar(DType::F32, ratio)? } else { g.ceil(width)? };
        let number = g.unsqueeze(g.iota(DType::F32, pooled[axis])?, &[1])?;
        Ok(Bins { size, start: g.add(start, g.mul(number, width)?)?, width, samples })
    };
    let (rows, columns) = (bins(0, height)?, bins(1, width)?);
    let batch = g.along_axis(g.cast(batch, DType::I32)?, 0, 3)?;
    if ratio == 0 && !is_max {
        return adaptive_average(g, x, batch, [&rows, &columns]);
    }

    // For a maximum it does no harm to take the last sample again, and one sample outside stands for all.
    let numbers = |bins: &Bins| match ratio {
        0 => {
            let run = bins.samples_from(g, g.scalar(DType::F32, -2)?, bins.size + 8)?;
            g.min(run, g.relu(g.sub(bins.samples, 1)?)?)
        }
        _ => g.iota(DType::F32, ratio),
    };
    let [down, across] = [height, width].map(|size| if ratio > 0 { ratio.into() } else { size + 8 });
    let shape = dims![count, pooled[0], down, pooled[1], across, channels];
    if ratio == 0 && volume(&shape).range().0 > MAX_ADAPTIVE_SAMPLES {
        let error = error!("a maximum over adaptive samples is past the limit of {MAX_ADAPTIVE_SAMPLES}");
        return Err(error.with_help(format!(
            "look for a version of the model with a positive `sampling_ratio`, {OR_CUT}"
        )));
    }
    let axes = [rows.taps(g, numbers(&rows)?, 1)?, columns.taps(g, numbers(&columns)?, 2)?];
    // ONNX takes the maximum of the weighted neighbours, not of the samples that they add up to.
    let (kind, reduction) =
        if is_max { (BinaryKind::Max, ReduceKind::Max) } else { (BinaryKind::Add, ReduceKind::Mean) };
    let samples =
        g.reshape(blend(g, x, batch, &axes, kind)?, &[&[count * pooled[0]], &shape[2..]].concat())?;
    let reduced = g.reduce(reduction, g.reduce(reduction, samples, &[1], false)?, &[2], false)?;
    g.move_axis(g.unflatten(reduced, 0, &shape[..2])?, 3, 1)
}

/// The number of samples is known only at run time, so each axis becomes a product with a matrix of shares.
fn adaptive_average(g: &Builder, x: Value, batch: Value, [rows, columns]: [&Bins; 2]) -> Result<Value> {
    g.note("RoiAlign without a `sampling_ratio` is computed by matrix products, which are exact while its input is finite");
    let [images, channels, _, width] = image_shape(g, x)?;
    let [down, across] = [g.cast(rows.shares(g)?, g.dtype(x))?, g.cast(columns.shares(g)?, g.dtype(x))?];
    let (count, bins) = (g.shape(down)[0], g.shape(down)[1]);
    let is_own = g.unsqueeze(g.equal(batch, g.iota(DType::I32, images)?)?, &[3])?;
    let down = g.flatten(g.select(is_own, g.unsqueeze(down, &[2])?, 0)?, &[2])?;
    let strips = g.matmul(down, g.flatten(g.relayout(x, "nchw", "nhcw")?, &[2])?)?;
    let pooled =
        g.matmul(g.reshape(strips, &[count, bins * channels, width])?, g.transpose_matrices(across)?)?;
    g.move_axis(g.unflatten(pooled, 1, &[bins, channels])?, 2, 1)
}

/// Any run of elements is covered by two whose length is a power of two. So the maxima of all such
/// rectangles are tabled once, and each bin looks up four.
pub(super) fn max_roi_pool(g: &Builder, n: &Node) -> Result<Value> {
    let [x, regions] = n.inputs()?;
    let [_, _, height, width] = image_shape(g, x)?;
    let &[count, _] = g.shape(regions) else { bail!("`rois` is {}, but must be a matrix", g.ty(regions)) };
    g.require_shape("`rois`", g.shape(regions), &dims![count, 5])?;
    let &[rows @ (1..), columns @ (1..)] = &n.required::<Vec<usize>>("pooled_shape")?[..] else {
        bail!("`pooled_shape` must hold two positive sizes");
    };
    let regions = g.unsqueeze(g.cast(regions, DType::F32)?, &[2])?;
    let scaled = g.mul(regions, n.attr_or("spatial_scale", 1.0)?)?;
    let rounded_size = g.floor(g.add(g.abs(scaled)?, 0.5)?)?;
    let corners = g.mul(g.sign(scaled)?, rounded_size)?;

    let (mut table, mut entry) = (x, g.cast(g.narrow(regions, 1, 0, 1)?, DType::I32)?);
    let (mut axes, mut lengths) = (Vec::new(), Vec::new());
    for (axis, size, bins) in [(1, height, rows), (2, width, columns)] {
        let start = g.narrow(corners, 1, 3 - axis, 1)?;
        let end = g.narrow(corners, 1, 5 - axis, 1)?;
        let length = g.max(g.add(g.sub(end, start)?, 1)?, 1)?;
        let (step, number) = (g.div(length, bins)?, g.along_axis(g.iota(DType::F32, bins)?, axis, 3)?);
        let edge = |offset| {
            let clamped = g.min(g.relu(g.add(start, offset)?)?, size)?;
            g.cast(clamped, DType::I32)
        };
        let first = edge(g.floor(g.mul(number, step)?)?)?;
        let end = edge(g.ceil(g.mul(g.add(number, 1)?, step)?)?)?;
        let length = g.sub(end, first)?;

        let levels = doubling_maxima(g, table, axis + 1)?;
        let spans = (0..levels.len()).map(|level| 1_i64 << level).collect_vec();
        let reached = spans.iter().map(|&span| g.cast(g.greater_or_equal(length, span * 2)?, DType::I32));
        let level = g.combine(BinaryKind::Add, reached)?;
        let second = g.sub(end, g.gather(g.vector(DType::I32, spans)?, level, 0)?)?;
        entry = g.add(entry, g.mul(level, g.shape(table)[0])?)?;
        table = g.concat(&levels, 0)?;
        axes.push([first, second].map(|index| Tap { index, weight: None }).to_vec());
        lengths.push(length);
    }
    let is_empty = g.unsqueeze(g.lesser(g.min(lengths[0], lengths[1])?, 1)?, &[3])?;
    g.move_axis(g.select(is_empty, 0, blend(g, table, entry, &axes, BinaryKind::Max)?)?, 3, 1)
}

/// The maxima of the runs of 1, 2, 4, … elements from each place on an axis. Runs that pass its end are never read.
fn doubling_maxima(g: &Builder, x: Value, axis: usize) -> Result<Vec<Value>> {
    let size = g.known_size(g.shape(x)[axis], "the size of the image")?;
    let mut levels = vec![x];
    for level in 0..size.max(1).ilog2() as usize {
        let (shorter, span) = (levels[level], 1_usize << level);
        let later =
            g.pad_axis(g.narrow(shorter, axis, span, size - span)?, axis, [Dim::ZERO, span.into()], 0)?;
        levels.push(g.max(shorter, later)?);
    }
    Ok(levels)
}
