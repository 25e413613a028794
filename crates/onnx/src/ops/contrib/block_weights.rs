//! ONNX Runtime's operators on weights of a few bits, quantized in blocks.

use itertools::Itertools;
use webnnc_ir::{Builder, DType, Dim, Result, Tensor, Type, Value, dims, ensure, error};

use crate::node::{self, Node};
use crate::ops::math::linalg::matmul;
use crate::ops::quantized::grid::{Grid, filled, settled};
use crate::ops::{Operator, microsoft};

pub(super) const OPERATORS: &[Operator] = &[
    microsoft("GatherBlockQuantized", 3..=4).lower(gather_block_quantized),
    microsoft("MatMulNBits", 3..=6).lower(matmul_n_bits),
];

/// How several integers share a byte, the first in its lowest bits.
#[derive(Clone, Copy)]
pub(super) struct Packing {
    bits: usize,
    dtype: DType,
}

impl Packing {
    fn read(n: &Node) -> Result<Self> {
        Self::new(n.attr_or("bits", 4)?)
    }

    pub fn new(bits: usize) -> Result<Self> {
        ensure!(matches!(bits, 2 | 4 | 8), "the number of `bits` is {bits}, but must be 2, 4 or 8");
        Ok(Self { bits, dtype: if bits == 8 { DType::U8 } else { DType::U4 } })
    }

    /// The zero point where none is given.
    pub fn middle(self, g: &Builder, shape: &[Dim]) -> Result<Value> {
        filled(g, g.scalar(self.dtype, 1 << (self.bits - 1))?, shape)
    }

    /// The integers at one place on the first axis. Four-bit ones are a view of the file until they are written.
    pub fn unpack_one(self, g: &Builder, bytes: Value, place: usize) -> Result<Value> {
        match self.bits {
            4 => g.pick(self.unpack(g, bytes)?, 0, place),
            _ => self.unpack(g, g.pick(bytes, 0, place)?),
        }
    }

    /// The integers in `bytes`, which lengthen its last axis.
    fn unpack(self, g: &Builder, bytes: Value) -> Result<Value> {
        let (ty, per_byte) = (g.ty(bytes), 8 / self.bits);
        let (DType::U8, Some((&last, rest))) = (ty.dtype, ty.shape.split_last()) else {
            return Err(error!("packed integers must be an array of uint8, not {ty}"));
        };
        let unpacked = Type::new(self.dtype, [rest, &[last * per_byte]].concat());
        if self.bits == 8 {
            return Ok(bytes);
        }
        if let (4, Some(view)) = (self.bits, reinterpreted(g, bytes, &unpacked)?) {
            return Ok(view);
        }
        let codes = |byte: u8| (0..8).step_by(self.bits).map(move |shift| (byte >> shift) % (1 << self.bits));
        let table = Tensor::new([256, per_byte], (0..=255).flat_map(codes).collect()).cast(self.dtype);
        let found = g.gather(g.constant(table)?, g.cast(g.flatten(bytes, &[])?, DType::I32)?, 0)?;
        settled(g, g.reshape(found, &unpacked.shape)?)
    }
}

/// A constant's bytes as another type of the same length, without a copy.
fn reinterpreted(g: &Builder, value: Value, ty: &Type) -> Result<Option<Value>> {
    match (g.as_constant(value), ty.sizes()) {
        (Some(constant), Some(sizes)) if ty.byte_len() == Some(constant.byte_len()) => {
            g.constant(Tensor::from_bytes(ty.dtype, sizes, constant.tensor()?.bytes().clone())?).map(Some)
        }
        _ => Ok(None),
    }
}

fn matmul_n_bits(g: &Builder, n: &Node) -> Result<Value> {
    let [mut a, bytes, scale] = n.inputs()?;
    let (zero_points, groups, bias) = (n.optional(3)?, n.optional(4)?, n.optional(5)?);
    let (inputs, outputs, size): (usize, usize, usize) =
        (n.required("K")?, n.required("N")?, n.required("block_size")?);
    let packing = Packing::read(n)?;
    // It permits less precision than ours, and demands none.
    n.attr::<i64>("accuracy_level")?;
    if n.attr_or("weight_prepacked", false)? {
        return Err(error!("its weights are laid out for CUDA")
            .with_help("use the version of the model that is meant for CPUs or the web"));
    }
    ensure!(
        size >= 8 && size.is_power_of_two(),
        "`block_size` is {size}, but must be a power of two from 8 up"
    );
    ensure!(g.rank(a) > 0, "A is {}, but must have at least rank 1", g.ty(a));
    if g.ty(bytes).is_empty() {
        let shape = [&g.shape(a)[..g.rank(a) - 1], &[outputs.into()]].concat();
        return g.affine(g.full(&Type::new(g.dtype(a), shape), 0)?, None, bias);
    }

    let blocks = inputs.div_ceil(size);
    let per_block = dims![outputs, blocks];
    let mut codes = unpack_rows(g, packing, bytes, [outputs, blocks * size])?;
    if let Some(groups) = groups {
        let order = order_by_block(g, groups, inputs, size)?;
        a = g.gather(a, order, g.rank(a) - 1)?;
        codes = g.gather(codes, g.pad_axis(order, 0, [0, blocks * size - inputs].map(Dim::from), 0)?, 1)?;
    }
    let scale = g.reshape(scale, &per_block)?;
    let dequantize = |zero_point| Grid { scale, zero_point }.dequantize(g, codes);
    let weight = match zero_points {
        None => dequantize(Some(packing.middle(g, &per_block)?))?,
        Some(points) if g.dtype(points).is_float() => {
            let offsets = g.unsqueeze(g.mul(g.reshape(points, &per_block)?, scale)?, &[2])?;
            g.flatten(g.sub(g.unflatten(dequantize(None)?, 1, &dims![blocks, size])?, offsets)?, &[1])?
        }
        Some(points) => dequantize(Some(unpack_rows(g, packing, points, [outputs, blocks])?))?,
    };
    g.affine(matmul(g, a, g.transpose_matrices(g.narrow(weight, 1, 0, inputs)?)?)?, None, bias)
}

