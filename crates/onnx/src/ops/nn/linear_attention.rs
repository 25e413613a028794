//! Layers that carry a state of fixed size from token to token.
//!
//! Linear attention is a recurrence, but within a chunk of tokens it has a closed form of matrix products.
//! Only the state between chunks takes steps. Tensors are `[batch · groups, group, chunk, token, width]`,
//! where an operand that a group of heads shares has size 1 for `group`.

use webnnc_ir::op::{Conv2d, CumulativeSum, ReduceKind};
use webnnc_ir::{Builder, DType, Dim, Result, Type, Value, dims, ensure, error, unsupported};

use super::heads::{inverse_root, merge_heads, share, sizes, split_heads};
use crate::node::Node;
use crate::ops::iterate::iterate;
use crate::ops::{Operator, microsoft, op};

pub(super) const OPERATORS: &[Operator] = &[
    op("CausalConvWithState", 27, 2..=4).lower_many(2, |g, n| causal_conv(g, n, n.input(0)?, n.optional(3)?)),
    op("LinearAttention", 27, 3..=6).lower_many(3, |g, n| linear_attention(g, n, head_counts(n)?)),
    microsoft("CausalConvWithState", 2..=4).lower_many(2, contributed_conv),
    microsoft("LinearAttention", 3..=6).lower_many(2, contributed_attention),
];

/// The most tokens in a chunk, whose cost grows with the square of this.
const CHUNK: usize = 64;
const MAX_CHUNKS: usize = 1024;
/// The number of chunks in a static graph, when the length is open.
const OPEN_CHUNKS: usize = 16;
/// A logarithm that is as good as minus infinity, and safe to pass to `exp`.
const FORGOTTEN: f64 = -1e4;

/// Refuses the options, each listed with its default, that serve ONNX Runtime's servers.
pub(crate) fn refuse_options(n: &Node, defaults: &[(&str, i64)]) -> Result<()> {
    for &(name, default) in defaults {
        if n.attr_or(name, default)? != default {
            return Err(unsupported!("webnnc takes only {default} for `{name}`")
                .with_help("use the model's variant for the CPU or the web"));
        }
    }
    Ok(())
}

fn contributed_conv(g: &Builder, n: &Node) -> Result<Vec<Value>> {
    refuse_options(n, &[("ndim", 1), ("input_channels", 0), ("input_channel_offset", 0)])?;
    refuse_options(n, &[("state_window", 0), ("state_length", 0), ("state_channels_last", -1)])?;
    refuse_options(n, &[("state_update_capacity", 0)])?;
    let (x, past) = (n.input(0)?, n.optional(3)?);
    if !n.attr_or("channels_last", false)? {
        return causal_conv(g, n, x, past);
    }
    // The channels may span several axes.
    let channels_first = |x| {
        ensure!(g.rank(x) >= 3, "an operand is {}, but must have at least rank 3", g.ty(x));
        g.transpose_matrices(g.flatten(x, &[1, 2])?)
    };
    let results = causal_conv(g, n, channels_first(x)?, past.map(channels_first).transpose()?)?;
    results.into_iter().map(|y| g.unflatten(g.transpose_matrices(y)?, 2, &g.shape(x)[2..])).collect()
}

fn causal_conv(g: &Builder, n: &Node, x: Value, past: Option<Value>) -> Result<Vec<Value>> {
    let (filter, bias) = (n.input(1)?, n.optional(2)?);
    let ([batch, channels, length], [_, _, taps]) = (sizes(g, x, "input")?, sizes(g, filter, "weight")?);
    let dilation: usize = n.attr_since(29, "dilation", 1)?;
    ensure!(dilation > 0, "`dilation` must be positive");
    let has_silu = n.choice("activation", &[("none", false), ("silu", true), ("swish", true)])?;
    let history = (taps - 1) * dilation;
    let padded = match past {
        Some(past) => {
            g.require_shape("`past_state`", g.shape(past), &[batch, channels, history])?;
            g.concat(&[past, x], 2)?
        }
        None => g.pad_axis(x, 2, [history, Dim::ZERO], 0)?,
    };
    let present = g.narrow(padded, 2, length, history)?;
    if length == 0 {
        return Ok(vec![x, present]);
    }
    let groups = g.known_size(g.shape(filter)[0], "the number of channels")?;
    let plain = Conv2d::new(g.unsqueeze(padded, &[2])?, g.unsqueeze(filter, &[2])?);
    let y = g.squeeze(g.push(Conv2d { dilations: [1, dilation], groups, bias, ..plain })?, &[2])?;
    Ok(vec![if has_silu { g.mul(y, g.sigmoid(y)?)? } else { y }, present])
}

