//! What resizing does to each axis: its new size, and where each new element lies among the old.
//!
//! Positions are computed in float32 and in onnxruntime's order, so that ties fall on the same side.

use itertools::{Itertools, izip};
use webnnc_ir::{Builder, DType, Dim, Result, Value, bail, ensure};

use crate::node::{self, Node};

/// ONNX's `coordinate_transformation_mode`.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Transform {
    HalfPixel,
    HalfPixelSymmetric,
    PytorchHalfPixel,
    HalfPixelForNearest,
    AlignCorners,
    Asymmetric,
    Crop,
}

impl Transform {
    pub const NAMES: &[(&str, Self)] = &[
        ("half_pixel", Self::HalfPixel),
        ("half_pixel_symmetric", Self::HalfPixelSymmetric),
        ("pytorch_half_pixel", Self::PytorchHalfPixel),
        ("tf_half_pixel_for_nn", Self::HalfPixelForNearest),
        ("align_corners", Self::AlignCorners),
        ("asymmetric", Self::Asymmetric),
        ("tf_crop_and_resize", Self::Crop),
    ];
}

#[derive(Clone, Copy)]
pub(super) struct Axis {
    pub index: usize,
    pub from: Dim,
    pub to: Dim,
    /// A numerator and a denominator. Where the size was rounded, this is not `to / from`.
    pub scale: [Dim; 2],
    /// The start and the end of the region to crop, as shares of the axis.
    pub region: Option<[Value; 2]>,
}

impl Axis {
    /// The axes of a `Resize` from opset 11 on.
    pub fn read(g: &Builder, n: &Node, x: Value, transform: Transform) -> Result<Vec<Self>> {
        let listed = n.attr_since(18, "axes", (0..g.rank(x) as i64).collect_vec())?;
        let indices = node::axes(&listed, g.rank(x))?;
        // Before opset 13 an input could not be left out, so exporters give an empty one.
        let given = |index| n.optional(index).map(|input| input.filter(|&input| !g.ty(input).is_empty()));
        let policies: &[(&str, Option<Choose>)] = &[
            ("stretch", None),
            ("not_larger", Some(|a, b| a.is_less(b))),
            ("not_smaller", Some(|a, b| b.is_less(a))),
        ];
        let policy = if n.opset >= 18 { n.choice("keep_aspect_ratio_policy", policies)? } else { None };
        let mut axes = match (given(2)?, given(3)?) {
            (Some(scales), None) => Self::scaled(g, x, &indices, &scale_factors(g, scales)?)?,
            (None, Some(sizes)) => Self::sized(g, x, &indices, &g.force_dims(sizes, "`sizes`")?)?,
            _ => bail!("exactly one of `scales` and `sizes` must be given"),
        };
        if let (Some(prefers), Some(_)) = (policy, given(3)?) {
            keep_aspect_ratio(&mut axes, prefers);
        }
        if let (Some(roi), Transform::Crop) = (given(1)?, transform) {
            let (roi, count) = (g.cast(roi, DType::F32)?, axes.len());
            g.require_shape("`roi`", g.shape(roi), &[Dim::from(2 * count)])?;
            for (at, axis) in axes.iter_mut().enumerate() {
                let region = [g.pick(roi, 0, at)?, g.pick(roi, 0, count + at)?];
                let is_whole =
                    region.map(|end| g.as_scalar(end).map(|end| end.as_f64())) == [Some(0.0), Some(1.0)];
                axis.region = (!is_whole).then_some(region);
            }
        }
        Ok(axes)
    }

    pub fn scaled(g: &Builder, x: Value, indices: &[usize], scales: &[f32]) -> Result<Vec<Self>> {
        ensure!(
            scales.len() == indices.len(),
            "`scales` must have {} items, not {}",
            indices.len(),
            scales.len()
        );
        let axis = |(&index, &factor): (&usize, &f32)| {
            ensure!((MIN_SCALE..=MIN_SCALE.recip()).contains(&factor), "the scale {factor} is out of range");
            let (from, scale) = (g.shape(x)[index], fraction(factor));
            Ok(Self {
                index,
                from,
                to: scaled_size(g, from, factor, scale)?,
                scale: scale.map(Dim::int),
                region: None,
            })
        };
        indices.iter().zip(scales).map(axis).collect()
    }

    fn sized(g: &Builder, x: Value, indices: &[usize], sizes: &[Dim]) -> Result<Vec<Self>> {
        ensure!(
            sizes.len() == indices.len(),
            "`sizes` must have {} items, not {}",
            indices.len(),
            sizes.len()
        );
        let axis = |(&index, &to): (&usize, &Dim)| {
            let from = g.shape(x)[index];
            g.require(to.at_least(0), || format!("`sizes` holds {to}, which is negative"))?;
            Ok(Self { index, from, to, scale: [to, from], region: None })
        };
        izip!(indices, sizes).map(axis).collect()
    }

