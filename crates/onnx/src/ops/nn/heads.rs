//! Scaled dot-product attention, which every attention operator shares.
//!
//! Queries, keys and values are `[batch, heads, length, width]` here, and masks broadcast to the scores,
//! `[batch, query heads, queries, keys]`.

use webnnc_ir::{Builder, DType, Dim, Operand, Result, Value, dims, ensure, error, op};

/// The sizes of an operand that must have this rank.
pub(crate) fn sizes<const RANK: usize>(g: &Builder, x: Value, what: &str) -> Result<[Dim; RANK]> {
    g.shape(x).try_into().map_err(|_| error!("`{what}` is {}, but must have rank {RANK}", g.ty(x)))
}

/// `total / parts`, which must be whole.
pub(crate) fn share(g: &Builder, total: Dim, parts: impl Into<Dim>, what: &str) -> Result<Dim> {
    let parts = parts.into();
    let failure = || format!("{what}, {total}, cannot be divided by {parts}");
    g.require(parts.at_least(1), failure)?;
    g.require(total.modulo(parts).equals(0), failure)?;
    Ok(total.div_floor(parts))
}

/// From `[batch, length, heads · width]`.
pub(crate) fn split_heads(g: &Builder, x: Value, heads: usize, what: &str) -> Result<Value> {
    let [.., hidden] = sizes::<3>(g, x, what)?;
    let width = share(g, hidden, heads, &format!("the last size of `{what}`"))?;
    g.move_axis(g.unflatten(x, 2, &dims![heads, width])?, 2, 1)
}

/// To `[batch, length, heads · width]`.
pub(crate) fn merge_heads(g: &Builder, x: Value) -> Result<Value> {
    g.flatten(g.move_axis(x, 1, 2)?, &[1, 2])
}

/// The cached keys and values, which come together or not at all.
pub(crate) fn past(g: &Builder, key: Option<Value>, value: Option<Value>) -> Result<Option<[Value; 2]>> {
    ensure!(key.is_some() == value.is_some(), "`past_key` and `past_value` must be given together");
    let Some((key, value)) = key.zip(value) else { return Ok(None) };
    sizes::<4>(g, key, "past_key")?;
    sizes::<4>(g, value, "past_value")?;
    Ok(Some([key, value]))
}

/// The keys and values with their cache before them, and the length of that cache.
pub(crate) fn extend(g: &Builder, past: Option<[Value; 2]>, new: [Value; 2]) -> Result<([Value; 2], Dim)> {
    let Some(past) = past else { return Ok((new, Dim::ZERO)) };
    Ok(([g.concat(&[past[0], new[0]], 2)?, g.concat(&[past[1], new[1]], 2)?], g.shape(past[0])[2]))
}

/// One int32 for each sequence of the batch, laid out to broadcast against the scores.
pub(crate) fn per_sequence(g: &Builder, numbers: Value, batch: Dim, what: &str) -> Result<Value> {
    let failure = || format!("`{what}` is {}, but must have {batch} elements", g.ty(numbers));
    g.unify(g.ty(numbers).volume(), batch, failure)?;
    g.reshape(g.cast(numbers, DType::I32)?, &dims![batch, 1, 1, 1])
}

/// The positions of the queries, as a column, when the first is at `offset`.
pub(crate) fn query_positions(g: &Builder, count: Dim, offset: impl Into<Operand>) -> Result<Value> {
    g.add(g.along_axis(g.iota(DType::I32, count)?, 2, 4)?, offset)
}

/// The positions of the keys, as a row.
pub(crate) fn key_positions(g: &Builder, count: Dim) -> Result<Value> {
    g.along_axis(g.iota(DType::I32, count)?, 3, 4)
}

/// What is added to the scores, collected one rule at a time.
pub(crate) struct Mask<'a> {
    g: &'a Builder<'a>,
    dtype: DType,
    pub bias: Option<Value>,
}

impl<'a> Mask<'a> {
    pub fn new(g: &'a Builder<'a>, dtype: DType) -> Self {
        Self { g, dtype, bias: None }
    }

    pub fn add(&mut self, bias: Value) -> Result<()> {
        self.bias = Some(self.g.affine(self.g.cast(bias, self.dtype)?, None, self.bias)?);
        Ok(())
    }

    /// Adds `penalty` wherever a query may not see a key.
    pub fn penalise(&mut self, is_visible: Value, penalty: f64) -> Result<()> {
        self.add(self.g.select(is_visible, self.g.scalar(self.dtype, 0)?, penalty)?)
    }

    /// Like [`Mask::penalise`], in place of what the earlier rules gave there.
    pub fn overwrite(&mut self, is_visible: Value, penalty: f64) -> Result<()> {
        let earlier = self.bias.map_or_else(|| self.g.scalar(self.dtype, 0), Ok)?;
        self.bias = Some(self.g.select(is_visible, earlier, penalty)?);
        Ok(())
    }

    pub fn keep(&mut self, is_visible: Value) -> Result<()> {
        self.penalise(is_visible, f64::NEG_INFINITY)
    }

