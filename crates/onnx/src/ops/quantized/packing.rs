//! Small codes packed into words. Both directions split numbers into digits and join them up differently.

use webnnc_ir::{Builder, DType, Dim, Result, Stage, Tensor, Value, bail, ensure, error};

use crate::node::Node;
use crate::ops::{Operator, op};

pub(super) const OPERATORS: &[Operator] =
    &[op("Pack", 29, 1..=1).lower(pack), op("Unpack", 29, 2..=2).lower(unpack)];

/// `count` digits in base `radix` make one number.
#[derive(Clone, Copy)]
struct Digits {
    radix: i64,
    count: u32,
}

impl Digits {
    /// The pieces of a field of `width` bits that also fill fields of `other` bits exactly.
    fn of_bits(width: u32, other: u32) -> Self {
        let piece = 1 << width.trailing_zeros().min(other.trailing_zeros());
        Self { radix: 1 << piece, count: width / piece }
    }

    /// The bits that the number takes.
    fn width(self) -> u32 {
        (self.radix.pow(self.count) - 1).ilog2() + 1
    }

    fn places(self, g: &Builder) -> Result<Value> {
        g.constant(Tensor::vector((0..self.count).map(|place| self.radix.pow(place) as i32).collect()))
    }

    /// Replaces each number on the last axis with its digits, the least significant first.
    fn split(self, g: &Builder, numbers: Value) -> Result<Value> {
        let axis = g.rank(numbers) - 1;
        let column = g.unsqueeze(numbers, &[axis + 1])?;
        let digits = |column| {
            let shifted = g.div(column, self.places(g)?)?;
            g.sub(shifted, g.mul(g.div(shifted, self.radix)?, self.radix)?)
        };
        let all = if self.width() < 32 {
            digits(column)?
        } else {
            // int32 holds the upper half of uint32 as negative numbers, whose complements are positive.
            let is_high = g.lesser(column, 0)?;
            let low = digits(g.select(is_high, g.sub(-1, column)?, column)?)?;
            g.select(is_high, g.sub(self.radix - 1, low)?, low)?
        };
        g.flatten(all, &(1..=axis).collect::<Vec<_>>())
    }

    /// Makes `length` numbers from the digits on the last axis. Missing digits are zero, and spare ones dropped.
    fn join(self, g: &Builder, digits: Value, length: Dim) -> Result<Value> {
        let (axis, count) = (g.rank(digits) - 1, Dim::from(self.count as usize));
        let padded =
            g.pad_axis(digits, axis, [Dim::ZERO, (length * count - g.shape(digits)[axis]).max(0)], 0)?;
        let rows = g.unflatten(g.narrow(padded, axis, 0, length * count)?, axis, &[length, count])?;
        g.squeeze(g.sum_over(g.mul(rows, self.places(g)?)?, &[axis + 1])?, &[axis + 1])
    }
}

/// How codes are grouped, and how many groups a row of this many codes has.
fn grouping(n: &Node, codes: Dim) -> Result<(Digits, Dim)> {
    let (radix, count): (i64, usize) = match (n.attr::<i64>("bits")?, n.attr("radix")?, n.attr("group_size")?)
    {
        (Some(bits @ 1..=8), None, None) => (1 << bits, 1),
        (None, Some(radix @ 2..=256), Some(count @ 1..)) => (radix, count),
        _ => {
            bail!("it needs either `bits` from 1 to 8, or `radix` from 2 to 256 and a positive `group_size`")
        }
    };
    let groups = codes.div_ceil(count);
    // With a power of two, the groups' bits are just the codes' bits.
    if radix.count_ones() == 1 {
        return Ok((Digits { radix, count: 1 }, groups * count));
    }
    if radix.checked_pow(count as u32).is_none_or(|limit| limit > i32::MAX.into()) {
        return Err(error!("a group of {count} codes in radix {radix} does not fit in int32")
            .with_help("look for a version of the model with a smaller `group_size`"));
    }
    Ok((Digits { radix, count: count as u32 }, groups))
}

fn word_bits(dtype: DType) -> Result<u32> {
    ensure!(matches!(dtype, DType::U8 | DType::U32), "the words are {dtype}, but must be uint8 or uint32");
    Ok(dtype.bits() as u32)
}

/// Reads a row of fields of one width as `length` fields of another.
fn regroup(g: &Builder, fields: Value, [from, to]: [u32; 2], length: Dim) -> Result<Value> {
    Digits::of_bits(to, from).join(g, Digits::of_bits(from, to).split(g, fields)?, length)
}

/// Changes the rows along `axis` as int32, with that axis last.
fn on_rows(
    g: &Builder,
    x: Value,
    axis: usize,
    dtype: DType,
    change: impl Fn(Value) -> Result<Value>,
) -> Result<Value> {
    let last = g.rank(x) - 1;
    let rows = g.move_axis(g.cast(x, DType::I32)?, axis, last)?;
    g.cast(g.move_axis(change(rows)?, last, axis)?, dtype)
}

fn pack(g: &Builder, n: &Node) -> Result<Value> {
    let (x, dtype) = (n.input(0)?, n.dtype_attr("output_type")?.unwrap_or(DType::U8));
    let (axis, word) = (n.axis(x, -1)?, word_bits(dtype)?);
    let (group, groups) = grouping(n, g.shape(x)[axis])?;
    let words = (groups * group.width() as usize).div_ceil(word as usize);
    on_rows(g, x, axis, dtype, |codes| {
        regroup(g, group.join(g, codes, groups)?, [group.width(), word], words)
    })
}

fn unpack(g: &Builder, n: &Node) -> Result<Value> {
    let x = n.input(0)?;
    let (axis, word) = (n.axis(x, -1)?, word_bits(g.dtype(x))?);
    let count = code_count(g, n, axis)?;
    let (group, groups) = grouping(n, count)?;
    let words = (groups * group.width() as usize).div_ceil(word as usize);
    g.unify(g.shape(x)[axis], words, || {
        format!("{count} codes take {words} words, but the input is {}", g.ty(x))
    })?;
    on_rows(g, x, axis, DType::U8, |row| {
        let codes = group.split(g, regroup(g, row, [word, group.width()], groups)?)?;
        g.narrow(codes, g.rank(x) - 1, 0, count)
    })
}

/// A count that arrives at run time has only one valid value where the model declares the result's shape.
fn code_count(g: &Builder, n: &Node, axis: usize) -> Result<Dim> {
    if let (Stage::Run, Some(size)) = (g.stage(n.input(1)?), n.declared_size(axis))
        && !g.may_be_dynamic()
    {
        g.note(format!(
            "on WebNN, Unpack's `count` is taken to be {size}, as the shape of its result declares"
        ));
        return Ok(size);
    }
    g.abbreviate(n.dim(1, "count")?.ok_or_else(|| error!("the input `count` is missing"))?, "`count`")
}
