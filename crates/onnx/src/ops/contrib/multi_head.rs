//! The attention that ONNX Runtime's optimiser writes into encoders and older decoders.

use webnnc_ir::{Builder, DType, Dim, Result, Value, bail, dims, ensure, error};

use crate::node::Node;
use crate::ops::nn::heads::{self, Attention, Mask, key_positions, query_positions, sizes, split_heads};
use crate::ops::quantized::grid::Grid;
use crate::ops::quantized::integer_product::scaled_product;
use crate::ops::{Operator, microsoft};

pub(super) const OPERATORS: &[Operator] = &[
    microsoft("Attention", 2..=7).lower_many(2, self_attention),
    microsoft("MultiHeadAttention", 1..=10).lower_many(4, multi_head_attention),
    microsoft("QAttention", 5..=9).lower_many(2, quantized_attention),
];

/// Below this, a penalty may round to an infinite one.
const LOWEST_FLOAT16: f64 = -65504.0;

/// Attention together with the projection that makes its queries, keys and values.
fn self_attention(g: &Builder, n: &Node) -> Result<Vec<Value>> {
    n.attr::<i64>("rotary_embedding_dim")?;
    refuse_shared_buffer(n.optional(6)?.is_some())?;
    let [x, weights] = n.inputs()?;
    sizes::<2>(g, weights, "weights")?;
    attend_projected(g, n, g.matmul(x, weights)?, n.optional(4)?, [n.optional(3)?, n.optional(5)?])
}

/// Only its projection is in integers.
fn quantized_attention(g: &Builder, n: &Node) -> Result<Vec<Value>> {
    let [x, weights] = n.inputs()?;
    sizes::<2>(g, weights, "weight")?;
    let x_grid = Grid { scale: n.input(3)?, zero_point: n.optional(6)? };
    let weight_grid = Grid { scale: n.input(4)?, zero_point: n.optional(7)? };
    let projected = scaled_product(g, (x, x_grid), (weights, weight_grid))?;
    attend_projected(g, n, projected, n.optional(8)?, [n.optional(5)?, None])
}

/// `product` has the queries, keys and values side by side, before their bias.
fn attend_projected(
    g: &Builder,
    n: &Node,
    product: Value,
    past: Option<Value>,
    masks: [Option<Value>; 2],
) -> Result<Vec<Value>> {
    if n.attr_or("do_rotary", false)? {
        return Err(error!("`do_rotary` is only for ONNX Runtime's CUDA kernel")
            .with_help("optimise the model for the CPU, or use it unoptimised"));
    }
    refuse_shared_buffer(n.attr_or("past_present_share_buffer", false)?)?;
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
    let mut results = attend(g, n, part(0)?, [part(1)?, part(2)?], past.transpose()?, masks)?;
    results.truncate(3);
    let present = results.split_off(1);
    if n.has_output(1) {
        results.push(g.stack(&present, 0)?);
    }
    Ok(results)
}

fn multi_head_attention(g: &Builder, n: &Node) -> Result<Vec<Value>> {
    refuse_shared_buffer(n.optional(8)?.is_some() || n.optional(9)?.is_some())?;
    let (query, count) = (n.input(0)?, n.required("num_heads")?);
    // Packed operands are `[batch, length, heads, parts, width]`.
    let unpack = |packed, part: usize| {
        sizes::<5>(g, packed, "a packed query or key")?;
        g.flatten(g.pick(packed, 3, part)?, &[1, 2])
    };
    let mut parts = match (n.optional(1)?, n.optional(2)?) {
        (Some(key), Some(value)) => [query, key, value],
        (Some(both), None) => [query, unpack(both, 0)?, unpack(both, 1)?],
        (None, None) => [unpack(query, 0)?, unpack(query, 1)?, unpack(query, 2)?],
        (None, Some(_)) => bail!("`value` is given without `key`"),
    };
    let (bias, mut start) = (n.optional(3)?, Dim::ZERO);
    // Keys and values that are in heads already come from a cache, and have had their bias.
    for (part, what) in parts.iter_mut().zip(["query", "key", "value"]).filter(|(x, _)| g.rank(**x) != 4) {
        let [.., width] = sizes::<3>(g, *part, what)?;
        let own = bias.map(|bias| g.narrow(bias, 0, start, width)).transpose()?;
        *part = split_heads(g, g.affine(*part, None, own)?, count, what)?;
        start = start + width;
    }
    let past = heads::past(g, n.optional(6)?, n.optional(7)?)?;
    attend(g, n, parts[0], [parts[1], parts[2]], past, [n.optional(4)?, n.optional(5)?])
}

fn refuse_shared_buffer(is_shared: bool) -> Result<()> {
    if is_shared {
        return Err(error!("its cache is one buffer that is changed in place, which WebNN cannot do")
            .with_help("look for a version of the model without past_present_share_buffer"));
    }
    Ok(())
}

/// The output, the present keys and values, and the scores.
fn attend(
    g: &Builder,
    n: &Node,
    query: Value,
    new: [Value; 2],
    past: Option<[Value; 2]>,
    [padding, bias]: [Option<Value>; 2],
) -> Result<Vec<Value>> {
    let (present, cached) = heads::extend(g, past, new)?;
    let ([batch, _, queries, _], keys) = (sizes(g, query, "query")?, g.shape(present[0])[2]);
    let penalty = n.attr_or("mask_filter_value", -10000.0)?;
    let mut mask = Mask::new(g, g.dtype(query));
    if let Some(padding) = padding {
        mask.penalise(unpadded(g, padding, [batch, queries, keys], cached)?, penalty)?;
    }
    if n.attr_or("unidirectional", false)? {
        let mut positions = query_positions(g, queries, cached)?;
        if cached + queries != keys {
            // The last query sees every key, even where there are more keys than queries.
            positions = g.select(g.equal(positions, cached + queries - 1)?, keys, positions)?;
        }
        // ONNX Runtime's penalty is finite, which shows in a row whose earlier keys are all hidden.
        let penalty = if g.dtype(query) == DType::F32 { f32::MIN.into() } else { f64::NEG_INFINITY };
        mask.overwrite(g.lesser_or_equal(key_positions(g, keys)?, positions)?, penalty)?;
    }
    bias.map_or(Ok(()), |bias| mask.add(bias))?;

    let scale = n.attr("scale")?.filter(|&scale| scale != 0.0);
    let may_hide_all = bias.is_some() || (padding.is_some() && penalty < LOWEST_FLOAT16);
    let attention = Attention {
        scale,
        bias: mask.bias,
        hidden_at: may_hide_all.then_some(f64::NEG_INFINITY),
        shows_steps: n.has_output(3),
        ..Attention::default()
    };
    let attended = attention.apply(g, query, present)?;
    Ok(vec![heads::merge_heads(g, attended.output)?, present[0], present[1], attended.biased])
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
