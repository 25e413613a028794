//! The attention of decoders from onnxruntime-genai and Transformers.js.
//!
//! Only a prefix of the cache need be valid: `seqlens_k` says, at run time, where the new tokens go.

use webnnc_ir::{Builder, DType, Dim, Result, Type, Value, bail, dims, ensure, error};

use crate::node::Node;
use crate::ops::nn::heads::{self, Attention, Mask, key_positions, query_positions, sizes, split_heads};
use crate::ops::nn::rms_norm::rms_norm;
use crate::ops::nn::rotary::Rotation;
use crate::ops::{Operator, microsoft};

pub(super) const OPERATORS: &[Operator] =
    &[microsoft("GroupQueryAttention", 7..=17).lower_many(4, group_query_attention)];

fn group_query_attention(g: &Builder, n: &Node) -> Result<Vec<Value>> {
    refuse_special_caches(n)?;
    let [query, key, value] = operands(g, n)?;
    let [batch, _, count, _] = sizes(g, query, "query")?;
    let lengths = g.add(heads::per_sequence(g, n.input(5)?, batch, "seqlens_k")?, 1)?;
    let start = match n.optional(16)? {
        Some(valid) => g.sub(lengths, heads::per_sequence(g, valid, batch, "query_seqlens")?)?,
        // A first prompt may be padded on the right, and is then shorter than its tensor.
        None => g.max(g.sub(lengths, count)?, 0)?,
    };
    let positions = query_positions(g, count, start)?;

    let rotation = rotation(g, n, positions)?;
    let prepare = |x, weight, epsilon| {
        let epsilon = n.attr_or(epsilon, n.attr_or("qk_norm_epsilon", 1e-6)?)?;
        let x = n.optional(weight)?.map_or(Ok(x), |weight| rms_norm(g, x, 3, weight, epsilon))?;
        rotation.as_ref().filter(|_| !g.ty(x).is_empty()).map_or(Ok(x), |rotation| rotation.apply(g, x, 1))
    };
    let (query, key) = (prepare(query, 14, "q_norm_epsilon")?, prepare(key, 15, "k_norm_epsilon")?);
    let present = match heads::past(g, n.optional(3)?, n.optional(4)?)? {
        // A layer that borrows another's cache brings no keys of its own.
        Some(past) if g.ty(key).is_empty() => past,
        Some(past) if !g.ty(past[0]).is_empty() => {
            let capacity = capacity(g, n, g.shape(past[0])[2], count)?;
            [insert(g, past[0], key, start, capacity)?, insert(g, past[1], value, start, capacity)?]
        }
        _ => [key, value],
    };

    let is_smooth = n.attr_or("smooth_softmax", -1i64)? == 1;
    let attention = Attention {
        scale: n.attr("scale")?.filter(|&scale| scale != 0.0),
        softcap: n.attr_or("softcap", 0.0)?,
        bias: bias(g, n, g.dtype(query), positions, lengths, g.shape(present[0])[2])?,
        sink: n.optional(11)?.or(is_smooth.then(|| g.scalar(DType::F32, 0)).transpose()?),
        softmax_dtype: None,
        shows_steps: n.has_output(3),
    };
    let attended = attention.apply(g, query, present)?;
    let mut results = vec![heads::merge_heads(g, attended.output)?, present[0], present[1]];
    match n.attr_or("qk_output", 0i64)? {
        0 => {}
        1 => results.push(g.select(g.equal(attended.biased, f64::NEG_INFINITY)?, 0, attended.biased)?),
        2 => results.push(attended.weights),
        mode => bail!("`qk_output` is {mode}, but must be from 0 to 2"),
    }
    Ok(results)
}

fn refuse_special_caches(n: &Node) -> Result<()> {
    n.attr::<i64>("kv_cache_bit_width")?;
    let is_quantized = |kind, scale| {
        Ok::<_, webnnc_ir::Error>(n.attr_or(kind, "NONE")? != "NONE" || n.optional(scale)?.is_some())
    };
    if is_quantized("k_quant_type", 12)? || is_quantized("v_quant_type", 13)? {
        return Err(
            error!("its cache is quantized").with_help("look for a version of the model with a float cache")
        );
    }
    if n.attr_or("sliding_window_cache", false)? {
        return Err(error!("its cache evicts tokens in an order that ONNX Runtime leaves to each device")
            .with_help("look for a version of the model without sliding_window_cache"));
    }
    Ok(())
}

