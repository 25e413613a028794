//! The attention of decoders from onnxruntime-genai and Transformers.js.
//!
//! Only a prefix of the cache need be valid: `seqlens_k` says, at run time, where the new tokens go.

use webnnc_ir::{Builder, DType, Dim, ErrorKind, Result, Type, Value, bail, dims, ensure, error};

use super::quantized_cache::CacheFormat;
use crate::node::Node;
use crate::ops::nn::heads::{self, Attention, Mask, key_positions, query_positions, sizes, split_heads};
use crate::ops::nn::rms_norm::rms_norm;
use crate::ops::nn::rotary::Rotation;
use crate::ops::shape::gather::check_indices;
use crate::ops::{Operator, microsoft};

pub(super) const OPERATORS: &[Operator] =
    &[microsoft("GroupQueryAttention", 7..=17).lower_many(4, group_query_attention)];

fn group_query_attention(g: &Builder, n: &Node) -> Result<Vec<Value>> {
    refuse_evicting_cache(n)?;
    let key_format = CacheFormat::read(n, "k_quant_type", 12)?;
    let value_format = CacheFormat::read(n, "v_quant_type", 13)?;
    let [query, key, value] = operands(g, n)?;
    let [batch, _, count, _] = sizes(g, query, "query")?;
    let past = heads::past(g, n.optional(3)?, n.optional(4)?)?;
    let added = new_keys(g, key, count, past)?;
    let capacity = match past {
        Some(past) if added == 0 => g.shape(past[0])[2],
        Some(past) if !g.ty(past[0]).is_empty() => capacity(g, n, g.shape(past[0])[2], added)?,
        _ => added,
    };

    let mut last_slots = heads::per_sequence(g, n.input(5)?, batch, "seqlens_k")?;
    // A generator counts its tokens itself.
    if !n.scope.importer.is_generator_step {
        last_slots = check_indices(g, last_slots, &[capacity])?;
    }
    let lengths = g.add(last_slots, 1)?;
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
        match &rotation {
            Some(rotation) if !g.ty(x).is_empty() => rotation.first(g, g.shape(x)[2])?.apply(g, x, 1),
            _ => Ok(x),
        }
    };
    let query = prepare(query, 14, "q_norm_epsilon")?;
    let key = key_format.encode(g, prepare(key, 15, "k_norm_epsilon")?)?;
    let value = value_format.encode(g, value)?;
    let present = match past {
        Some(past) if added == 0 => [valid_part(g, past[0], lengths)?, valid_part(g, past[1], lengths)?],
        Some(past) if !g.ty(past[0]).is_empty() => {
            // Without new keys, those of the queries' own tokens are in the past too.
            let kept = if added == count { start } else { g.min(g.add(start, count - added)?, lengths)? };
            [insert(g, past[0], key, kept, capacity)?, insert(g, past[1], value, kept, capacity)?]
        }
        _ => [key, value],
    };

    let is_smooth = n.attr_or("smooth_softmax", -1i64)? == 1;
    let attention = Attention {
        scale: n.attr("scale")?.filter(|&scale| scale != 0.0),
        softcap: n.attr_or("softcap", 0.0)?,
        bias: bias(g, n, g.dtype(query), positions, lengths, capacity)?,
        hidden_at: hidden_at(n, g.dtype(query), count)?,
        sink: n.optional(11)?.or(is_smooth.then(|| g.scalar(DType::F32, 0)).transpose()?),
        softmax_dtype: None,
        shows_steps: n.has_output(3),
    };
    let keys = key_format.decode(g, present[0], g.dtype(query))?;
    let values = value_format.decode(g, present[1], g.dtype(query))?;
    let attended = attention.apply(g, query, [keys, values])?;
    let mut results = vec![heads::merge_heads(g, attended.output)?, present[0], present[1]];
    match n.attr_or("qk_output", 0i64)? {
        0 => {}
        1 => results.push(g.select(g.equal(attended.biased, f64::NEG_INFINITY)?, 0, attended.biased)?),
        2 => results.push(attended.weights),
        mode => bail!("`qk_output` is {mode}, but must be from 0 to 2"),
    }
    Ok(results)
}