/// Here the keys' width tells their number of heads, and the state may have more heads than the queries.
fn contributed_attention(g: &Builder, n: &Node) -> Result<Vec<Value>> {
    refuse_options(n, &[("state_window", 0)])?;
    let (queries, states): (usize, usize) = (n.required("q_num_heads")?, n.required("kv_num_heads")?);
    let width = share(g, sizes::<3>(g, n.input(0)?, "query")?[2], queries, "the last size of `query`")?;
    let keys = share(g, sizes::<3>(g, n.input(1)?, "key")?[2], width, "the last size of `key`")?;
    let keys = g.known_size(keys, "the number of key heads")?;
    ensure!(
        states > 0 && states.is_multiple_of(keys) && queries.max(states).is_multiple_of(queries.min(states)),
        "{queries} query heads and {keys} key heads cannot share {states} states evenly"
    );
    let groups = if queries == keys { keys } else { states };
    linear_attention(g, n, Heads { queries, keys, states, groups })
}

fn linear_attention(g: &Builder, n: &Node, heads: Heads) -> Result<Vec<Value>> {
    let [query, key, value] = n.inputs()?;
    let (decay, beta) = gates(n)?;
    n.attr::<i64>("chunk_size")?;
    let past = n.optional(3)?;
    let scale = n.attr_or("scale", 0.0)?;
    let shows_states = n.opset >= 29 && n.has_output(2);
    Layer { query, key, value, past, decay, beta, heads, scale, shows_states }.apply(g)
}

/// Its operands are `[batch, length, heads · width]`.
pub(crate) struct Layer {
    pub query: Value,
    pub key: Value,
    pub value: Value,
    pub past: Option<Value>,
    pub decay: Option<Value>,
    pub beta: Option<Value>,
    pub heads: Heads,
    /// 0 stands for one over the root of the keys' width.
    pub scale: f64,
    pub shows_states: bool,
}

impl Layer {
    /// The output, the last state, and perhaps the state after each token.
    pub fn apply(self, g: &Builder) -> Result<Vec<Value>> {
        let Self { query, key, value, past, decay, beta, heads, scale, shows_states } = self;
        let Heads { queries: query_heads, keys: key_heads, states: state_heads, groups } = heads;
        let [batch, length, _] = sizes(g, query, "query")?;
        let (count, tokens) = chunks(g, length, shows_states)?;

        // Padding neither decays nor writes to the state.
        let chunked = |x, heads: usize, what: &str| {
            let x = split_heads(g, g.cast(x, DType::F32)?, heads, what)?;
            let width = g.shape(x)[3];
            g.require_shape(&format!("`{what}`"), g.shape(x), &dims![batch, heads, length, width])?;
            let padded = g.pad_axis(x, 2, [Dim::ZERO, tokens * count - length], 0)?;
            let copies = (groups / heads).max(1);
            let repeated = g.expand(
                g.unsqueeze(padded, &[2])?,
                &[&g.shape(padded)[..2], &[copies.into()], &g.shape(padded)[2..]].concat(),
            )?;
            g.reshape(repeated, &dims![batch * groups, heads * copies / groups, count, tokens, width])
        };
        let rate = |beta| chunked(g.expand(beta, &dims![batch, length, state_heads])?, state_heads, "beta");
        let (keys, queries) = (chunked(key, key_heads, "key")?, chunked(query, query_heads, "query")?);
        let recurrence = Recurrence {
            g,
            queries: match scale {
                0.0 => g.mul(queries, inverse_root(g, g.shape(keys)[4], DType::F32)?)?,
                scale => g.mul(queries, scale)?,
            },
            keys,
            values: chunked(value, state_heads, "value")?,
            decay: decay.map(|decay| g.max(chunked(decay, state_heads, "decay")?, FORGOTTEN)).transpose()?,
            beta: beta.map(rate).transpose()?,
        };

        let matrix = [g.shape(keys)[4], g.shape(recurrence.values)[4]];
        let state_shape = dims![batch, state_heads, matrix[0], matrix[1]];
        let initial = past.map_or_else(|| g.full(&Type::new(g.dtype(query), &state_shape), 0), Ok)?;
        g.require_shape("`past_state`", g.shape(initial), &state_shape)?;
        let grouped = dims![batch * groups, state_heads / groups, 1, matrix[0], matrix[1]];
        let stepped =
            recurrence.run(count, g.reshape(g.cast(initial, DType::F32)?, &grouped)?, shows_states)?;

        let heads = query_heads.max(state_heads);
        let by_head = g.move_axis(g.squeeze(stepped[1], &[3])?, 0, 2)?;
        let output = g.reshape(by_head, &dims![batch, heads, tokens * count, matrix[1]])?;
        let output = g.cast(merge_heads(g, g.narrow(output, 2, 0, length)?)?, g.dtype(query))?;
        let mut results = vec![output, g.cast(g.reshape(stepped[0], &state_shape)?, g.dtype(initial))?];
        if shows_states {
            let each = g.move_axis(g.reshape(stepped[2], &[&[count], &state_shape[..]].concat())?, 0, 1)?;
            results.push(g.cast(g.narrow(each, 1, 0, length)?, g.dtype(initial))?);
        }
        Ok(results)
    }
}