    pub fn changes_nothing(&self) -> bool {
        self.from == self.to && self.scale[0] == self.scale[1] && self.region.is_none()
    }

    /// Whether the scale is exactly `to / from`.
    pub fn fits_exactly(&self) -> bool {
        self.from * self.scale[0] == self.to * self.scale[1]
    }

    pub fn grows(&self) -> bool {
        self.scale[0].at_least(self.scale[1]).is_proven()
    }

    pub fn factor(&self, g: &Builder) -> Result<Value> {
        g.div(g.scalar(DType::F32, self.scale[0])?, self.scale[1])
    }

    /// Where each element of the result lies on the input's axis.
    pub fn positions(&self, g: &Builder, transform: Transform) -> Result<Value> {
        let (at, last, steps) = (g.iota(DType::F32, self.to)?, self.from - 1, (self.to - 1).max(1));
        let centres = || g.div(g.add(at, 0.5)?, self.factor(g)?);
        let has_several = g.greater(g.scalar(DType::F32, self.to)?, 1)?;
        match (transform, self.region) {
            (Transform::Asymmetric, _) => g.div(at, self.factor(g)?),
            (Transform::HalfPixelForNearest, _) => centres(),
            (Transform::HalfPixel, _) => g.sub(centres()?, 0.5),
            (Transform::PytorchHalfPixel, _) => g.select(has_several, g.sub(centres()?, 0.5)?, 0),
            (Transform::HalfPixelSymmetric, _) => {
                let kept = g.div(self.to, g.mul(self.factor(g)?, self.from)?)?;
                let offset = g.mul(g.mul(g.sub(1, kept)?, self.from)?, 0.5)?;
                g.add(g.sub(centres()?, 0.5)?, offset)
            }
            (Transform::AlignCorners, _) => g.div(g.mul(at, last)?, steps),
            (Transform::Crop, region) => {
                let [start, end] = region.unwrap_or([g.scalar(DType::F32, 0)?, g.scalar(DType::F32, 1)?]);
                let extent = g.sub(end, start)?;
                let along = g.div(g.mul(g.mul(at, extent)?, last)?, steps)?;
                let middle = g.mul(g.mul(g.add(start, end)?, 0.5)?, last)?;
                g.select(has_several, g.add(g.mul(start, last)?, along)?, middle)
            }
        }
    }
}

/// Any less, and no axis would keep an element.
const MIN_SCALE: f32 = 1.0 / (1u64 << 31) as f32;

pub(super) fn scale_factors(g: &Builder, scales: Value) -> Result<Vec<f32>> {
    Ok(g.force(scales, "`scales`")?.elements::<f32>().into_owned())
}

/// A fraction whose float32 quotient is `factor`: a simple one, such as 7/10, or else its exact value.
fn fraction(factor: f32) -> [i64; 2] {
    let over = |denominator: i64| [(f64::from(factor) * denominator as f64).round() as i64, denominator];
    let mut candidates = (1..1024).chain((10..55).map(|bits| 1 << bits)).map(over);
    candidates
        .find(|&[numerator, denominator]| numerator as f32 / denominator as f32 == factor)
        .unwrap_or(over(1))
}

/// The product in float32, rounded down.
fn scaled_size(g: &Builder, size: Dim, factor: f32, [numerator, denominator]: [i64; 2]) -> Result<Dim> {
    /// Below this, rounding cannot carry a product up to the next whole number.
    const MAX_PRODUCT: i64 = 1 << 22;
    if denominator == 1 {
        return Ok(size * numerator);
    }
    // A factor that is too far below its fraction makes some whole products fall short.
    let shortfall = 1.0 - f64::from(factor) * denominator as f64 / numerator as f64;
    if size.as_int().is_some() || shortfall > f64::from(f32::EPSILON) / 4.0 || numerator >= 1024 {
        let size = g.known(size, &format!("a size that is scaled by {factor}"))?;
        return Ok(Dim::int((size as f32 * factor) as i64));
    }
    g.require(Dim::int(MAX_PRODUCT / numerator).at_least(size), || format!("{size} is too large to scale"))?;
    Ok((size * numerator).div_floor(denominator))
}

/// 1 where the first of two scales is to be preferred, and 0 elsewhere.
type Choose = fn(Dim, Dim) -> Dim;

/// Gives every axis the one scale that is preferred to all others.
fn keep_aspect_ratio(axes: &mut [Axis], prefers: Choose) {
    let better = |[a, b]: [Dim; 2], [c, d]: [Dim; 2]| {
        let first = prefers(a * d, c * b);
        [first.select(a, c), first.select(b, d)]
    };
    let Some(scale @ [numerator, denominator]) = axes.iter().map(|axis| axis.scale).reduce(better) else {
        return;
    };
    for axis in axes {
        (axis.scale, axis.to) = (scale, (axis.from * numerator * 2 + denominator).div_floor(denominator * 2));
    }
}