/// Nobody sees a generator's cache, so there it keeps every token, and the window hides the old ones.
fn refuse_evicting_cache(n: &Node) -> Result<()> {
    if n.attr_or("sliding_window_cache", false)? && !n.scope.importer.is_generator_step {
        return Err(error!("its cache evicts tokens in an order that ONNX Runtime leaves to each device")
            .with_help("compile it with --kv-cache, which manages the cache itself"));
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

/// How many keys the node brings: one for each query, or none in a layer that borrows another's cache.
fn new_keys(g: &Builder, key: Value, queries: Dim, past: Option<[Value; 2]>) -> Result<Dim> {
    let keys = g.shape(key)[2];
    let failure = || format!("there are {queries} queries, but {keys} keys");
    if past.is_none() || g.truth(keys.at_least(1)) == Some(true) {
        return g.unify(keys, queries, failure).map(|_| queries);
    }
    g.require((keys * (keys - queries)).equals(0), failure).map(|()| keys)
}

/// The length of the present cache. It grows by the new keys, unless the past has room for all the tokens.
fn capacity(g: &Builder, n: &Node, cached: Dim, added: Dim) -> Result<Dim> {
    const TOTAL: &str = "total_sequence_length";
    let grown = cached + added;
    let is_seen = (n.has_output(1) || n.has_output(2)) && !n.scope.importer.is_generator_step;
    if !is_seen && g.as_dims(n.input(6)?).is_none() {
        return Ok(grown);
    }
    let help = "WebAssembly reads it on each run: compile with --backend both, or fix it with --input-value";
    let total = n.dim(6, TOTAL).map_err(|error| match error.kind() {
        ErrorKind::RunTimeValue => error.replace_help(help),
        _ => error,
    })?;
    let total = total.ok_or_else(|| error!("the input `{TOTAL}` is missing"))?;
    let capacity = g.abbreviate(cached.max(total), "the cache's length")?;
    g.require(((capacity - cached) * (capacity - grown)).equals(0), || {
        format!("`{TOTAL}` is {total}, but must be {grown}, or at most {cached}")
    })?;
    Ok(capacity)
}

/// The first `lengths` rows of each sequence's past, then zeros.
fn valid_part(g: &Builder, past: Value, lengths: Value) -> Result<Value> {
    let cached = g.shape(past)[2];
    if are_all(g, lengths, cached) {
        return Ok(past);
    }
    g.select(g.lesser(g.coordinates(DType::I32, g.shape(past), 2)?, lengths)?, past, 0)
}

/// Whether each sequence's number is known to be this one.
fn are_all(g: &Builder, numbers: Value, size: Dim) -> bool {
    g.as_dims(numbers).is_some_and(|numbers| numbers.iter().all(|&number| number == size))
}

/// The first `start` rows of each sequence's past, then the new rows, then zeros.
fn insert(g: &Builder, past: Value, new: Value, start: Value, capacity: Dim) -> Result<Value> {
    let ([batch, heads, count, width], cached) = (sizes(g, new, "key")?, g.shape(past)[2]);
    if are_all(g, start, cached) && capacity == cached + count {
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

/// See [`Attention::hidden_at`].
fn hidden_at(n: &Node, dtype: DType, queries: Dim) -> Result<Option<f64>> {
    let may_lie_in_padding = n.attr_or("local_window_size", -1i64)? > 0 && queries != 1;
    // ONNX Runtime's kernel for the usual case takes the lowest float for infinite too.
    let is_usual = dtype == DType::F32
        && n.attr_or("causal", true)?
        && n.attr_or("softcap", 0.0)? <= 0.0
        && n.attr_or("qk_output", 0i64)? == 0;
    let limit = if is_usual { f32::MIN.into() } else { f64::NEG_INFINITY };
    Ok((may_lie_in_padding || n.optional(10)?.is_some()).then_some(limit))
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
        // A query in the padding of a first prompt sees none of that padding.
        mask.keep(g.lesser_or_equal(slots, g.min(positions, g.sub(lengths, 1)?)?)?)?;
        mask.keep_window(positions, slots, [(window > 0).then(|| window - 1), None])?;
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
