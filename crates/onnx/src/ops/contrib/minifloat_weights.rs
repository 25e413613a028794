//! Products with weights of 8- or 4-bit floats, scaled in blocks.

use webnnc_ir::{Builder, DType, Result, Value, dims, ensure};

use crate::node::Node;
use crate::ops::math::linalg::matmul;
use crate::ops::nn::heads::sizes;
use crate::ops::quantized::grid::Grid;
use crate::ops::quantized::minifloat::Overflow;
use crate::ops::{Minifloat, Operator, microsoft};

pub(super) const OPERATORS: &[Operator] = &[
    microsoft("MatMulBlockQuantizedFp4Weight", 4..=6).lower(with_four_bits),
    microsoft("MatMulBlockQuantizedFp8Weight", 3..=5).lower(with_eight_bits),
];

/// `a` times the transpose of some values, of which each block of a row has a scale.
fn product(g: &Builder, a: Value, values: Value, scale: Value, block: usize) -> Result<Value> {
    sizes::<2>(g, values, "B")?;
    let grid = Grid { scale, zero_point: None };
    let weight = grid.in_blocks(g, values, (1, block), |grid, x| grid.rescale(g, x))?;
    matmul(g, a, g.transpose_matrices(g.cast(weight, g.dtype(a))?)?)
}

fn with_eight_bits(g: &Builder, n: &Node) -> Result<Value> {
    let mut a = n.input(0)?;
    if let Some(scale) = n.optional(3)? {
        let scale = g.reshape(scale, &[])?;
        let steps = Minifloat::E4M3.round(g, g.div(g.cast(a, DType::F32)?, scale)?, Overflow::Saturates)?;
        a = g.cast(g.mul(steps.values, scale)?, g.dtype(a))?;
    }
    let y = product(g, a, n.required_numbers(1)?, n.input(2)?, n.attr_or("block_size", 128)?)?;
    g.affine(y, None, n.optional(4)?)
}

fn with_four_bits(g: &Builder, n: &Node) -> Result<Value> {
    let [a, packed, scales, global_scale] = n.inputs()?;
    // It serves only hardware that rounds the activations too.
    n.optional(4)?;
    ensure!([packed, scales].map(|x| g.dtype(x)) == [DType::U8; 2], "`B` and `weight_scale` must be uint8");
    let [outputs, pairs] = sizes(g, packed, "B")?;
    let values = g.reshape(Minifloat::E2M1.decode_bytes(g, packed)?, &dims![outputs, pairs * 2])?;
    let scales = g.reshape(Minifloat::E4M3.decode_bytes(g, scales)?, g.shape(scales))?;
    let scales = g.mul(scales, g.reshape(global_scale, &[])?)?;
    g.affine(product(g, a, values, scales, n.attr_or("block_size", 16)?)?, None, n.optional(5)?)
}