/// A matrix of which each row starts on a new byte.
fn unpack_rows(g: &Builder, packing: Packing, bytes: Value, [rows, columns]: [usize; 2]) -> Result<Value> {
    let matrix = g.reshape(bytes, &dims![rows, (columns * packing.bits).div_ceil(8)])?;
    g.narrow(packing.unpack(g, matrix)?, 1, 0, columns)
}

/// GPTQ scatters each block over the inputs. In this order the blocks are whole again.
fn order_by_block(g: &Builder, groups: Value, inputs: usize, size: usize) -> Result<Value> {
    let groups = g.force(groups, "`g_idx`")?;
    let groups = groups.elements::<i64>();
    ensure!(groups.len() >= inputs, "`g_idx` has {} entries, but `K` is {inputs}", groups.len());
    let order = (0..inputs).sorted_by_key(|&input| groups[input]).collect_vec();
    let is_even = order.iter().enumerate().all(|(place, &input)| groups[input] == (place / size) as i64);
    ensure!(is_even, "`g_idx` must put {size} inputs in every block but the last");
    g.constant(Tensor::vector(order.into_iter().map(|input| input as i32).collect()))
}

/// Gathers first, so that only the chosen rows are ever unpacked or dequantized.
fn gather_block_quantized(g: &Builder, n: &Node) -> Result<Value> {
    let [data, indices, scales] = n.inputs()?;
    let (rank, packing, size) = (g.rank(data), Packing::read(n)?, n.attr_or("block_size", 128_usize)?);
    let axis = node::axis(n.attr_or("gather_axis", 0)?, rank)?;
    let blocked = node::axis(n.attr_or("quantize_axis", 1)?, rank)?;
    let (is_bytes, last) = (g.dtype(data) == DType::U8, rank - 1);
    ensure!(g.rank(scales) == rank, "the scales are {}, but must have rank {rank}", g.ty(scales));
    ensure!(size > 0, "`block_size` must be positive");
    ensure!(!is_bytes || packing.bits == 8 || axis != last, "it cannot gather along the packed axis");

    let (length, flat) = (g.shape(data)[axis], g.flatten(indices, &[])?);
    let places = g.wrap_indices(flat, length)?;
    let blocks = if axis == blocked { g.div(places, size)? } else { places };
    let rows = |table, places| gather_integers(g, table, places, axis, is_bytes.then_some(packing));
    let exists = g.and(g.greater_or_equal(places, 0)?, g.lesser(places, length)?)?;
    // A scale of zero gives the zeros that an index out of range is to yield.
    let scale = g.select(g.along_axis(exists, axis, rank)?, g.gather(scales, blocks, axis)?, 0)?;
    let zero_point = match n.optional(3)? {
        Some(points) => Some(g.narrow(rows(points, blocks)?, last, 0, g.shape(scale)[last])?),
        None => is_bytes.then(|| packing.middle(g, g.shape(scale))).transpose()?,
    };
    let block = (blocked, if axis == blocked { 1 } else { size });
    let real = Grid { scale, zero_point }
        .in_blocks(g, rows(data, places)?, block, |grid, x| grid.dequantize(g, x))?;
    g.unflatten(real, axis, g.shape(indices))
}

/// WebNN cannot gather four-bit integers, so where it is possible they are gathered as bytes.
fn gather_integers(
    g: &Builder,
    table: Value,
    places: Value,
    axis: usize,
    packing: Option<Packing>,
) -> Result<Value> {
    if let Some(packing) = packing {
        return packing.unpack(g, g.gather(table, places, axis)?);
    }
    let (dtype, mut shape) = (g.dtype(table), g.shape(table).to_vec());
    ensure!(dtype.bits() == 4, "a table is {}, but must be uint8, int4 or uint4", g.ty(table));
    if let Some(last) = shape[axis + 1..].last_mut().filter(|last| last.modulo(2) == 0) {
        *last = last.div_floor(2);
        if let Some(bytes) = reinterpreted(g, table, &Type::new(DType::U8, shape))? {
            return gather_integers(g, bytes, places, axis, Some(Packing { bits: 4, dtype }));
        }
    }
    g.gather(table, places, axis)
}
