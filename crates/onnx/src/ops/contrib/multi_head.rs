//! The attention that ONNX Runtime's optimiser writes into encoders and older decoders.

use webnnc_ir::{Builder, DType, Dim, Result, Value, bail, dims, ensure, error};

use super::shared_buffer::{SharedBuffer, covering};
use crate::node::Node;
use crate::ops::nn::heads::{self, Attention, Mask, key_positions, query_positions, sizes, split_heads};
use crate::ops::quantized::grid::Grid;
use crate::ops::quantized::integer_product::scaled_product;
use crate::ops::{Operator, microsoft};

pub(super) const OPERATORS: &[Operator] = &[
    microsoft("Attention", 2..=7).lower_many(2, self_attention),
    microsoft("DecoderMaskedMultiHeadAttention", 1..=11).lower_many(4, decoder_masked_attention),
    microsoft("MultiHeadAttention", 1..=10).lower_many(4, multi_head_attention),
    microsoft("QAttention", 5..=9).lower_many(2, quantized_attention),
];

/// Below this, a penalty may round to an infinite one.
const LOWEST_FLOAT16: f64 = -65504.0;

/// Attention together with the projection that makes its queries, keys and values.
fn self_attention(g: &Builder, n: &Node) -> Result<Vec<Value>> {
    n.attr::<i64>("rotary_embedding_dim")?;
    let buffer = shared_buffer(g, n, n.optional(6)?, None)?;
    let [x, weights] = n.inputs()?;
    sizes::<2>(g, weights, "weights")?;
    attend_projected(g, n, g.matmul(x, weights)?, n.optional(4)?, buffer, [n.optional(3)?, n.optional(5)?])
}

/// Only its projection is in integers.
fn quantized_attention(g: &Builder, n: &Node) -> Result<Vec<Value>> {
    let [x, weights] = n.inputs()?;
    sizes::<2>(g, weights, "weight")?;
    let x_grid = Grid { scale: n.input(3)?, zero_point: n.optional(6)? };
    let weight_grid = Grid { scale: n.input(4)?, zero_point: n.optional(7)? };
    let projected = scaled_product(g, (x, x_grid), (weights, weight_grid))?;
    attend_projected(
        g,
        n,
        projected,
        n.optional(8)?,
        shared_buffer(g, n, None, None)?,
        [n.optional(5)?, None],
    )
}

/// `product` has the queries, keys and values side by side, before their bias.
fn attend_projected(
    g: &Builder,
    n: &Node,
    product: Value,
    past: Option<Value>,
    buffer: Option<SharedBuffer>,
    masks: [Option<Value>; 2],
) -> Result<Vec<Value>> {
    if n.attr_or("do_rotary", false)? {
        return Err(error!("`do_rotary` is only for ONNX Runtime's CUDA kernel")
            .with_help("optimise the model for the CPU, or use it unoptimised"));
    }
    let [_, _, columns] = sizes(g, product, "input")?;
    let widths = match n.attr::<Vec<usize>>("qkv_hidden_sizes")?.as_deref() {
        None | Some([]) => vec![heads::share(g, columns, 3, "the last size of `weights`")?; 3],
        Some(&[query, key, value]) => dims![query, key, value],
        Some(other) => bail!("`qkv_hidden_sizes` is {other:?}, but must have three sizes"),
    };
    let projected = g.split(g.affine(product, None, n.optional(2)?)?, 2, &widths)?;
    let part = |index: usize| split_heads(g, projected[index], n.required("num_heads")?, "weights");

    let past = past.map(|both| {
        g.require(sizes::<5>(g, both, "past")?[0].equals(2), || "`past` must hold keys and values".into())?;
        Ok::<_, webnnc_ir::Error>([g.pick(both, 0, 0)?, g.pick(both, 0, 1)?])
    });
    let mut results =
        attend(g, n, part(0)?, [part(1)?, part(2)?], Cache { past: past.transpose()?, buffer }, masks)?;
    results.truncate(3);
    let present = results.split_off(1);
    if n.has_output(1) {
        results.push(g.stack(&present, 0)?);
    }
    Ok(results)
}

