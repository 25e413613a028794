//! Small operators of ONNX Runtime's that converters fall back on.

use webnnc_ir::op::{Bitwise, BitwiseKind};
use webnnc_ir::{Builder, DType, Result, Value, bail, ensure, unsupported};

use crate::node::{self, Node};
use crate::ops::{Operator, microsoft, op};

pub(super) const OPERATORS: &[Operator] = &[
    // ONNX Runtime keeps these in the default domain.
    op("MemcpyFromHost", 1, 1..=1).lower(|_, n| n.input(0)),
    op("MemcpyToHost", 1, 1..=1).lower(|_, n| n.input(0)),
    microsoft("ExpandDims", 2..=2).lower(expand_dims),
    microsoft("MurmurHash3", 1..=1).lower(murmur_hash),
    microsoft("UnfoldTensor", 1..=1).lower(unfold),
];

fn expand_dims(g: &Builder, n: &Node) -> Result<Value> {
    let x = n.input(0)?;
    let Some(&[axis]) = n.ints(1, "axis")?.as_deref() else { bail!("`axis` must be one number") };
    g.unsqueeze(x, &[node::axis(axis, g.rank(x) + 1)?])
}

/// As PyTorch's: the windows take the place of the axis, and their elements come last.
fn unfold(g: &Builder, n: &Node) -> Result<Value> {
    let x = n.input(0)?;
    let axis = node::axis(n.attr_or("dim", -1)?, g.rank(x))?;
    let size: usize = n.required("size")?;
    let step: usize = n.attr_or("step", 1)?;
    let length = g.shape(x)[axis];
    ensure!(step > 0, "`step` must be positive");
    g.require(length.at_least(size), || format!("a window of {size} does not fit in {length}"))?;
    let grid = [(length - size).div_floor(step) + 1, size.into()];
    let starts = g.mul(g.coordinates(DType::I32, &grid, 0)?, step)?;
    let windows = g.gather(x, g.add(starts, g.coordinates(DType::I32, &grid, 1)?)?, axis)?;
    g.move_axis(windows, axis + 1, g.rank(x))
}

/// MurmurHash3_x86_32 of the four bytes of each element.
fn murmur_hash(g: &Builder, n: &Node) -> Result<Value> {
    let x = n.input(0)?;
    if !matches!(g.dtype(x), DType::I32 | DType::U32) {
        return Err(unsupported!("webnnc hashes only 32-bit integers, not {}", g.dtype(x))
            .with_help("hash in JavaScript: --inputs starts the model after this node"));
    }
    let word = |bits: u32| g.scalar(DType::U32, i64::from(bits));
    let bitwise = |kind, a, b| g.push(Bitwise::new(kind, a, b));
    let shifted = |kind, x, by| bitwise(kind, x, word(by)?);
    let rotated = |x, by| {
        bitwise(
            BitwiseKind::Or,
            shifted(BitwiseKind::ShiftLeft, x, by)?,
            shifted(BitwiseKind::ShiftRight, x, 32 - by)?,
        )
    };
    let mixed = |x, by| bitwise(BitwiseKind::Xor, x, shifted(BitwiseKind::ShiftRight, x, by)?);

    let key = g.mul(rotated(g.mul(g.cast(x, DType::U32)?, word(0xcc9e_2d51)?)?, 15)?, word(0x1b87_3593)?)?;
    let seeded = bitwise(BitwiseKind::Xor, key, word(n.attr_or("seed", 0_i64)? as u32)?)?;
    let state = g.add(g.mul(rotated(seeded, 13)?, 5)?, word(0xe654_6b64)?)?;
    let mut hash = bitwise(BitwiseKind::Xor, state, word(4)?)?;
    for (by, factor) in [(16, 0x85eb_ca6b), (13, 0xc2b2_ae35)] {
        hash = g.mul(mixed(hash, by)?, word(factor)?)?;
    }
    g.cast(mixed(hash, 16)?, if n.attr_or("positive", true)? { DType::U32 } else { DType::I32 })
}
