//! Resizing, which is separable: `resample2d` takes the axes where it means the same, and gathers the rest.

mod axis;

use itertools::Itertools;
use webnnc_ir::op::{Interpolation, ReduceKind, Resample2d};
use webnnc_ir::{Builder, DType, Dim, Result, Tensor, Value, ensure};

use self::axis::{Axis, Transform};
use super::kernel::{Kernel, as_float, clamped_index};
use crate::node::Node;
use crate::ops::{Operator, op};

pub(super) const OPERATORS: &[Operator] = &[
    op("Resize", 10, 1..=4).direct(&["resample2d", "gather"]).lower(resize),
    Operator { opsets: 1..=9, ..op("Upsample", 1, 1..=2).direct(&["resample2d", "gather"]).lower(upsample) },
];

/// How far from a half a position may be and still count as a tie, as in onnxruntime.
const TIE: f64 = 1e-6;

#[derive(Clone, Copy, PartialEq)]
enum Rounding {
    HalfDown,
    HalfUp,
    Floor,
    Ceil,
    /// Before opset 11: down where an axis grows, and up where it shrinks.
    ByScale,
}

struct Method {
    /// Without one, the nearest element is taken.
    kernel: Option<Kernel>,
    rounding: Rounding,
    transform: Transform,
    antialias: bool,
    exclude_outside: bool,
    extrapolation: f64,
}

fn resize(g: &Builder, n: &Node) -> Result<Value> {
    if n.opset < 11 {
        return upsample(g, n);
    }
    let cubic = Kernel::Cubic(n.attr_or("cubic_coeff_a", Kernel::USUAL_SLOPE)?);
    let roundings = [
        ("round_prefer_floor", Rounding::HalfDown),
        ("round_prefer_ceil", Rounding::HalfUp),
        ("floor", Rounding::Floor),
        ("ceil", Rounding::Ceil),
    ];
    let method = Method {
        kernel: n
            .choice("mode", &[("nearest", None), ("linear", Some(Kernel::Linear)), ("cubic", Some(cubic))])?,
        rounding: n.choice("nearest_mode", &roundings)?,
        transform: n.choice("coordinate_transformation_mode", Transform::NAMES)?,
        antialias: n.attr_since(18, "antialias", false)?,
        exclude_outside: n.attr_or("exclude_outside", false)?,
        extrapolation: n.attr_or("extrapolation_value", 0.0)?,
    };
    let x = n.input(0)?;
    method.apply(g, x, Axis::read(g, n, x, method.transform)?)
}

/// `Upsample`, and the first `Resize`, which only renamed it.
fn upsample(g: &Builder, n: &Node) -> Result<Value> {
    let (x, linear) = (n.input(0)?, Some(Kernel::Linear));
    let scales = if n.opset < 7 {
        let [height, width] = ["height_scale", "width_scale"].map(|name| n.required::<f64>(name));
        g.constant(Tensor::vector(vec![1.0, 1.0, height? as f32, width? as f32]))?
    } else {
        n.input(1)?
    };
    let method = Method {
        kernel: n.choice("mode", &[("nearest", None), ("linear", linear), ("bilinear", linear)])?,
        rounding: Rounding::ByScale,
        transform: Transform::Asymmetric,
        antialias: false,
        exclude_outside: false,
        extrapolation: 0.0,
    };
    method.apply(g, x, Axis::scaled(g, x, &(0..g.rank(x)).collect_vec(), scales)?)
}

impl Method {
    fn apply(&self, g: &Builder, input: Value, mut axes: Vec<Axis>) -> Result<Value> {
        axes.retain(|axis| !axis.changes_nothing());
        let mut ty = g.ty(input).clone();
        axes.iter().for_each(|axis| ty.shape[axis.index] = axis.to);
        if ty.is_empty() {
            return g.full(&ty, 0);
        }
        ensure!(!g.ty(input).is_empty(), "cannot resize the empty {} to {ty}", g.ty(input));

        for axis in axes.iter().filter(|_| g.may_be_dynamic()) {
            g.require(axis.from.at_least(axis.to.min(1)), || format!("cannot resize an empty axis to {ty}"))?;
        }

        let mut x = if self.kernel.is_some() && !axes.is_empty() { as_float(g, input)? } else { input };
        let (native, gathered): (Vec<&Axis>, Vec<&Axis>) =
            axes.iter().partition(|axis| g.dtype(x).is_float() && self.is_native(axis));
        // Gathering is dearest on the last axis, so that comes when the tensor is smallest.
        let cost =
            |axis: &&Axis| if axis.grows() { (true, ty.rank() - axis.index) } else { (false, axis.index) };
        for axis in gathered.into_iter().sorted_by_key(cost) {
            x = match self.kernel {
                Some(kernel) => self.filter(g, x, axis, kernel)?,
                None => g.gather(x, self.nearest(g, axis)?, axis.index)?,
            };
        }
        x = self.resample(g, x, &native)?;
        for axis in axes.iter().filter(|axis| axis.region.is_some()) {
            let at = g.along_axis(axis.positions(g, self.transform)?, axis.index, ty.rank())?;
            x = g.select(g.or(g.lesser(at, 0)?, g.greater(at, axis.from - 1)?)?, self.extrapolation, x)?;
        }
        if g.dtype(x) == ty.dtype { Ok(x) } else { g.cast(g.round_even(x)?, ty.dtype) }
    }

