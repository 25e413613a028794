//! The four-bit weights of bitsandbytes. Their levels are uneven, so the graph looks them up, and the download
//! stays packed.

use webnnc_ir::{Builder, DType, Dim, Result, Tensor, Value, bail, dims, ensure};

use crate::node::Node;
use crate::ops::math::linalg::matmul;
use crate::ops::{Operator, microsoft};

pub(super) const OPERATORS: &[Operator] = &[microsoft("MatMulBnb4", 3..=3).lower(matmul_bnb4)];

/// A sign, two bits of exponent and one of mantissa, in 12ths.
const FLOAT_LEVELS: [f32; 16] =
    [0., 0.0625, 8., 12., 4., 6., 2., 3., 0., -0.0625, -8., -12., -4., -6., -2., -3.];

/// Quantiles of the normal distribution, from the QLoRA paper.
#[rustfmt::skip]
const NORMAL_LEVELS: [f32; 16] = [
    -1.0, -0.696_192_8, -0.525_073_05, -0.394_917_5, -0.284_441_38, -0.184_773_43, -0.091_050_036, 0.0,
    0.079_580_3, 0.160_930_2, 0.246_112_3, 0.337_915_24, 0.440_709_83, 0.562_617, 0.722_956_84, 1.0,
];

fn matmul_bnb4(g: &Builder, n: &Node) -> Result<Value> {
    let [a, bytes, scales] = n.inputs()?;
    let (inputs, outputs, size): (usize, usize, usize) =
        (n.required("K")?, n.required("N")?, n.required("block_size")?);
    let levels = match n.required::<i64>("quant_type")? {
        0 => FLOAT_LEVELS.map(|level| level / 12.0),
        1 => NORMAL_LEVELS,
        other => bail!("`quant_type` is {other}, but must be 0 or 1"),
    };
    // It only keeps an optimiser from rewriting the node.
    n.attr::<bool>("training_mode")?;
    ensure!(
        size >= 16 && size.is_power_of_two(),
        "`block_size` is {size}, but must be a power of two from 16 up"
    );
    ensure!(g.dtype(bytes) == DType::U8, "B is {}, but must be uint8", g.ty(bytes));

    // Blocks run on from row to row, and a byte's first weight is in its high bits.
    let count = Dim::from(inputs) * outputs;
    let (blocks, length) = (count.div_ceil(size), count.div_ceil(2));
    let pairs = (0..256).flat_map(|byte| [levels[byte >> 4], levels[byte & 15]]).collect();
    let pairs = g.constant(Tensor::new([256, 2], pairs).cast(g.dtype(a)))?;
    let padding = [Dim::ZERO, blocks * (size / 2) - length];
    let codes = g.pad_axis(g.cast(g.reshape(bytes, &[length])?, DType::I32)?, 0, padding, 0)?;
    let unscaled = g.reshape(g.gather(pairs, codes, 0)?, &dims![blocks, size])?;
    let scaled = g.flatten(g.mul(unscaled, g.reshape(scales, &dims![blocks, 1])?)?, &[])?;
    let weight = g.reshape(g.narrow(scaled, 0, 0, count)?, &dims![outputs, inputs])?;
    matmul(g, a, if n.attr_or("transB", true)? { g.transpose_matrices(weight)? } else { weight })
}
