//! TensorFlow's `crop_and_resize`, whose corner samples lie on the corners of each box.

use webnnc_ir::op::BinaryKind;
use webnnc_ir::{Builder, DType, Result, Value, bail, dims};

use super::taps::{Outside, blend, taps};
use crate::node::Node;
use crate::ops::nn::heads::sizes;
use crate::ops::nn::kernel::Kernel;
use crate::ops::shape::gather::check_indices;

pub(super) fn crop_and_resize(g: &Builder, n: &Node) -> Result<Value> {
    let [images, boxes, owners] = n.inputs()?;
    let [batch, _, height, width] = sizes(g, images, "X")?;
    let [count] = sizes(g, owners, "batch_indices")?;
    g.require_shape("`rois`", g.shape(boxes), &dims![count, 4])?;
    let [rows, columns] = n.sizes(3, "crop_size")?[..] else { bail!("`crop_size` must have 2 items") };
    let kernel = n.choice("mode", &[("bilinear", Some(Kernel::Linear)), ("nearest", None)])?;

    // Values broadcast to boxes, rows and columns.
    let mut is_inside = g.scalar(DType::Bool, 1)?;
    let mut neighbours = Vec::new();
    for (axis, (size, samples)) in [(height, rows), (width, columns)].into_iter().enumerate() {
        let side = |place| g.along_axis(g.cast(g.pick(boxes, 1, place)?, DType::F32)?, 0, 3);
        let (start, end) = (side(axis)?, side(axis + 2)?);
        let number = g.along_axis(g.iota(DType::F32, samples)?, axis + 1, 3)?;
        let spacing = g.div(g.mul(g.sub(end, start)?, size - 1)?, (samples - 1).max(1))?;
        let spaced = g.add(g.mul(start, size - 1)?, g.mul(number, spacing)?)?;
        // The last is placed by itself, so that rounding cannot push it out of the image. A lone one is in the middle.
        let middle = g.mul(g.add(start, end)?, 0.5)?;
        let last = g.mul(g.select(g.equal(number, 0)?, middle, end)?, size - 1)?;
        let at = g.select(g.equal(number, samples - 1)?, last, spaced)?;
        is_inside = g.and(is_inside, g.and(g.greater_or_equal(at, 0)?, g.lesser_or_equal(at, size - 1)?)?)?;
        let at = if kernel.is_some() { at } else { g.floor(g.add(at, 0.5)?)? };
        neighbours.push(taps(g, at, size, kernel, Outside::Border)?);
    }
    let owners = g.along_axis(g.cast(check_indices(g, owners, &[batch])?, DType::I32)?, 0, 3)?;
    let crops = blend(g, images, owners, &neighbours, BinaryKind::Add)?;
    let filled = g.select(g.unsqueeze(is_inside, &[3])?, crops, n.attr_or("extrapolation_value", 0.0)?)?;
    g.move_axis(filled, 3, 1)
}
