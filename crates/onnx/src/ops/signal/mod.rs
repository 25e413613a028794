//! Signal processing: Fourier transforms, window functions and mel filters.

mod fourier;
mod mel;
mod phase;

use std::f64::consts::TAU;

use webnnc_ir::{Builder, DType, Dim, MAX_SIZE, Result, Value, bail, dims, ensure, error};

use self::fourier::{Complex, Fourier};
pub(crate) use self::phase::Phases;
use crate::node::{self, Node};
use crate::ops::math::arithmetic::in_full_precision;
use crate::ops::{Operator, op};

pub(super) const OPERATORS: &[Operator] = &[
    op("BlackmanWindow", 17, 1..=1).lower(|g, n| cosine_window(g, n, &[0.42, -0.5, 0.08])),
    op("DFT", 17, 1..=3).lower(|g, n| in_full_precision(g, n.input(0)?, |x| dft(g, n, x))),
    op("HammingWindow", 17, 1..=1).lower(hamming_window),
    op("HannWindow", 17, 1..=1).lower(|g, n| cosine_window(g, n, &[0.5, -0.5])),
    op("MelWeightMatrix", 17, 5..=5).folded().lower(mel::weight_matrix),
    op("STFT", 17, 2..=4).lower(|g, n| in_full_precision(g, n.input(0)?, |x| stft(g, n, x))),
];

fn require_size(g: &Builder, what: &str, size: Dim) -> Result<()> {
    let failure = || format!("{what} is {size}, but must be from 1 to {MAX_SIZE}");
    g.require(size.at_least(1), failure)?;
    ensure!(size.range().0 <= MAX_SIZE, "{}", failure());
    Ok(())
}

/// How many bins a real signal's spectrum has before it mirrors itself.
fn unique_bins(length: Dim) -> Dim {
    length.div_floor(2) + 1
}

fn dft(g: &Builder, n: &Node, x: Value) -> Result<Value> {
    let (inverse, one_sided) = (n.attr_or("inverse", false)?, n.attr_or("onesided", false)?);
    let axis = n.dim(2, "axis")?.unwrap_or(Dim::int(if n.opset < 20 { 1 } else { -2 }));
    let axis = node::axis(g.known(axis, "`axis`")?, g.rank(x))?;
    ensure!(axis + 1 < g.rank(x), "the last axis holds the parts of a number, so it cannot be transformed");
    let (size, last) = (g.shape(x)[axis], g.rank(x) - 2);
    let length = n.dim(1, "dft_length")?.unwrap_or(if inverse && one_sided { (size - 1) * 2 } else { size });
    require_size(g, "the transform's length", length)?;

    let (fourier, signal) = (Fourier { g, inverse }, Complex::unpack(g, g.move_axis(x, axis, last)?)?);
    let result = match (inverse, one_sided) {
        (false, true) => fourier.transform(signal, length, unique_bins(length))?,
        (true, true) => {
            let whole = fourier.transform(with_mirrored_share(g, signal, length)?, length, length)?;
            Complex { imaginary: None, ..whole }
        }
        (_, false) => fourier.transform(signal, length, length)?,
    };
    let result = if inverse { result.map(|x| g.div(x, length))? } else { result };
    g.move_axis(result.pack(g)?, last, axis)
}

/// Doubles each bin that has a mirror image, which adds to the real signal just what the image would.
fn with_mirrored_share(g: &Builder, spectrum: Complex, length: Dim) -> Result<Complex> {
    let last = g.rank(spectrum.real) - 1;
    let count = g.shape(spectrum.real)[last].min(unique_bins(length));
    let bins = g.iota(DType::I32, count)?;
    let has_image = g.and(g.greater(bins, 0)?, g.lesser(g.mul(bins, 2)?, length)?)?;
    let shares = g.add(g.cast(has_image, g.dtype(spectrum.real))?, 1)?;
    spectrum.map(|x| g.mul(g.narrow(x, last, 0, count)?, shares))
}

fn stft(g: &Builder, n: &Node, x: Value) -> Result<Value> {
    // PyTorch leaves out the last axis of a real signal.
    let x = if g.rank(x) == 2 { g.unsqueeze(x, &[2])? } else { x };
    let &[_, size, _] = g.shape(x) else { bail!("the signal is {}, but must have rank 3", g.ty(x)) };
    let step = n.dim(1, "frame_step")?.ok_or_else(|| error!("the input `frame_step` is missing"))?;
    let window = n.optional(2)?;
    let length = n.dim(3, "frame_length")?.or(window.map(|window| g.ty(window).volume())).unwrap_or(size);
    require_size(g, "`frame_step`", step)?;
    require_size(g, "the frame length", length)?;
    g.require(size.at_least(length), || format!("a signal of {size} samples has no frame of {length}"))?;

    let mut frames = Complex::unpack(g, x)?.map(|x| frames(g, x, length, step))?;
    if let Some(window) = window {
        g.require_shape("`window`", g.shape(window), &[length])?;
        frames = frames.map(|x| g.mul(x, g.cast(window, g.dtype(x))?))?;
    }
    let bins = if n.attr_or("onesided", true)? { unique_bins(length) } else { length };
    Fourier { g, inverse: false }.transform(frames, length, bins)?.pack(g)
}

/// Cuts `[batch, samples]` into `[batch, frames, length]`, gathering the longest blocks that frames share.
fn frames(g: &Builder, x: Value, length: Dim, step: Dim) -> Result<Value> {
    let count = (g.shape(x)[1] - length).div_floor(step) + 1;
    let common = |(a, b): (i64, i64)| (1..=a.min(b)).rev().find(|block| a % block == 0 && b % block == 0);
    let block = length.as_int().zip(step.as_int()).and_then(common).unwrap_or(1);
    let (shape, hop) = (dims![count, length.div_floor(block)], step.div_floor(block));
    let used = (count - 1) * hop + shape[1];
    let blocks = g.unflatten(g.narrow(x, 1, 0, used * block)?, 1, &dims![used, block])?;
    let starts = g.mul(g.coordinates(DType::I32, &shape, 0)?, hop)?;
    let indices = g.add(starts, g.coordinates(DType::I32, &shape, 1)?)?;
    g.flatten(g.gather(blocks, indices, 1)?, &[1, 2])
}

fn hamming_window(g: &Builder, n: &Node) -> Result<Value> {
    if n.opset < 29 {
        return cosine_window(g, n, &[25.0 / 46.0, -21.0 / 46.0]);
    }
    cosine_window(g, n, &[n.attr_or("alpha", 0.54)?, -n.attr_or("beta", 0.46)?])
}

/// A constant, and the harmonics of one period, with these amplitudes.
fn cosine_window(g: &Builder, n: &Node, amplitudes: &[f64]) -> Result<Value> {
    let size = n.dim(0, "size")?.ok_or_else(|| error!("the input `size` is missing"))?;
    let dtype = n.dtype_attr("output_datatype")?.unwrap_or(DType::F32);
    let working = if dtype == DType::F64 { dtype } else { DType::F32 };
    let period = if n.attr_or("periodic", true)? { size } else { size - 1 };
    let phase = g.div(g.iota(working, size)?, period)?;
    let mut sum = g.scalar(working, amplitudes[0])?;
    for (harmonic, &amplitude) in amplitudes.iter().enumerate().skip(1) {
        let wave = g.cos(g.mul(phase, TAU * harmonic as f64)?)?;
        sum = g.add(sum, g.mul(wave, amplitude)?)?;
    }
    g.cast(sum, dtype)
}
