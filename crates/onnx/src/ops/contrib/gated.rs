//! The gates and the recurrence of hybrid decoders, such as Qwen3.5, as onnxruntime-genai fuses them.

use webnnc_ir::{Builder, DType, Dim, Result, Value, bail, dims, ensure, error, unsupported};

use crate::node::Node;
use crate::ops::nn::heads::{share, sizes};
use crate::ops::nn::linear_attention::{Heads, Layer, gates, refuse_options};
use crate::ops::nn::rms_norm::rms_norm;
use crate::ops::{Operator, microsoft};

pub(super) const OPERATORS: &[Operator] = &[
    microsoft("GatedAdd", 3..=4).lower(gated_add),
    microsoft("GatedDeltaNet", 1..=11).lower_many(3, gated_delta_net),
    microsoft("GatedRMSNorm", 3..=3).lower(gated_rms_norm),
    microsoft("LinearAttentionGate", 3..=4).lower_many(2, linear_attention_gate),
];

/// Keeps a vector of zeros from being divided by 0.
const NORM_EPSILON: f64 = 1e-12;

fn wide(g: &Builder, x: Value) -> Result<Value> {
    g.cast(x, DType::F32)
}

fn gated_add(g: &Builder, n: &Node) -> Result<Value> {
    let [x, y, mut gate] = n.inputs()?;
    if let Some(weight) = n.optional(3)? {
        gate = g.sigmoid(g.matmul(gate, weight)?)?;
    }
    g.require_shape("`Y`", g.shape(y), g.shape(x))?;
    g.add(x, g.mul(y, g.fitted_to(gate, g.shape(x))?)?)
}

fn gated_rms_norm(g: &Builder, n: &Node) -> Result<Value> {
    let [x, scale, gate] = n.inputs()?;
    let [width] = sizes(g, scale, "scale")?;
    let Some(last) = g.rank(x).checked_sub(1) else { bail!("`X` must not be a scalar") };
    g.require_shape("`gate`", g.shape(gate), g.shape(x))?;
    let heads = share(g, g.shape(x)[last], width, "the last size of `X`")?;
    let by_head = g.unflatten(wide(g, x)?, last, &[heads, width])?;
    let normalized = rms_norm(g, by_head, last + 1, wide(g, scale)?, n.attr_or("epsilon", 1e-5)?)?;

    let gate = wide(g, gate)?;
    let is_silu = n.choice("activation", &[("silu", true), ("swish", true), ("sigmoid", false)])?;
    let opening = g.affine(g.sigmoid(gate)?, is_silu.then_some(gate), None)?;
    g.cast(g.mul(g.reshape(normalized, g.shape(x))?, opening)?, g.dtype(x))
}

fn linear_attention_gate(g: &Builder, n: &Node) -> Result<Vec<Value>> {
    let [a, bias, scale] = n.inputs()?;
    let decay = g.mul(g.softplus(g.add(wide(g, a)?, bias)?)?, scale)?;
    let beta = n.optional(3)?.map(|b| g.sigmoid(wide(g, b)?)).transpose()?;
    [decay].into_iter().chain(beta).map(|gate| g.cast(gate, g.dtype(a))).collect()
}

/// `LinearAttention`, with its gates and norms fused in, and its state transposed.
fn gated_delta_net(g: &Builder, n: &Node) -> Result<Vec<Value>> {
    refuse_options(n, &[("state_update_capacity", 0)])?;
    // They serve the capture of updates, and a kernel's tuning.
    n.optional(10)?;
    n.attr::<i64>("chunk_size")?;
    let past = n.optional(6)?;
    let operands = operands(g, n, past)?;
    let (tokens, &[query_heads, _]) = g.shape(operands[0]).split_last_chunk().expect("it has heads");
    let &[state_heads, value_width] = g.shape(operands[2]).last_chunk().expect("it has heads");
    let [batch, length] = sequences(g, n, tokens, past)?;
    let queries = g.known_size(query_heads, "the number of query heads")?;
    let states = g.known_size(state_heads, "the number of value heads")?;
    ensure!(
        queries > 0 && states.is_multiple_of(queries),
        "{queries} query heads cannot share {states} states"
    );

    let in_sequences = |x| {
        let features =
            g.shape(x).get(tokens.len()..).ok_or_else(|| error!("{} has too few axes", g.ty(x)))?;
        g.reshape(x, &[batch, length, webnnc_ir::volume(features)])
    };
    let normalizes = n.attr_or("qk_l2_norm", false)?;
    let direction = |x| {
        let x = wide(g, x)?;
        let norm = || g.sqrt(g.add(g.sum_over(g.mul(x, x)?, &[g.rank(x) - 1])?, NORM_EPSILON)?);
        in_sequences(if normalizes { g.div(x, norm()?)? } else { x })
    };
    let (decay, beta) = gates(n)?;
    let squashes_beta = n.choice("beta_activation", &[("none", false), ("sigmoid", true)])?;
    let rate = |beta| if squashes_beta { g.sigmoid(wide(g, beta)?) } else { Ok(beta) };
    let activation = DecayActivation::read(n)?;
    let layer = Layer {
        query: direction(operands[0])?,
        key: direction(operands[1])?,
        value: in_sequences(operands[2])?,
        past: past.map(|past| g.transpose_matrices(past)).transpose()?,
        decay: decay.map(|decay| activation.apply(g, in_sequences(decay)?, state_heads)).transpose()?,
        beta: beta.map(|beta| in_sequences(rate(beta)?)).transpose()?,
        heads: Heads { queries, keys: queries, states, groups: queries },
        scale: n.attr_or("scale", 0.0)?,
        shows_states: false,
    };
    let results = layer.apply(g)?;
    let output = g.reshape(results[0], &[tokens, &[state_heads, value_width]].concat())?;
    Ok(vec![g.cast(output, g.dtype(operands[0]))?, g.transpose_matrices(results[1])?])
}