/// The queries, keys and values in heads. They may come packed into the first input.
fn operands(g: &Builder, n: &Node) -> Result<[Value; 3]> {
    let (query_heads, key_heads): (usize, usize) = (n.required("num_heads")?, n.required("kv_num_heads")?);
    let parts = match (n.input(0)?, n.optional(1)?, n.optional(2)?) {
        (query, Some(key), Some(value)) => vec![query, key, value],
        (packed, None, None) => {
            let [.., hidden] = sizes::<3>(g, packed, "query")?;
            let width = heads::share(g, hidden, query_heads + 2 * key_heads, "the last size of `query`")?;
            g.split(packed, 2, &[width * query_heads, width * key_heads, width * key_heads])?
        }
        _ => bail!("`key` and `value` must be given together"),
    };
    Ok([
        split_heads(g, parts[0], query_heads, "query")?,
        split_heads(g, parts[1], key_heads, "key")?,
        split_heads(g, parts[2], key_heads, "value")?,
    ])
}

fn rotation(g: &Builder, n: &Node, positions: Value) -> Result<Option<Rotation>> {
    let (cos, sin, given, total) = (n.optional(7)?, n.optional(8)?, n.optional(9)?, n.input(6)?);
    let is_interleaved = n.attr_or("rotary_interleaved", false)?;
    if !n.attr_or("do_rotary", false)? {
        return Ok(None);
    }
    let (cos, sin) = cos.zip(sin).ok_or_else(|| error!("`do_rotary` needs `cos_cache` and `sin_cache`"))?;
    let mut positions = g.squeeze(positions, &[1, 3])?;
    if let Some(given) = given {
        // In a first prompt only the first position counts, and the rest follow on from it.
        let (given, count) = (g.cast(given, DType::I32)?, g.shape(positions)[1]);
        let first = g.pick(g.flatten(given, &[])?, 0, 0)?;
        let is_first_prompt = g.equal(g.reshape(total, &[])?, count)?;
        let later = g.narrow(given, 1, 0, count)?;
        positions = g.select(is_first_prompt, g.add(first, g.iota(DType::I32, count)?)?, later)?;
    }
    Rotation::at(g, [cos, sin], positions, is_interleaved).map(Some)
}

/// The length of the present cache. It grows by the new tokens, unless the past is known to have room.
fn capacity(g: &Builder, n: &Node, cached: Dim, count: Dim) -> Result<Dim> {
    Ok(match g.as_dims(n.input(6)?).as_deref() {
        Some(&[total]) if cached.at_least(total).is_proven() => cached,
        _ => cached + count,
    })
}

/// The first `start` rows of each sequence's past, then the new rows, then zeros.
fn insert(g: &Builder, past: Value, new: Value, start: Value, capacity: Dim) -> Result<Value> {
    let ([batch, heads, count, width], cached) = (sizes(g, new, "key")?, g.shape(past)[2]);
    let is_full = g.as_dims(start).is_some_and(|starts| starts.iter().all(|&start| start == cached));
    if is_full && capacity == cached + count {
        return g.concat(&[past, new], 2);
    }
    let zeros = g.full(&Type::new(g.dtype(new), dims![batch, heads, 1, width]), 0)?;
    let rows = g.flatten(g.concat(&[past, new, zeros], 2)?, &[3])?;

    let slots = key_positions(g, capacity)?;
    let later = g.add(g.min(g.sub(slots, start)?, count)?, cached)?;
    let sources = g.select(g.lesser(slots, start)?, slots, later)?;
    let lanes = g.reshape(g.iota(DType::I32, batch * heads)?, &dims![batch, heads, 1])?;
    g.gather(rows, g.add(g.mul(lanes, cached + count + 1)?, g.squeeze(sources, &[2])?)?, 0)
}

fn bias(
    g: &Builder,
    n: &Node,
    dtype: DType,
    positions: Value,
    lengths: Value,
    keys: Dim,
) -> Result<Option<Value>> {
    let (mut mask, slots) = (Mask::new(g, dtype), key_positions(g, keys)?);
    let window = n.attr_or("local_window_size", -1i64)?;
    if n.attr_or("causal", true)? {
        ensure!(window != 0, "`local_window_size` is 0, so no key can be seen");
        mask.keep_window(positions, slots, [(window > 0).then(|| window - 1), Some(0)])?;
    } else {
        ensure!(window == -1, "`local_window_size` needs `causal`");
        mask.keep(g.lesser(slots, lengths)?)?;
    }
    if let Some(given) = n.optional(10)? {
        // It need cover only the valid keys.
        let covered = sizes::<4>(g, given, "attention_bias")?[3].min(keys);
        mask.add(g.pad_axis(g.narrow(given, 3, 0, covered)?, 3, [Dim::ZERO, keys - covered], 0)?)?;
    }
    Ok(mask.bias)
}
