//! Triangular filters, evenly spaced on the mel scale.

use itertools::{Itertools, iproduct};
use webnnc_ir::{Builder, DType, Result, Tensor, Value, bail, ensure};

use crate::node::Node;

/// The frequency, in hertz, at which the mel scale turns from linear to logarithmic.
const CORNER: f64 = 700.0;

/// The matrix is a constant in the download.
const MAX_WEIGHTS: f64 = (1 << 24) as f64;

pub(super) fn weight_matrix(g: &Builder, n: &Node) -> Result<Value> {
    let number = |index, name: &str| match *g.force(n.input(index)?, name)?.elements::<f64>() {
        [number] if number >= 0.0 => Result::Ok(number),
        _ => bail!("{name} must be one number, and not negative"),
    };
    let (filters, length) = (number(0, "`num_mel_bins`")?, number(1, "`dft_length`")?);
    let (rate, low) = (number(2, "`sample_rate`")?, number(3, "`lower_edge_hertz`")?);
    let (high, bins) = (number(4, "`upper_edge_hertz`")?, (length / 2.0).floor() + 1.0);
    ensure!(bins * filters <= MAX_WEIGHTS, "{bins} × {filters} weights are past the limit of {MAX_WEIGHTS}");
    ensure!(low <= high, "the lower edge, {low} Hz, is above the upper edge, {high} Hz");

    // As in ONNX's reference, the last corner stops one step short of the upper edge.
    let [first, end] = [low, high].map(|hertz| (hertz / CORNER).ln_1p());
    let corner = |index: usize| {
        let hertz = if index == 0 {
            low
        } else {
            CORNER * (first + (end - first) * index as f64 / (filters + 2.0)).exp_m1()
        };
        ((length + 1.0) * hertz / rate).floor()
    };
    ensure!(corner(filters as usize + 1) <= bins, "the upper edge, {high} Hz, is past half the sample rate");
    let corners = (0..filters as usize + 2).map(corner).collect_vec();
    let weights =
        iproduct!(0..bins as usize, corners.windows(3)).map(|(bin, corners)| triangle(bin as f64, corners));
    let matrix = Tensor::new([bins as usize, filters as usize], weights.collect());
    g.constant(matrix.cast(n.dtype_attr("output_datatype")?.unwrap_or(DType::F32)))
}

fn triangle(bin: f64, corners: &[f64]) -> f64 {
    let (peak, foot) = (corners[1], if bin < corners[1] { corners[0] } else { corners[2] });
    if bin == peak { 1.0 } else { (1.0 - ((bin - peak) / (foot - peak)).abs()).max(0.0) }
}