fn multi_head_attention(g: &Builder, n: &Node) -> Result<Vec<Value>> {
    let query = n.input(0)?;
    // Packed operands are `[batch, length, heads, parts, width]`.
    let unpack = |packed, part: usize| {
        sizes::<5>(g, packed, "a packed query or key")?;
        g.flatten(g.pick(packed, 3, part)?, &[1, 2])
    };
    let parts = match (n.optional(1)?, n.optional(2)?) {
        (Some(key), Some(value)) => [query, key, value],
        (Some(both), None) => [query, unpack(both, 0)?, unpack(both, 1)?],
        (None, None) => [unpack(query, 0)?, unpack(query, 1)?, unpack(query, 2)?],
        (None, Some(_)) => bail!("`value` is given without `key`"),
    };
    let [query, key, value] = in_heads(g, n, parts, n.optional(3)?)?;
    let past = heads::past(g, n.optional(6)?, n.optional(7)?)?;
    let beams = n.optional(9)?;
    let buffer = n.optional(8)?.filter(|_| past.is_some()).map(|used| SharedBuffer::new(g, used, beams));
    let cache = Cache { past, buffer: buffer.transpose()? };
    attend(g, n, query, [key, value], cache, [n.optional(4)?, n.optional(5)?])
}

/// One token's attention, to itself and its cache or to an encoder's results.
fn decoder_masked_attention(g: &Builder, n: &Node) -> Result<Vec<Value>> {
    // The outputs and the shape of `cache_indirection` say the same.
    n.attr::<i64>("output_qk")?;
    n.optional(8)?;
    let query = n.input(0)?;
    let parts = match n.optional(1)?.zip(n.optional(2)?) {
        Some((key, value)) => [query, key, value],
        None => {
            let width = heads::share(g, sizes::<3>(g, query, "query")?[2], 3, "the last size of `query`")?;
            let parts = g.split(query, 2, &[width; 3])?;
            [parts[0], parts[1], parts[2]]
        }
    };
    let [query, key, value] = in_heads(g, n, parts, n.optional(10)?)?;
    let past = heads::past(g, n.optional(5)?, n.optional(6)?)?;
    let buffer = match past {
        Some(_) => shared_buffer(g, n, n.optional(7)?, n.optional(9)?)?,
        // Cross-attention may be given all that self-attention is.
        None => {
            n.attr::<i64>("past_present_share_buffer")?;
            [7, 9].into_iter().try_for_each(|index| n.optional(index).map(drop)).map(|()| None)?
        }
    };
    attend(g, n, query, [key, value], Cache { past, buffer }, [n.optional(3)?, n.optional(4)?])
}

/// The queries, keys and values, each with its part of the bias.
fn in_heads(g: &Builder, n: &Node, mut parts: [Value; 3], bias: Option<Value>) -> Result<[Value; 3]> {
    let count = n.required("num_heads")?;
    let mut start = Dim::ZERO;
    // Keys and values that are in heads already come from a cache, and have had their bias.
    for (part, what) in parts.iter_mut().zip(["query", "key", "value"]).filter(|(x, _)| g.rank(**x) != 4) {
        let [.., width] = sizes::<3>(g, *part, what)?;
        let own = bias.map(|bias| g.narrow(bias, 0, start, width)).transpose()?;
        *part = split_heads(g, g.affine(*part, None, own)?, count, what)?;
        start = start + width;
    }
    Ok(parts)
}

/// The buffer, if the node's attribute says that it has one.
fn shared_buffer(
    g: &Builder,
    n: &Node,
    used: Option<Value>,
    beams: Option<Value>,
) -> Result<Option<SharedBuffer>> {
    if !n.attr_or("past_present_share_buffer", false)? {
        return Ok(None);
    }
    let used = used.ok_or_else(|| error!("`past_present_share_buffer` needs `past_sequence_length`"))?;
    SharedBuffer::new(g, used, beams).map(Some)
}

struct Cache {
    past: Option<[Value; 2]>,
    /// Present if the past has room for the new tokens.
    buffer: Option<SharedBuffer>,
}