/// The queries, keys and values, each ending in its heads and their width. They may come packed into the first input.
fn operands(g: &Builder, n: &Node, past: Option<Value>) -> Result<[Value; 3]> {
    let packed = n.input(0)?;
    let operands = match (n.optional(1)?, n.optional(2)?, past) {
        (Some(key), Some(value), _) => [packed, key, value],
        (None, None, Some(past)) if g.rank(packed) > 0 => {
            let [_, heads, value_width, width] = sizes(g, past, "initial_state")?;
            let last = g.rank(packed) - 1;
            let key_heads =
                share(g, g.shape(packed)[last] - heads * value_width, width * 2, "the queries and keys")?;
            let parts =
                g.split(packed, last, &[key_heads * width, key_heads * width, heads * value_width])?;
            let keyed = |part| g.unflatten(part, last, &[key_heads, width]);
            [keyed(parts[0])?, keyed(parts[1])?, g.unflatten(parts[2], last, &[heads, value_width])?]
        }
        _ => bail!("it needs `key` and `value`, or else `initial_state` to unpack them by"),
    };
    let rank = g.rank(operands[0]);
    ensure!(
        matches!(rank, 3 | 4) && operands.iter().all(|&x| g.rank(x) == rank),
        "its operands must all have rank 3 or 4"
    );
    Ok(operands)
}

/// How many sequences the tokens are, and the length of each.
fn sequences(g: &Builder, n: &Node, tokens: &[Dim], past: Option<Value>) -> Result<[Dim; 2]> {
    match (tokens, n.optional(3)?, past) {
        (&[batch, length], None, _) => Ok([batch, length]),
        (&[total], Some(starts), _) if g.truth(g.ty(starts).volume().equals(2)) == Some(false) => {
            Err(unsupported!("it packs {total} tokens into sequences of different lengths")
                .with_help("export the model without paged attention"))
        }
        (&[total], Some(starts), _) => {
            g.require_shape("`cu_seqlens`", g.shape(starts), &dims![2]).map(|()| [Dim::ONE, total])
        }
        (&[total], None, Some(past)) => {
            let [batch, ..] = sizes::<4>(g, past, "initial_state")?;
            Ok([batch, share(g, total, batch, "the number of tokens")?])
        }
        _ => bail!("packed tokens, and no others, need `cu_seqlens` or `initial_state`"),
    }
}

#[derive(Clone, Copy)]
enum Curve {
    None,
    Softplus,
    Sigmoid,
}

/// From a raw projection to the logarithm of a decay.
struct DecayActivation {
    curve: Curve,
    log_rate: Option<Value>,
    bias: Option<Value>,
    lower_bound: f64,
}

impl DecayActivation {
    fn read(n: &Node) -> Result<Self> {
        let curves = [
            ("none", Curve::None),
            ("softplus", Curve::Softplus),
            ("qwen", Curve::Softplus),
            ("sigmoid", Curve::Sigmoid),
            ("kda", Curve::Sigmoid),
        ];
        Ok(Self {
            curve: n.choice("gate_activation", &curves)?,
            log_rate: n.optional(7)?,
            bias: n.optional(8)?,
            lower_bound: n.attr_or("gate_lower_bound", -5.0)?,
        })
    }

    fn apply(&self, g: &Builder, raw: Value, heads: Dim) -> Result<Value> {
        let width = share(g, g.shape(raw)[2], heads, "the size of `decay`")?;
        let by_head =
            |vector| g.reshape(vector, &[heads, share(g, g.ty(vector).volume(), heads, "a gate's size")?]);
        let shifted = g.unflatten(wide(g, raw)?, 2, &[heads, width])?;
        let shifted = g.affine(shifted, None, self.bias.map(by_head).transpose()?)?;
        let rate = self.log_rate.map(|log_rate| g.exp(by_head(log_rate)?)).transpose()?;
        let decay = match self.curve {
            Curve::None => return Ok(raw),
            Curve::Softplus => g.neg(g.affine(g.softplus(shifted)?, rate, None)?)?,
            Curve::Sigmoid => g.mul(g.sigmoid(g.affine(shifted, rate, None)?)?, self.lower_bound)?,
        };
        g.reshape(decay, g.shape(raw))
    }
}
