//! Counting the n-grams of a vocabulary in rows of integers.

use itertools::Itertools;
use webnnc_ir::op::{BinaryKind, ReduceKind};
use webnnc_ir::{Builder, DType, Dim, Result, Tensor, Type, Value, bail, ensure, error};

use crate::node::Node;
use crate::ops::{Operator, op};

pub(super) const OPERATORS: &[Operator] = &[op("TfIdfVectorizer", 9, 1..=1).lower(vectorize)];

/// WebNN cannot add at computed indices, so each token meets each n-gram. This limits the pairs.
const MAX_PAIRS: i64 = 1 << 27;

/// Each skip takes a few nodes.
const MAX_SKIPS: usize = 256;

fn vectorize(g: &Builder, n: &Node) -> Result<Value> {
    if n.attr::<Vec<&str>>("pool_strings")?.is_some() {
        return Err(error!("WebNN has no strings").with_help("tokenize in JavaScript, and use `pool_int64s`"));
    }
    let x = n.input(0)?;
    ensure!(matches!(g.rank(x), 1 | 2), "the input is {}, but must have rank 1 or 2", g.ty(x));
    let counts = count_pool(g, n, g.cast(x, DType::I64)?)?;
    let (places, total) = (n.required::<Vec<usize>>("ngram_indexes")?, &g.shape(counts)[g.rank(x) - 1..]);
    g.require_shape("`ngram_indexes`", &[places.len().into()], total)?;

    let weights = Tensor::vector(n.attr_or::<Vec<f64>>("weights", Vec::new())?).cast(DType::F32);
    let weighted = |counts| {
        if weights.is_empty() {
            return Ok(counts);
        }
        g.require_shape("`weights`", &weights.ty().shape, total)?;
        g.mul(counts, g.constant(weights.clone())?)
    };
    match n.required("mode")? {
        "TF" => place(g, counts, &places, ReduceKind::Sum),
        "IDF" => place(g, weighted(g.min(counts, 1)?)?, &places, ReduceKind::Max),
        "TFIDF" => place(g, weighted(counts)?, &places, ReduceKind::Sum),
        other => bail!("the attribute `mode` is {other:?}, but must be one of TF, IDF, TFIDF"),
    }
}

/// How often each n-gram of the pool occurs in each row.
fn count_pool(g: &Builder, n: &Node, x: Value) -> Result<Value> {
    let (pool, starts): (Vec<i64>, Vec<usize>) = (n.required("pool_int64s")?, n.required("ngram_counts")?);
    let lengths = n.required::<usize>("min_gram_length")?..=n.required("max_gram_length")?;
    let (skips, last): (usize, _) = (n.required("max_skip_count")?, g.rank(x) - 1);
    let skips = skips.min(g.shape(x)[last].range().1 as usize);
    ensure!(skips <= MAX_SKIPS, "`max_skip_count` is past the limit of {MAX_SKIPS}");

    let mut counts = Vec::new();
    for (length, (start, end)) in (1..).zip(starts.into_iter().chain([pool.len()]).tuple_windows()) {
        let grams = pool.get(start..end).filter(|grams| grams.len() % length == 0);
        let grams = grams.ok_or_else(|| error!("`ngram_counts` does not divide the pool into n-grams"))?;
        let grams = Tensor::new([grams.len() / length, length], grams.to_vec());
        counts.push(if lengths.contains(&length) {
            let (grams, widest) = (g.constant(grams)?, if length == 1 { 1 } else { skips + 1 });
            g.combine(BinaryKind::Add, (1..=widest).map(|spacing| count(g, x, grams, length, spacing)))?
        } else {
            g.full(&Type::new(DType::F32, [&g.shape(x)[..last], &[grams.shape()[0].into()]].concat()), 0)?
        });
    }
    g.concat(&counts, last)
}

/// How often each row of `grams` occurs with its tokens `spacing` apart.
fn count(g: &Builder, x: Value, grams: Value, length: usize, spacing: usize) -> Result<Value> {
    let (last, pairs) = (g.rank(x) - 1, g.ty(x).volume() * g.shape(grams)[0]);
    g.require(Dim::int(MAX_PAIRS).at_least(pairs), || {
        format!("{pairs} pairs of a token and an n-gram are past the limit of {MAX_PAIRS}")
    })?;
    let size = g.shape(x)[last];
    let starts = g.unsqueeze(g.iota(DType::I32, size)?, &[1])?;
    let mut matches = g.lesser(starts, size - (length - 1) * spacing)?;
    for index in 0..length {
        let tokens = g.gather(x, g.min(g.add(starts, index * spacing)?, size - 1)?, last)?;
        matches = g.and(matches, g.equal(tokens, g.pick(grams, 1, index)?)?)?;
    }
    g.reduce(ReduceKind::Sum, g.cast(matches, DType::F32)?, &[last], false)
}

/// Moves each count to its place in the output. Several may share one, and the rest are zero.
fn place(g: &Builder, counts: Value, places: &[usize], merge: ReduceKind) -> Result<Value> {
    let (last, total) = (g.rank(counts) - 1, places.len());
    let sources = places.iter().copied().zip(0_i32..).into_group_map();
    let (width, depth) =
        (places.iter().max().map_or(0, |last| last + 1), sources.values().map(Vec::len).max());
    let depth = depth.unwrap_or(1);
    ensure!(width * depth <= MAX_PAIRS as usize, "`ngram_indexes` reaches past the limit of {MAX_PAIRS}");
    let source =
        |(layer, place)| sources.get(&place).and_then(|all| all.get(layer)).map_or(total as i32, |&at| at);
    let table = Tensor::new([depth, width], (0..depth).cartesian_product(0..width).map(source).collect());
    let with_zero = g.pad_axis(counts, last, [Dim::ZERO, Dim::ONE], 0)?;
    g.reduce(merge, g.gather(with_zero, g.constant(table)?, last)?, &[last], false)
}
