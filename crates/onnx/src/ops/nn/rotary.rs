//! Rotary position embeddings.

use webnnc_ir::{Builder, DType, Dim, Result, Value, bail, dims, ensure};

use super::heads::{share, sizes};
use crate::node::Node;
use crate::ops::shape::gather::check_indices;
use crate::ops::{Operator, microsoft, op};

pub(super) const OPERATORS: &[Operator] = &[
    op("RotaryEmbedding", 23, 3..=4).lower(standard),
    microsoft("MRotaryEmbedding", 4..=4).lower(multimodal),
    microsoft("RotaryEmbedding", 4..=4).lower(contributed),
];

/// The angles by which pairs of features turn, as `[batch, length, pairs]`.
pub(crate) struct Rotation {
    cos: Value,
    sin: Value,
    /// Whether a pair is two neighbours, or one feature from each half.
    is_interleaved: bool,
}

impl Rotation {
    /// Looks up `[batch, length]` positions in the tables of cosines and sines.
    pub fn at(g: &Builder, [cos, sin]: [Value; 2], positions: Value, is_interleaved: bool) -> Result<Self> {
        sizes::<2>(g, positions, "position_ids")?;
        let look_up = |table, what| {
            let positions = check_indices(g, positions, &sizes::<2>(g, table, what)?[..1])?;
            g.gather(table, positions, 0)
        };
        Ok(Self { cos: look_up(cos, "cos_cache")?, sin: look_up(sin, "sin_cache")?, is_interleaved })
    }

    /// The angles of the first tokens.
    pub fn first(&self, g: &Builder, tokens: Dim) -> Result<Self> {
        Ok(Self { cos: g.narrow(self.cos, 1, 0, tokens)?, sin: g.narrow(self.sin, 1, 0, tokens)?, ..*self })
    }

    fn pairs(&self, g: &Builder) -> Result<Dim> {
        g.require_shape("`sin_cache`", g.shape(self.sin), g.shape(self.cos))?;
        Ok(sizes::<3>(g, self.cos, "cos_cache")?[2])
    }

    /// Turns the leading features of each head of a rank-4 tensor, and leaves the others as they are.
    pub fn apply(&self, g: &Builder, x: Value, head_axis: usize) -> Result<Value> {
        let (pairs, width) = (self.pairs(g)?, g.shape(x)[3]);
        g.require(width.at_least(pairs * 2), || format!("a head of size {width} has no {pairs} pairs"))?;
        let (a, b) = match self.is_interleaved {
            true => (g.stride(x, 3, 0, pairs, 2)?, g.stride(x, 3, 1, pairs, 2)?),
            false => (g.narrow(x, 3, 0, pairs)?, g.narrow(x, 3, pairs, pairs)?),
        };
        let for_all_heads =
            |table| g.fitted_to(g.unsqueeze(g.cast(table, g.dtype(x))?, &[head_axis])?, g.shape(a));
        let (cos, sin) = (for_all_heads(self.cos)?, for_all_heads(self.sin)?);
        let mut parts = vec![g.sub(g.mul(a, cos)?, g.mul(b, sin)?)?, g.add(g.mul(a, sin)?, g.mul(b, cos)?)?];
        if self.is_interleaved {
            parts = vec![g.flatten(g.stack(&parts, 4)?, &[1, 2, 3])?];
        }
        if g.decide(width.at_least(pairs * 2 + 1), "the size of a head")? {
            parts.push(g.narrow(x, 3, pairs * 2, width - pairs * 2)?);
        }
        g.concat(&parts, 3)
    }

