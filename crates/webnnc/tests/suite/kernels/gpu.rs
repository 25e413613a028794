//! WebGPU's kernels.

use itertools::Itertools;
use webnnc::Backend;
use webnnc::internal::{Pipeline, Source};
use webnnc_ir::DType::*;
use webnnc_ir::op::*;
use webnnc_ir::{Dim, Result, Tensor, Value, dims};
use webnnc_webnn::Target;

use super::draw::{Draw, Family};
use super::node::Device;
use super::{Case, check, drawn, families, operator_calls, side_by_side};
use crate::support::compiled_to_webgpu;
use crate::support::webgpu::{validate_shaders, validated};

/// Sizes at which work is cut into parts or stages, and what only a GPU finds hard.
const OWN_FAMILIES: &[(&str, Family)] = &[
    ("deep", deep_product),
    ("long", long_lines),
    ("keys", many_keys),
    ("crowded", many_operands),
    ("extreme", extreme_integers),
    ("bytes", joined_bytes),
];

fn deep_product(d: &Draw) -> Result<Vec<Value>> {
    let [rows, columns] = [(); 2].map(|()| Dim::int(d.pick(&[1, 5, 6])));
    let depth = d.maybe_open(Dim::int(d.pick(&[4096, 4099, 65_537])));
    let dtype = d.pick(&[F32, I32]);
    d.epilogue(d.g.matmul(d.input(dtype, &[rows, depth])?, d.input(dtype, &[depth, columns])?)?)
}

fn long_lines(d: &Draw) -> Result<Vec<Value>> {
    let length = d.maybe_open(Dim::int(d.pick(&[4097, 65_537])));
    let input = d.input(d.pick(&[F32, I64]), &[d.few(), length, d.few()])?;
    let mut results = d.g.push_all(TopK { input, k: d.size(), axis: 1, largest: d.flag() })?;
    results.push(d.g.reduce(d.pick(&[ReduceKind::Sum, ReduceKind::Max]), input, &[1], false)?);
    results.push(d.g.push(CumulativeSum { input, axis: 1, exclusive: d.flag(), reversed: d.flag() })?);
    Ok(results)
}

fn many_keys(d: &Draw) -> Result<Vec<Value>> {
    let queries = Dim::int(d.pick(&[1, 3, 5]));
    let keys = d.maybe_open(Dim::int(d.pick(&[300, 2049, 4100])));
    let shape = dims![1, 1, queries, keys];
    let mask = d.filled(F32, &shape, |random| [0.0, f32::MIN, f32::NEG_INFINITY][random.usize(..3)]);
    let attention = Attention {
        query: d.g.mul(d.input(F32, &dims![1, 2, queries, 5])?, 0.125)?,
        key: d.input(F32, &dims![1, 1, keys, 5])?,
        value: d.input(F32, &dims![1, 1, keys, d.pick(&[3, 68, 130])])?,
        mask: Some(d.given(mask, &shape)?),
        zeroes_nan: d.flag(),
    };
    Ok(vec![d.g.push(attention)?])
}

/// More than a shader has bindings for.
fn many_operands(d: &Draw) -> Result<Vec<Value>> {
    let shape = [d.size(), d.size()];
    let first = d.input(F32, &shape)?;
    let start = if d.flag() { d.g.matmul(first, d.input(F32, &[shape[1], shape[1]])?)? } else { first };
    let step = |x, _| {
        if d.flag() { d.g.add(x, d.companion(x)?) } else { d.g.max(d.g.sub(first, d.companion(x)?)?, x) }
    };
    Ok(vec![(0..d.pick(&[6, 9, 17])).try_fold(start, step)?])
}

/// Some of the parts are whole words, and some are not.
fn joined_bytes(d: &Draw) -> Result<Vec<Value>> {
    let rows = d.few();
    let parts: Vec<Value> =
        [4, 3, 1, 8].iter().map(|&length| d.input(U8, &dims![rows, length])).try_collect()?;
    Ok(vec![d.g.concat(&parts, 1)?])
}

/// Integers of every magnitude, through the arithmetic that WGSL lacks.
fn extreme_integers(d: &Draw) -> Result<Vec<Value>> {
    let g = &d.g;
    let dtype = d.pick(&[I64, I64, U64, I32, U32]);
    let mut random = fastrand::Rng::with_seed(d.known(d.any_size()) as u64);
    let mut operand = || {
        let numbers = (0..500).map(|_| random.i64(..) >> random.u32(..64)).chain([i64::MIN, i64::MAX, 0, -1]);
        let mut numbers = numbers.collect_vec();
        random.shuffle(&mut numbers);
        d.given(Tensor::vector(numbers).cast(dtype), &dims![504])
    };
    let a = operand()?;
    let b = operand()?;
    let count = g.push(Remainder::new(RemainderKind::Floored, b, g.scalar(dtype, 70)?))?;
    let quotient = g.div(g.sub(g.mul(a, b)?, g.max(a, b)?)?, b)?;
    let shift = g.push(Bitwise::new(d.pick(&[BitwiseKind::ShiftLeft, BitwiseKind::ShiftRight]), a, count))?;
    let round_trip = g.cast(g.mul(g.cast(a, F32)?, 1.5)?, dtype)?;
    Ok(vec![quotient, shift, round_trip, g.push(Remainder::new(d.pick(RemainderKind::ALL), a, b))?])
}

/// Those would take their whole module to WebAssembly.
fn without_float64(cases: impl Iterator<Item = Case>) -> impl Iterator<Item = Case> {
    let pipeline = Pipeline::new(Target::portable(), Backend::Webgpu);
    cases.filter(move |case| {
        let refusal = pipeline.build(Source::Graph(&case.graph)).err();
        !refusal.is_some_and(|refusal| refusal.to_string().contains("WGSL has no float64"))
    })
}

#[test]
fn kernels_agree_with_the_evaluator_around_their_tiles() {
    check(Device::Gpu, without_float64(drawn(families::ALL, 7)));
}

#[test]
fn the_variants_agree_with_the_evaluator() {
    let names = ["gemm", "siblings", "quantized", "integer", "dequantized", "normalize"];
    let with_variants = families::ALL.iter().copied().filter(|(name, _)| names.contains(name)).collect_vec();
    check(Device::GpuWithFeatures, without_float64(drawn(&with_variants, 6)));
}

#[test]
fn kernels_agree_with_the_evaluator_where_their_work_is_cut_up() {
    check(Device::Gpu, drawn(OWN_FAMILIES, 4));
}

#[test]
fn every_operator_agrees_with_the_evaluator() {
    check(Device::Gpu, without_float64(operator_calls(1)));
}

#[test]
fn kernels_reach_tensors_that_lie_in_pages() {
    check(Device::GpuInPages, without_float64(drawn(families::ALL, 1)));
}

#[test]
fn naga_validates_the_shader_for_pictures() {
    validated(include_str!("../../../../webgpu/shaders/picture.wgsl"));
}

/// It is much quicker than running them, so it takes many more cases.
#[test]
fn naga_validates_the_shaders_of_random_cases() {
    let cases = without_float64(drawn(families::ALL, 48).chain(operator_calls(6))).collect_vec();
    for batch in cases.chunks(24) {
        let module = compiled_to_webgpu(Source::Graph(&side_by_side(batch))).unwrap();
        assert_ne!(validate_shaders(module.path()), 0);
    }
}