/// The inputs `decay` and `beta`, which the update rule must agree with.
pub(crate) fn gates(n: &Node) -> Result<(Option<Value>, Option<Value>)> {
    let rules = [
        ("gated_delta", (true, true)),
        ("linear", (false, false)),
        ("gated", (true, false)),
        ("delta", (false, true)),
    ];
    let (decay, beta) = (n.optional(4)?, n.optional(5)?);
    ensure!(
        n.choice("update_rule", &rules)? == (decay.is_some(), beta.is_some()),
        "the gated rules, and no others, take `decay`, and likewise the delta rules `beta`"
    );
    Ok((decay, beta))
}

/// How many heads each operand has. One with fewer than there are groups is repeated.
pub(crate) struct Heads {
    pub queries: usize,
    pub keys: usize,
    pub states: usize,
    pub groups: usize,
}

fn head_counts(n: &Node) -> Result<Heads> {
    let (queries, keys): (usize, usize) = (n.required("q_num_heads")?, n.required("kv_num_heads")?);
    let values: usize = n.attr_since(29, "v_num_heads", 0)?;
    ensure!(
        queries > 0 && queries.is_multiple_of(keys) && values.is_multiple_of(keys),
        "`q_num_heads` and `v_num_heads` must be multiples of `kv_num_heads`"
    );
    ensure!(values == 0 || queries == keys, "with `v_num_heads`, the other two head counts must be equal");
    Ok(Heads { queries, keys, states: values.max(keys), groups: keys })
}

/// The number of chunks and the length of each. To show the state after every token, each is a chunk.
fn chunks(g: &Builder, length: Dim, shows_states: bool) -> Result<(Dim, Dim)> {
    let longest = if shows_states { 1 } else { CHUNK };
    if g.may_be_dynamic() {
        return Ok((length.div_ceil(longest).max(1), length.clamp(1, longest)));
    }
    let count = if length.as_int().is_none() && !shows_states {
        g.require(Dim::from(OPEN_CHUNKS * CHUNK).at_least(length), || "the sequence is too long".into())?;
        OPEN_CHUNKS
    } else {
        g.known_size(length, "the length of the sequence")?.div_ceil(longest).max(1)
    };
    if count > MAX_CHUNKS {
        return Err(error!("it has {length} tokens, and the limit is {}", MAX_CHUNKS * longest)
            .with_help("feed the sequence in parts, passing the state on"));
    }
    Ok((count.into(), length.div_ceil(count).max(1)))
}

struct Recurrence<'a> {
    g: &'a Builder<'a>,
    queries: Value,
    keys: Value,
    values: Value,
    /// Logarithms, with one column or one for each of the key's features.
    decay: Option<Value>,
    beta: Option<Value>,
}