    /// Whether `resample2d` computes the same along this axis.
    fn is_native(&self, axis: &Axis) -> bool {
        let is_centred = match self.transform {
            Transform::HalfPixel | Transform::HalfPixelSymmetric => true,
            Transform::PytorchHalfPixel => axis.to.at_least(2).is_proven(),
            _ => false,
        };
        let repeats = match self.rounding {
            Rounding::HalfDown | Rounding::HalfUp => is_centred,
            Rounding::Floor | Rounding::ByScale => {
                matches!(self.transform, Transform::Asymmetric | Transform::HalfPixelForNearest)
            }
            Rounding::Ceil => false,
        };
        axis.fits_exactly()
            && match self.kernel {
                None => repeats && axis.to.modulo(axis.from) == 0,
                Some(Kernel::Linear) => is_centred && (!self.antialias || axis.grows()),
                Some(Kernel::Cubic(_)) => false,
            }
    }

    /// Resizes neighbouring axes in pairs, and others alone.
    fn resample(&self, g: &Builder, mut x: Value, axes: &[&Axis]) -> Result<Value> {
        let mode = if self.kernel.is_some() { Interpolation::Linear } else { Interpolation::Nearest };
        let mut pending = axes.iter().sorted_by_key(|axis| axis.index).rev().peekable();
        while let Some(last) = pending.next() {
            let first = pending.next_if(|axis| axis.index + 1 == last.index).unwrap_or(last);
            let mut shape = g.shape(x).to_vec();
            (shape[first.index], shape[last.index]) = (first.to, last.to);
            let (image, axes, sizes) = match (shape.len(), first.index) {
                (4, 2..) => (x, [2, 3], [shape[2], shape[3]]),
                _ if first.index == last.index => {
                    (g.flatten(x, &[last.index, last.index, last.index + 1])?, [1, 2], [Dim::ONE, last.to])
                }
                _ => (g.flatten(x, &[first.index, last.index, last.index + 1])?, [1, 2], [first.to, last.to]),
            };
            x = g.reshape(
                g.push(Resample2d { mode, axes, sizes: Some(sizes), ..Resample2d::new(image) })?,
                &shape,
            )?;
        }
        Ok(x)
    }

    fn nearest(&self, g: &Builder, axis: &Axis) -> Result<Value> {
        let at = axis.positions(g, self.transform)?;
        let up_past = |share: f64| {
            let fraction = g.sub(at, g.floor(at)?)?;
            g.select(g.greater(fraction, share)?, g.ceil(at)?, g.floor(at)?)
        };
        let rounded = match self.rounding {
            Rounding::HalfDown => up_past(0.5 + TIE)?,
            Rounding::HalfUp => up_past(0.5 - TIE)?,
            Rounding::Floor => g.floor(at)?,
            Rounding::ByScale if axis.grows() => g.floor(at)?,
            Rounding::ByScale if g.may_be_dynamic() => {
                g.select(g.lesser(axis.factor(g)?, 1)?, g.ceil(at)?, g.floor(at)?)?
            }
            Rounding::Ceil | Rounding::ByScale => g.ceil(at)?,
        };
        clamped_index(g, rounded, axis.from)
    }

    /// Sums the neighbours of each position by weight. The tables have a row for each neighbour.
    fn filter(&self, g: &Builder, x: Value, axis: &Axis, kernel: Kernel) -> Result<Value> {
        let widens = self.antialias && !axis.grows();
        let mut reach = Dim::int(kernel.radius());
        if widens {
            reach = axis.covered(g, kernel.radius())?.max(reach);
        }
        let at = axis.positions(g, self.transform)?;
        let steps = g.sub(g.coordinates(DType::F32, &[reach * 2, axis.to], 0)?, reach - 1)?;
        let neighbours = g.add(g.floor(at)?, steps)?;
        let offsets = g.sub(neighbours, at)?;
        let mut weights =
            kernel.weight(g, if widens { g.mul(offsets, g.min(axis.factor(g)?, 1)?)? } else { offsets })?;
        if self.exclude_outside {
            weights =
                g.select(g.or(g.lesser(neighbours, 0)?, g.greater(neighbours, axis.from - 1)?)?, 0, weights)?;
        }
        if widens || self.exclude_outside {
            let total = g.sum_over(weights, &[0])?;
            weights = g.div(weights, g.select(g.equal(total, 0)?, 1, total)?)?;
        }
        let weights =
            g.unsqueeze(g.cast(weights, g.dtype(x))?, &(2..=g.rank(x) - axis.index).collect_vec())?;
        let samples = g.gather(x, clamped_index(g, neighbours, axis.from)?, axis.index)?;
        g.reduce(ReduceKind::Sum, g.mul(samples, weights)?, &[axis.index], false)
    }
}
