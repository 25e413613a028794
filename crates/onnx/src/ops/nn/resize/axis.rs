//! What resizing does to each axis: its new size, and where each new element lies among the old.
//!
//! Positions are computed in float32 and in onnxruntime's order, so that ties fall on the same side.

use itertools::{Itertools, izip};
use webnnc_ir::{Builder, DType, Dim, Result, Stage, Value, bail, ensure};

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
pub(super) enum Scale {
    /// A numerator and a denominator.
    Ratio([Dim; 2]),
    /// A float32 scalar that is not known at compile time.
    Computed(Value),
}

#[derive(Clone, Copy)]
pub(super) struct Axis {
    pub index: usize,
    pub from: Dim,
    pub to: Dim,
    /// Where the size was rounded, this is not `to / from`.
    pub scale: Scale,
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
            (Some(scales), None) => Self::scaled(g, x, &indices, scales)?,
            (None, Some(sizes)) => Self::sized(g, x, &indices, &g.force_dims(sizes, "`sizes`")?)?,
            _ => bail!("exactly one of `scales` and `sizes` must be given"),
        };
        if let (Some(prefers), Some(_)) = (policy, given(3)?) {
            keep_aspect_ratio(g, &mut axes, prefers)?;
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

    pub fn scaled(g: &Builder, x: Value, indices: &[usize], scales: Value) -> Result<Vec<Self>> {
        let scales = if g.may_be_dynamic() { scales } else { g.constant(g.force(scales, "`scales`")?)? };
        let count = g.ty(scales).volume();
        g.unify(count, indices.len().into(), || {
            format!("`scales` must have {} items, not {count}", indices.len())
        })?;
        let axis = |(place, &index): (usize, &usize)| {
            let (from, factor) = (g.shape(x)[index], g.cast(g.element(scales, place)?, DType::F32)?);
            if g.stage(factor) != Stage::Compile {
                let to = size_on_each_run(g, from, factor)?;
                return Ok(Self { index, from, to, scale: Scale::Computed(factor), region: None });
            }
            let factor = g.force(factor, "`scales`")?.elements::<f32>()[0];
            ensure!((MIN_SCALE..=MIN_SCALE.recip()).contains(&factor), "the scale {factor} is out of range");
            let ratio = fraction(factor);
            let to = scaled_size(g, from, factor, ratio)?;
            Ok(Self { index, from, to, scale: Scale::Ratio(ratio.map(Dim::int)), region: None })
        };
        indices.iter().enumerate().map(axis).collect()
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
            let to = g.abbreviate(to, "a size")?;
            Ok(Self { index, from, to, scale: Scale::Ratio([to, from]), region: None })
        };
        izip!(indices, sizes).map(axis).collect()
    }

    fn ratio(&self) -> Option<[Dim; 2]> {
        if let Scale::Ratio(ratio) = self.scale { Some(ratio) } else { None }
    }

    pub fn changes_nothing(&self) -> bool {
        self.from == self.to && self.ratio().is_some_and(|[to, from]| to == from) && self.region.is_none()
    }

    /// Whether the scale is exactly `to / from`.
    pub fn fits_exactly(&self) -> bool {
        self.ratio().is_some_and(|[to, from]| self.from * to == self.to * from)
    }

    pub fn grows(&self) -> bool {
        self.ratio().is_some_and(|[to, from]| to.at_least(from).is_proven())
    }

    pub fn factor(&self, g: &Builder) -> Result<Value> {
        match self.scale {
            Scale::Ratio([to, from]) => g.div(g.scalar(DType::F32, to)?, from),
            Scale::Computed(factor) => Ok(factor),
        }
    }

    /// How many of the input's elements a distance on the result's axis covers.
    pub fn covered(&self, g: &Builder, distance: i64) -> Result<Dim> {
        match self.scale {
            Scale::Ratio([to, from]) => Ok((from * distance).div_ceil(to.max(1))),
            Scale::Computed(factor) => g.read_count(g.cast(g.ceil(g.div(distance, factor)?)?, DType::I64)?),
        }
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

/// Like [`scaled_size`], with the product taken in a tensor.
fn size_on_each_run(g: &Builder, size: Dim, factor: Value) -> Result<Dim> {
    g.abbreviate(g.read_size(g.cast(g.mul(factor, size)?, DType::I64)?, "scaled size")?, "a size")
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
        if g.may_be_dynamic() && size.as_int().is_none() {
            return size_on_each_run(g, size, g.scalar(DType::F32, f64::from(factor))?);
        }
        let size = g.known(size, &format!("a size that is scaled by {factor}"))?;
        return Ok(Dim::int((size as f32 * factor) as i64));
    }
    g.require(Dim::int(MAX_PRODUCT / numerator).at_least(size), || format!("{size} is too large to scale"))?;
    Ok((size * numerator).div_floor(denominator))
}

/// 1 where the first of two scales is to be preferred, and 0 elsewhere.
type Choose = fn(Dim, Dim) -> Dim;

/// Gives every axis the one scale that is preferred to all others.
fn keep_aspect_ratio(g: &Builder, axes: &mut [Axis], prefers: Choose) -> Result<()> {
    let better = |[a, b]: [Dim; 2], [c, d]: [Dim; 2]| {
        let first = prefers(a * d, c * b);
        [first.select(a, c), first.select(b, d)]
    };
    let Some(ratio @ [to, from]) = axes.iter().filter_map(Axis::ratio).reduce(better) else { return Ok(()) };
    for axis in axes {
        let rounded = (axis.from * to * 2 + from).div_floor(from * 2);
        (axis.scale, axis.to) = (Scale::Ratio(ratio), g.abbreviate(rounded, "a size")?);
    }
    Ok(())
}