impl Recurrence<'_> {
    /// The last state, then the chunks' outputs and perhaps their states, each stacked on a new first axis.
    fn run(&self, count: Dim, initial: Value, shows_states: bool) -> Result<Vec<Value>> {
        let g = self.g;
        let (row, column) = self.token_pairs()?;
        let decayed = |x, exclusive, reversed| {
            let total = |input| g.exp(g.push(CumulativeSum { input, axis: 3, exclusive, reversed })?);
            g.affine(x, self.decay.map(total).transpose()?, None)
        };
        let readers = decayed(self.queries, false, false)?;
        let writers = g.transpose_matrices(decayed(self.keys, true, true)?)?;
        let mixing = g.select(g.greater_or_equal(row, column)?, self.overlap(self.queries)?, 0)?;
        let kept =
            self.decay.map(|decay| g.transpose_matrices(g.exp(g.sum_over(decay, &[3])?)?)).transpose()?;

        // Under the delta rule a token writes its value less what the state and earlier tokens hold.
        let (mut fresh, mut recall) = (self.values, None);
        if let Some(beta) = self.beta {
            let solver = self.invert(g.mul(self.overlap(self.keys)?, beta)?)?;
            fresh = g.matmul(solver, g.mul(self.values, beta)?)?;
            recall = Some(g.matmul(solver, g.mul(decayed(self.keys, false, false)?, beta)?)?);
        }

        iterate(g, count, &[initial], &|body, chunk, carried| {
            let (g, state) = (body.g, carried[0]);
            let own = |all| g.narrow(body.capture(all)?, 2, chunk, 1);
            let written = match recall {
                Some(recall) => g.sub(own(fresh)?, g.matmul(own(recall)?, state)?)?,
                None => own(fresh)?,
            };
            let output = g.add(g.matmul(own(readers)?, state)?, g.matmul(own(mixing)?, written)?)?;
            let next =
                g.affine(state, kept.map(own).transpose()?, Some(g.matmul(own(writers)?, written)?))?;
            Ok([next, output].into_iter().chain(shows_states.then_some(next)).collect())
        })
    }

    /// The coordinates of a matrix with a row and a column for each token of a chunk.
    fn token_pairs(&self) -> Result<(Value, Value)> {
        let square = [self.g.shape(self.keys)[3]; 2];
        Ok((self.g.coordinates(DType::I32, &square, 0)?, self.g.coordinates(DType::I32, &square, 1)?))
    }

    /// The product of each token's `x` with each earlier key, decayed over the tokens between them.
    fn overlap(&self, x: Value) -> Result<Value> {
        let g = self.g;
        let plain = || g.matmul(x, g.transpose_matrices(self.keys)?);
        let Some(decay) = self.decay else { return plain() };
        // Summing each span apart avoids the difference of two large running totals.
        let (row, column) = self.token_pairs()?;
        let spans = |is_later, decay| g.exp(g.push(CumulativeSum::new(g.select(is_later, decay, 0)?, 3))?);
        let is_later = g.greater(row, column)?;
        if g.shape(decay)[4] == 1 {
            return g.mul(plain()?, spans(is_later, decay)?);
        }
        let factors = spans(g.unsqueeze(is_later, &[2])?, g.unsqueeze(decay, &[4])?)?;
        let terms = g.mul(g.mul(factors, g.unsqueeze(self.keys, &[3])?)?, g.unsqueeze(x, &[4])?)?;
        g.reduce(ReduceKind::Sum, terms, &[5], false)
    }

    /// Inverts the identity plus the strict lower triangle of `lower`, doubling the size of the blocks
    /// on the diagonal. A power series would take as few steps, but cancels badly when keys are alike.
    fn invert(&self, lower: Value) -> Result<Value> {
        let g = self.g;
        let (row, column) = self.token_pairs()?;
        let tokens = g.shape(self.keys)[3].as_usize().unwrap_or(CHUNK);
        let mut inverse = g.cast(g.equal(row, column)?, DType::F32)?;
        for size in (0..).map(|level| 1usize << level).take_while(|&size| size < tokens) {
            let blocks = |size: usize| Ok::<_, webnnc_ir::Error>((g.div(row, size)?, g.div(column, size)?));
            let (inner, outer) = (blocks(size)?, blocks(size * 2)?);
            let is_corner = g.and(g.greater(inner.0, inner.1)?, g.equal(outer.0, outer.1)?)?;
            let corners = g.select(is_corner, lower, 0)?;
            inverse = g.sub(inverse, g.matmul(g.matmul(inverse, corners)?, inverse)?)?;
        }
        Ok(inverse)
    }
}
