//! Keys and values that are cached as 8- or 4-bit integers. Attention sees them as rounded, the new ones too.

use webnnc_ir::{Builder, DType, Result, Value, dims, ensure, error};

use crate::node::Node;
use crate::ops::nn::heads::sizes;

/// What is added to a 4-bit integer to store it. Two share a byte, the first in its low half.
const NIBBLE_OFFSET: i32 = 8;

#[derive(Clone, Copy)]
pub(super) enum CacheFormat {
    Floats,
    Integers { scale: Value, is_packed: bool },
}

impl CacheFormat {
    /// `kind` names the attribute for the keys or for the values, and `scale` is the place of their scale.
    pub fn read(n: &Node, kind: &str, scale: usize) -> Result<Self> {
        let bits = n.attr_or("kv_cache_bit_width", 8_i64)?;
        let scale = n.optional(scale)?;
        if !n.choice(kind, &[("NONE", false), ("PER_TENSOR", true), ("PER_CHANNEL", true)])? {
            return Ok(Self::Floats);
        }
        ensure!(matches!(bits, 4 | 8), "`kv_cache_bit_width` is {bits}, but must be 4 or 8");
        let scale = scale.ok_or_else(|| error!("`{kind}` needs a scale"))?;
        Ok(Self::Integers { scale, is_packed: bits == 4 })
    }

    /// For the whole tensor, or for each head and feature.
    fn scale_for(g: &Builder, scale: Value, x: Value) -> Result<Value> {
        let [_, heads, _, width] = sizes(g, x, "a cache")?;
        let shape = if g.ty(scale).volume() == 1 { dims![] } else { dims![heads, 1, width] };
        g.reshape(g.cast(scale, DType::F32)?, &shape)
    }

    pub fn encode(self, g: &Builder, x: Value) -> Result<Value> {
        let Self::Integers { scale, is_packed } = self else { return Ok(x) };
        let steps = g.round_even(g.div(g.cast(x, DType::F32)?, Self::scale_for(g, scale, x)?)?)?;
        if !is_packed {
            return g.cast(g.clamp(steps, i32::from(i8::MIN), i32::from(i8::MAX))?, DType::I8);
        }
        let nibbles = g.clamp(g.add(steps, NIBBLE_OFFSET)?, 0, 15)?;
        let width = g.shape(x)[3];
        g.require(width.modulo(2).equals(0), || format!("a head of size {width} does not fill whole bytes"))?;
        let half = |first: usize| g.stride(nibbles, 3, first, width.div_floor(2), 2);
        g.cast(g.add(half(0)?, g.mul(half(1)?, 16)?)?, DType::U8)
    }

    pub fn decode(self, g: &Builder, cache: Value, dtype: DType) -> Result<Value> {
        let Self::Integers { scale, is_packed } = self else { return Ok(cache) };
        let mut steps = g.cast(cache, DType::F32)?;
        if is_packed {
            let high = g.floor(g.mul(steps, 1.0 / 16.0)?)?;
            let pairs = g.stack(&[g.sub(steps, g.mul(high, 16)?)?, high], 4)?;
            steps = g.sub(g.flatten(pairs, &[1, 2, 3])?, NIBBLE_OFFSET)?;
        }
        g.cast(g.mul(steps, Self::scale_for(g, scale, steps)?)?, dtype)
    }
}