    /// Turns the node's first input, whose heads may be packed into its last axis.
    fn apply_to_input(&self, g: &Builder, n: &Node) -> Result<Value> {
        let (x, turned) = (n.input(0)?, self.pairs(g)? * 2);
        let (heads, declared): (usize, usize) =
            (n.attr_or("num_heads", 0)?, n.attr_or("rotary_embedding_dim", 0)?);
        let (in_heads, head_axis) = match *g.shape(x) {
            [_, _, _, _] => (x, 1),
            [_, _, hidden] => {
                let part = |parts| share(g, hidden, parts, "the input's last size");
                let width = if heads == 0 { turned } else { part(heads.into())? };
                (g.unflatten(x, 2, &dims![part(width)?, width])?, 2)
            }
            _ => bail!("the input is {}, but must have rank 3 or 4", g.ty(x)),
        };
        let expected = if declared == 0 { g.shape(in_heads)[3] } else { declared.into() };
        g.unify(turned, expected, || format!("`cos_cache` turns {turned} features, not {expected}"))?;
        g.reshape(self.apply(g, in_heads, head_axis)?, g.shape(x))
    }
}

fn standard(g: &Builder, n: &Node) -> Result<Value> {
    let (cos, sin, is_interleaved) = (n.input(1)?, n.input(2)?, n.attr_or("interleaved", false)?);
    let rotation = match n.optional(3)? {
        Some(positions) => Rotation::at(g, [cos, sin], positions, is_interleaved)?,
        None => Rotation { cos, sin, is_interleaved },
    };
    rotation.apply_to_input(g, n)
}

fn contributed(g: &Builder, n: &Node) -> Result<Value> {
    let [x, mut positions, cos, sin] = n.inputs()?;
    // Neither changes what ONNX Runtime computes.
    n.attr::<f64>("scale")?;
    n.attr::<bool>("is_packed_batching")?;
    ensure!(g.rank(x) >= 3, "the input is {}, but must have rank 3 or 4", g.ty(x));
    // One number is the position of the first token.
    if g.rank(positions) < 2 {
        let steps = g.iota(DType::I64, g.shape(x)[g.rank(x) - 2])?;
        positions = g.unsqueeze(g.add(steps, g.reshape(positions, &[])?)?, &[0])?;
    }
    Rotation::at(g, [cos, sin], positions, n.attr_or("interleaved", false)?)?.apply_to_input(g, n)
}

/// A token has a position in time, height and width, and each pair of features turns by one of the three.
fn multimodal(g: &Builder, n: &Node) -> Result<Value> {
    let [_, positions, cos, sin] = n.inputs()?;
    let (scale, is_interleaved) = (n.attr_or("scale", 1.0)?, n.attr_or("interleaved", false)?);
    n.attr::<bool>("is_packed_batching")?;
    let &[time, height, width] = &n.required::<Vec<usize>>("mrope_section")?[..] else {
        bail!("`mrope_section` must have three sizes");
    };
    let streams = sizes::<3>(g, positions, "position_ids")?[0];
    g.require(streams.equals(3), || format!("`position_ids` has {streams} streams, but must have 3"))?;
    let stream = |index: usize| Rotation::at(g, [cos, sin], g.pick(positions, 0, index)?, is_interleaved);
    let (mut rotation, count) = (stream(0)?, time + height + width);
    g.unify(rotation.pairs(g)?, count.into(), || "`mrope_section` must add up to the cache's width".into())?;

    let (pair, layout) = (g.iota(DType::I32, count)?, n.attr_or("mrope_layout", 0_usize)?);
    for (index, start, size) in [(1, time, height), (2, time + height, width)] {
        let is_own = match layout {
            0 => g.greater_or_equal(pair, start)?,
            1 => {
                g.and(g.equal(g.sub(pair, g.mul(g.div(pair, 3)?, 3)?)?, index)?, g.lesser(pair, size * 3)?)?
            }
            _ => bail!("`mrope_layout` is {layout}, but must be 0 or 1"),
        };
        let own = stream(index)?;
        rotation.cos = g.select(is_own, own.cos, rotation.cos)?;
        rotation.sin = g.select(is_own, own.sin, rotation.sin)?;
    }
    if scale != 1.0 {
        (rotation.cos, rotation.sin) = (g.mul(rotation.cos, scale)?, g.mul(rotation.sin, scale)?);
    }
    rotation.apply_to_input(g, n)
}