/// The output, the present keys and values, and the scores.
fn attend(
    g: &Builder,
    n: &Node,
    query: Value,
    new: [Value; 2],
    Cache { past, buffer }: Cache,
    masks: [Option<Value>; 2],
) -> Result<Vec<Value>> {
    let [batch, _, queries, _] = sizes(g, query, "query")?;
    let added = g.shape(new[0])[2];
    let (present, cached) = match buffer {
        None => heads::extend(g, past, new)?,
        Some(buffer) => {
            let past = past.ok_or_else(|| error!("a shared buffer needs a past"))?;
            ([buffer.write(g, past[0], new[0])?, buffer.write(g, past[1], new[1])?], Dim::ZERO)
        }
    };
    let keys = g.shape(present[0])[2];
    let fitted = |mask| if buffer.is_some() { covering(g, mask, keys) } else { Ok(mask) };
    let [padding, bias] = [masks[0].map(fitted).transpose()?, masks[1].map(fitted).transpose()?];
    let penalty = n.attr_or("mask_filter_value", -10000.0)?;
    let mut mask = Mask::new(g, g.dtype(query));
    if let Some(padding) = padding {
        mask.penalise(unpadded(g, padding, [batch, queries, keys], cached)?, penalty)?;
    }
    if n.attr_or("unidirectional", false)? {
        let mut positions = query_positions(g, queries, cached)?;
        if let Some(buffer) = buffer {
            positions = g.add(positions, buffer.used)?;
        } else if cached + queries != keys {
            // The last query sees every key, even where there are more keys than queries.
            positions = g.select(g.equal(positions, cached + queries - 1)?, keys, positions)?;
        }
        // ONNX Runtime's penalty is finite, which shows in a row whose earlier keys are all hidden.
        let penalty = if g.dtype(query) == DType::F32 { f32::MIN.into() } else { f64::NEG_INFINITY };
        mask.overwrite(g.lesser_or_equal(key_positions(g, keys)?, positions)?, penalty)?;
    }
    bias.map_or(Ok(()), |bias| mask.add(bias))?;
    let mut seen = present;
    if let Some(buffer) = buffer {
        mask.overwrite(buffer.is_filled(g, keys, added)?, f64::NEG_INFINITY)?;
        seen = [buffer.read(g, present[0], added)?, buffer.read(g, present[1], added)?];
    }

    let scale = n.attr("scale")?.filter(|&scale| scale != 0.0);
    let may_hide_all = bias.is_some() || (padding.is_some() && penalty < LOWEST_FLOAT16);
    let attention = Attention {
        scale,
        bias: mask.bias,
        hidden_at: may_hide_all.then_some(f64::NEG_INFINITY),
        shows_steps: n.has_output(3),
        ..Attention::default()
    };
    let attended = attention.apply(g, query, seen)?;
    let mut scores = attended.biased;
    if let Some(buffer) = buffer.filter(|_| n.has_output(3)) {
        let used = g.force_dims(buffer.used, "`past_sequence_length`")?[0];
        scores = g.narrow(scores, 3, 0, g.abbreviate(used + added, "the number of keys")?)?;
    }
    Ok(vec![heads::merge_heads(g, attended.output)?, present[0], present[1], scores])
}

/// Which keys are not padding, from any of the forms that the mask can take.
fn unpadded(g: &Builder, mask: Value, [batch, queries, keys]: [Dim; 3], cached: Dim) -> Result<Value> {
    ensure!(g.dtype(mask).is_integer(), "the mask is {}, but must hold integers", g.ty(mask));
    let bounds = |bounds| heads::per_sequence(g, bounds, batch, "the mask");
    let before = |ends| g.lesser(key_positions(g, keys)?, bounds(ends)?);
    match *g.shape(mask) {
        // The ends may be followed by the starts, or by running totals, which say nothing more.
        [length] => {
            let forms = [batch, batch * 2, batch * 3 + 2];
            let matches = forms.into_iter().map(|form| length.is_equal(form)).fold(Dim::ZERO, Dim::max);
            g.require(matches.at_least(1), || {
                format!("the mask has {length} elements, but must have one of {forms:?}")
            })?;
            let is_before_end = before(g.narrow(mask, 0, 0, batch)?)?;
            let has_starts = length.is_equal(batch * 2);
            if has_starts == 0 {
                return Ok(is_before_end);
            }
            let starts = g.mul(bounds(g.narrow(mask, 0, batch * has_starts, batch)?)?, has_starts)?;
            g.and(is_before_end, g.greater_or_equal(key_positions(g, keys)?, starts)?)
        }
        [_, _] => g.greater(g.unsqueeze(mask, &[1, 2])?, 0),
        [_, _, _] => g.greater(g.unsqueeze(mask, &[1])?, 0),
        [_, _, _, _] => g.greater(g.narrow(g.narrow(mask, 2, cached, queries)?, 3, 0, keys)?, 0),
        _ => bail!("the mask is {}, but must have a rank from 1 to 4", g.ty(mask)),
    }
}