    /// Lets each query see at most so many keys before and after its own position.
    pub fn keep_window(&mut self, queries: Value, keys: Value, reach: [Option<i64>; 2]) -> Result<()> {
        let g = self.g;
        let [before, after] = reach.map(|reach| reach.map(|reach| reach.min(i32::MAX.into())));
        let ahead = g.sub(keys, queries)?;
        before.map_or(Ok(()), |before| self.keep(g.greater_or_equal(ahead, -before)?))?;
        after.map_or(Ok(()), |after| self.keep(g.lesser_or_equal(ahead, after)?))
    }
}

#[derive(Default)]
pub(crate) struct Attention {
    /// By default, one over the root of the keys' width.
    pub scale: Option<f64>,
    /// If positive, the bound that the scores approach.
    pub softcap: f64,
    pub bias: Option<Value>,
    /// Set if the bias can hide every key from a query, by being at most this. Such a query gives zeros, where a
    /// softmax gives NaN, which the next layer would spread from the padding to every token.
    pub hidden_at: Option<f64>,
    /// For each head or for all, the score of an extra key that has no value.
    pub sink: Option<Value>,
    pub softmax_dtype: Option<DType>,
    /// Whether one of the steps is an output too.
    pub shows_steps: bool,
}

/// The result, and the steps on the way that operators offer as outputs.
pub(crate) struct Attended {
    pub scores: Value,
    pub capped: Value,
    pub biased: Value,
    pub weights: Value,
    pub output: Value,
}

impl Attention {
    pub fn apply(&self, g: &Builder, query: Value, [key, value]: [Value; 2]) -> Result<Attended> {
        let [batch, heads, _, width] = sizes(g, query, "query")?;
        let [_, key_heads, keys, _] = sizes(g, key, "key")?;
        let [.., value_width] = sizes::<4>(g, value, "value")?;
        g.require_shape("`key`", g.shape(key), &[batch, key_heads, keys, width])?;
        g.require_shape("`value`", g.shape(value), &[batch, key_heads, keys, value_width])?;
        share(g, heads, key_heads, "the number of query heads")?;

        let scaled = match self.scale {
            Some(scale) => g.mul(query, scale)?,
            None => g.mul(query, inverse_root(g, width, g.dtype(query))?)?,
        };
        let scores = g.grouped_matmul(scaled, g.transpose_matrices(key)?)?;
        let capped = match self.softcap {
            cap if cap > 0.0 => g.mul(g.tanh(g.div(scores, cap)?)?, cap)?,
            _ => scores,
        };
        let bias = self.bias.map(|bias| g.fitted_to(bias, g.shape(scores))).transpose();
        let bias = bias.map_err(|error| error.about("the mask"))?;
        let biased = g.affine(capped, None, bias)?;
        let weights = g.cast(self.softmax(g, biased)?, g.dtype(query))?;
        let value = g.cast(value, g.dtype(query))?;
        let output = if self.is_plain(g.dtype(query)) {
            let mask = bias.map(|bias| g.with_rank(bias, 4)).transpose()?;
            g.push(op::Attention { mask, ..op::Attention::new(scaled, key, value) })?
        } else {
            g.grouped_matmul(weights, value)?
        };
        let weights = self.without_blind_queries(g, weights)?;
        let output = self.without_blind_queries(g, output)?;
        Ok(Attended { scores, capped, biased, weights, output })
    }

    fn without_blind_queries(&self, g: &Builder, x: Value) -> Result<Value> {
        let Some((bias, hidden_at)) = self.bias.zip(self.hidden_at) else { return Ok(x) };
        let bias = g.with_rank(bias, 4)?;
        g.select(g.lesser_or_equal(g.max_over(bias, &[3])?, hidden_at)?, 0, x)
    }

    /// Whether the IR's own operator gives the output. The steps are then dropped, since nothing reads them.
    fn is_plain(&self, dtype: DType) -> bool {
        !self.shows_steps
            && self.softcap <= 0.0
            && self.sink.is_none()
            && self.softmax_dtype.is_none_or(|own| own == dtype)
    }

    fn softmax(&self, g: &Builder, scores: Value) -> Result<Value> {
        let scores = g.cast(scores, self.softmax_dtype.unwrap_or(g.dtype(scores)))?;
        let Some(sink) = self.sink else { return g.softmax(scores, 3) };
        let [batch, heads, queries, keys] = sizes(g, scores, "scores")?;
        let sink = g.along_axis(g.cast(sink, g.dtype(scores))?, 1, 4)?;
        let column = g.expand(sink, &dims![batch, heads, queries, 1])?;
        g.narrow(g.softmax(g.concat(&[scores, column], 3)?, 3)?, 3, 0, keys)
    }
}

pub(crate) fn inverse_root(g: &Builder, size: Dim, dtype: DType) -> Result<Value> {
    let root = g.sqrt(g.scalar(DType::F32, size)?)?;
    g.cast(g.reciprocal(root)?, dtype)
}
