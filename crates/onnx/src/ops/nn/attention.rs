//! ONNX's own attention.

use webnnc_ir::{Builder, DType, Dim, Result, Value, bail, ensure};

use super::heads::{self, Attention, Mask, key_positions, query_positions, sizes, split_heads};
use crate::node::Node;
use crate::ops::{Operator, op};

pub(super) const OPERATORS: &[Operator] = &[op("Attention", 23, 3..=7).lower_many(4, attention)];

fn attention(g: &Builder, n: &Node) -> Result<Vec<Value>> {
    let is_packed = g.rank(n.input(0)?) == 3;
    let operand = |index, what, attribute| {
        let (x, declared) = (n.input(index)?, n.attr::<usize>(attribute)?);
        if is_packed {
            return split_heads(g, x, n.required(attribute)?, what);
        }
        let [_, heads, ..] = sizes::<4>(g, x, what)?;
        let failure = || format!("`{what}` has {heads} heads, which is not `{attribute}`");
        declared.map_or(Ok(()), |declared| g.require(heads.equals(declared), failure)).map(|()| x)
    };
    let query = operand(0, "Q", "q_num_heads")?;
    let new = [operand(1, "K", "kv_num_heads")?, operand(2, "V", "kv_num_heads")?];
    let (present, cached) = heads::extend(g, heads::past(g, n.optional(4)?, n.optional(5)?)?, new)?;

    let (bias, may_hide_all) = bias(g, n, query, g.shape(present[0])[2], cached)?;
    let attention = Attention {
        scale: n.attr("scale")?,
        softcap: n.attr_or("softcap", 0.0)?,
        softmax_dtype: n.dtype_attr("softmax_precision")?,
        bias,
        hidden_at: may_hide_all.then_some(f64::NEG_INFINITY),
        sink: None,
        shows_steps: n.has_output(3),
    };
    let attended = attention.apply(g, query, present)?;
    let step = match n.attr_or("qk_matmul_output_mode", 0i64)? {
        0 => attended.scores,
        1 => attended.capped,
        2 => attended.biased,
        3 => attended.weights,
        mode => bail!("`qk_matmul_output_mode` is {mode}, but must be from 0 to 3"),
    };
    let output = attended.output;
    Ok(vec![if is_packed { heads::merge_heads(g, output)? } else { output }, present[0], present[1], step])
}

/// The sum of all the node's masks, and whether they could hide every key from a query.
fn bias(g: &Builder, n: &Node, query: Value, keys: Dim, cached: Dim) -> Result<(Option<Value>, bool)> {
    let [batch, _, queries, _] = sizes(g, query, "Q")?;
    let mut mask = Mask::new(g, g.dtype(query));
    if let Some(given) = n.optional(3)? {
        if g.dtype(given) == DType::Bool {
            mask.keep(given)?
        } else {
            mask.add(given)?
        }
        mask.bias = mask.bias.map(|bias| hide_the_rest(g, bias, keys)).transpose()?;
    }

    let mut offset = g.scalar(DType::I32, cached)?;
    if let Some(lengths) = if n.opset >= 24 { n.optional(6)? } else { None } {
        ensure!(n.optional(4)?.is_none(), "`nonpad_kv_seqlen` cannot be used with `past_key`");
        let lengths = heads::per_sequence(g, lengths, batch, "nonpad_kv_seqlen")?;
        mask.keep(g.lesser(key_positions(g, keys)?, lengths)?)?;
        offset = g.sub(lengths, queries)?;
    }

    let reach = |name| match n.attr_since(25, name, -1i64)? {
        -1 => Ok(None),
        reach @ 0.. => Ok(Some(reach)),
        reach => Err(webnnc_ir::error!("`{name}` is {reach}, but must be at least -1")),
    };
    let (before, after) = (reach("left_window_size")?, reach("right_window_size")?);
    let after = if n.attr_or("is_causal", false)? { Some(0) } else { after };
    let may_hide_all = mask.bias.is_some() || before.is_some();
    mask.keep_window(query_positions(g, queries, offset)?, key_positions(g, keys)?, [before, after])?;
    Ok((mask.bias, may_hide_all))
}

/// A mask may stop short of the last keys.
fn hide_the_rest(g: &Builder, bias: Value, keys: Dim) -> Result<Value> {
    let Some(&length) = g.shape(bias).last() else { return g.with_rank(bias, 1) };
    g.require(keys.at_least(length), || format!("`attn_mask` covers {length} keys, but there are {keys}"))?;
    g.pad_axis(bias, g.rank(bias) - 1, [Dim::ZERO, keys - length], f64::NEG_INFINITY)
}
