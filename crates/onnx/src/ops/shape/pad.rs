//! Padding, and cropping, which is negative padding.

use itertools::{Itertools, izip};
use webnnc_ir::op::{Pad, PadMode};
use webnnc_ir::{Builder, DType, Dim, Result, Value, ensure};

use crate::node::{self, Node};
use crate::ops::{Operator, microsoft, op};

pub(super) const OPERATORS: &[Operator] = &[
    op("CenterCropPad", 18, 2..=2).direct(&["slice", "pad"]).lower(center_crop_pad),
    op("Pad", 1, 1..=4).direct(&["pad"]).lower(pad),
    microsoft("Pad", 2..=3).direct(&["pad"]).lower(pad),
];

/// An amount for each axis, before and after.
type Margins = [Vec<Dim>; 2];

fn pad(g: &Builder, n: &Node) -> Result<Value> {
    let (x, pads, value) = (n.input(0)?, n.required_dims(1, "pads")?, n.optional(2)?);
    let listed = if n.opset >= 18 { n.ints(3, "axes")? } else { None };
    let axes = node::axes(&listed.unwrap_or_else(|| (0..g.rank(x) as i64).collect()), g.rank(x))?;
    ensure!(pads.len() == 2 * axes.len(), "`pads` must have {} items, not {}", 2 * axes.len(), pads.len());
    let mut margins = [vec![Dim::ZERO; g.rank(x)], vec![Dim::ZERO; g.rank(x)]];
    for (at, &axis) in axes.iter().enumerate() {
        (margins[0][axis], margins[1][axis]) = (pads[at], pads[axes.len() + at]);
    }
    let modes = [
        ("constant", Some(PadMode::Constant)),
        ("reflect", Some(PadMode::Reflection)),
        ("edge", Some(PadMode::Edge)),
        ("wrap", None),
    ];
    let mode = n.choice("mode", &modes)?;
    if mode == Some(PadMode::Constant) {
        return pad_with(g, x, &margins, value.filter(|&value| !g.ty(value).is_empty()));
    }

    // What is cropped is not there to be repeated.
    let cuts = each(&margins, |margin| margin.min(0));
    let mut x = crop(g, x, &cuts[0], &grown(g.shape(x), &cuts))?;
    let [mut before, mut after] = additions(g, x, &margins)?;
    for (axis, before, after) in izip!(0.., &mut before, &mut after) {
        let overreaches = before.max(*after).at_least(g.shape(x)[axis]).is_proven();
        if *before + *after != 0 && (mode.is_none() || mode == Some(PadMode::Reflection) && overreaches) {
            x = repeat(g, x, axis, [*before, *after], mode.is_some())?;
            (*before, *after) = (Dim::ZERO, Dim::ZERO);
        }
    }
    match mode {
        Some(mode) => g.push(Pad { mode, ..Pad::new(x, before, after) }),
        None => Ok(x),
    }
}

fn each(margins: &Margins, f: impl Fn(Dim) -> Dim) -> Margins {
    margins.each_ref().map(|side| side.iter().copied().map(&f).collect())
}

/// The margins of `x`, without those that crop. Where they come from values, each padded size gets a name,
/// since a product of sums would have too many terms.
fn additions(g: &Builder, x: Value, margins: &Margins) -> Result<Margins> {
    let [before, after] = each(margins, |margin| margin.max(0));
    let axis = |(&size, before, after): (&Dim, Dim, Dim)| {
        let padded = g.abbreviate(before + size + after, "a size")?;
        let before = g.abbreviate(before, "a pad")?;
        Ok((before, if after == 0 { after } else { padded - size - before }))
    };
    let pairs: Result<(Vec<_>, Vec<_>)> = izip!(g.shape(x), before, after).map(axis).collect();
    Ok(pairs?.into())
}

fn grown(shape: &[Dim], [before, after]: &Margins) -> Vec<Dim> {
    izip!(shape, before, after).map(|(&size, before, after)| size + before + after).collect()
}

/// Cuts `x` down to `shape`, starting past the margins in `before` that are negative.
fn crop(g: &Builder, x: Value, before: &[Dim], shape: &[Dim]) -> Result<Value> {
    for &size in shape {
        g.require(size.at_least(0), || format!("the negative pads take away more than {} holds", g.ty(x)))?;
    }
    let shape: Vec<Dim> = shape.iter().map(|&size| g.abbreviate(size, "a size")).try_collect()?;
    g.slice(x, &before.iter().map(|&margin| (-margin).max(0)).collect_vec(), &shape, &vec![1; shape.len()])
}

/// Pads with one value, or else with zero.
fn pad_with(g: &Builder, x: Value, margins: &Margins, value: Option<Value>) -> Result<Value> {
    let value = value.map_or_else(|| g.scalar(g.dtype(x), 0), |value| g.reshape(value, &[]))?;
    ensure!(
        g.dtype(value) == g.dtype(x),
        "`constant_value` is {}, but the data is {}",
        g.dtype(value),
        g.dtype(x)
    );
    let [before, after] = additions(g, x, margins)?;
    let padded = match g.as_scalar(value) {
        Some(number) => g.pad(x, &before, &after, number)?,
        None => (0..g.rank(x)).try_fold(x, |x, axis| {
            let border = |width| {
                let mut ty = g.ty(x).clone();
                ty.shape[axis] = width;
                g.full(&ty, value)
            };
            g.concat(&[border(before[axis])?, x, border(after[axis])?], axis)
        })?,
    };
    crop(g, padded, &margins[0], &grown(g.shape(x), margins))
}

/// Continues an axis with as many copies of itself as it takes, every other one mirrored if so asked.
fn repeat(g: &Builder, x: Value, axis: usize, [before, after]: [Dim; 2], mirrors: bool) -> Result<Value> {
    let size = g.shape(x)[axis];
    g.require(size.at_least(1), || format!("the empty {} has nothing to repeat", g.ty(x)))?;
    if !mirrors && size.at_least(before.max(after)).is_proven() {
        return g.concat(&[g.narrow(x, axis, size - before, before)?, x, g.narrow(x, axis, 0, after)?], axis);
    }
    let period = if mirrors { (size * 2 - 2).max(1) } else { size };
    let steps = g.add(g.iota(DType::I32, before + size + after)?, (-before).modulo(period))?;
    let phase = g.sub(steps, g.mul(g.div(steps, period)?, period)?)?;
    g.gather(x, if mirrors { g.min(phase, g.sub(period, phase)?)? } else { phase }, axis)
}

fn center_crop_pad(g: &Builder, n: &Node) -> Result<Value> {
    let (x, sizes) = (n.input(0)?, n.sizes(1, "shape")?);
    let axes = node::axes(&n.attr_or("axes", (0..g.rank(x) as i64).collect_vec())?, g.rank(x))?;
    ensure!(sizes.len() == axes.len(), "`shape` must have {} items, not {}", axes.len(), sizes.len());
    izip!(axes, sizes).try_fold(x, |x, (axis, size)| {
        let own = g.shape(x)[axis];
        let kept = own.min(size);
        let before = (size - kept).div_floor(2);
        let cropped = g.narrow(x, axis, (own - kept).div_floor(2), kept)?;
        g.pad_axis(cropped, axis, [before, size - kept - before], 0)
    })
}
