//! Which kernels a graph becomes. On a GPU, their number decides the time of a small model.

use std::rc::Rc;

use itertools::Itertools;
use webnnc_ir::op::{Gemm, Layout, ReduceKind};
use webnnc_ir::{Builder, DType, Dialect, Dim, Port, Result, Tensor, Type, Value, dims};
use webnnc_module::{Backend, Description, Emitted, Job, WeightTable};
use webnnc_webgpu::Webgpu;

fn emit(build: impl FnOnce(&Builder) -> Result<Vec<Value>>) -> Emitted {
    let g = Builder::new(Dialect::Extended).with_dynamic(Rc::default()).keeping_weights();
    let outputs = build(&g).unwrap();
    let graph = g
        .finish((0..).zip(outputs).map(|(index, value)| Port { name: format!("y{index}"), value }).collect());
    let job = Job { cases: &[graph], image_layout: Layout::Nhwc, state: &[], steps: None };
    let prepared = Webgpu { profiles: true, ..Webgpu::default() }.prepare(job, &mut |_, _| {}).unwrap();
    let weights = WeightTable::new(&[prepared.constants().unwrap()]).unwrap();
    prepared.emit(&Description { declared: prepared.declared(), ..Description::default() }, &weights).unwrap()
}

/// The kernel of each call that a profile lists.
fn kernels(build: impl FnOnce(&Builder) -> Result<Vec<Value>>) -> String {
    let script = emit(build).script.code;
    let (_, calls) = script.split_once("calls: [").unwrap();
    let rows = calls.lines().skip(1).map_while(|row| row.strip_suffix("\"],"));
    rows.map(|row| row.rsplit('"').next().unwrap()).join(", ")
}

fn input<const RANK: usize>(g: &Builder, name: &str, shape: [usize; RANK]) -> Result<Value> {
    g.input(name, Type::new(DType::F32, shape))
}

/// A layer with a weight of its own for each seed.
fn dense(g: &Builder, x: Value, columns: usize, seed: usize) -> Result<Value> {
    let depth = g.known_size(g.shape(x)[1], "the depth")?;
    let weight =
        Tensor::new([columns, depth], (seed..).take(columns * depth).map(|number| number as f32).collect());
    g.push(Gemm { b_transpose: true, ..Gemm::new(x, g.constant(weight)?) })
}

#[test]
fn sibling_products_are_one_and_keep_one_copy_of_their_weights() {
    let siblings = |g: &Builder| {
        let x = input(g, "x", [8, 64])?;
        let [query, key, value] = [1, 2, 3].map(|seed| dense(g, x, 32, seed));
        Ok(vec![g.matmul(g.matmul(query?, g.transpose(key?, &[1, 0])?)?, value?)?])
    };
    assert_eq!(kernels(siblings), "product, product, product");
    assert_eq!(emit(siblings).weight_memory, 3 * 32 * 64 * 4);
}

#[test]
fn a_gate_and_its_partner_are_one_product() {
    let gated = |g: &Builder| {
        let x = input(g, "x", [1, 64])?;
        let gate = dense(g, x, 32, 1)?;
        Ok(vec![g.mul(g.mul(gate, g.sigmoid(gate)?)?, dense(g, x, 32, 2)?)?])
    };
    assert_eq!(kernels(gated), "thin_product");
}

#[test]
fn a_rotation_and_the_writes_to_both_caches_are_one_map() {
    let step = |g: &Builder| {
        let [key, value, cos, sin] =
            ["key", "value", "cos", "sin"].map(|name| input(g, name, [1, 8]).unwrap());
        let swapped = g.concat(&[g.neg(g.narrow(key, 1, 4, 4)?)?, g.narrow(key, 1, 0, 4)?], 1)?;
        let turned = g.add(g.mul(key, cos)?, g.mul(swapped, sin)?)?;
        let grown = |past, new| g.concat(&[input(g, past, [5, 8])?, new], 0);
        Ok(vec![grown("keys", turned)?, grown("values", value)?])
    };
    assert_eq!(kernels(step), "map");
}

#[test]
fn a_product_is_written_into_its_concatenation() {
    let joined = |g: &Builder| {
        let parts = [dense(g, input(g, "x", [8, 16])?, 8, 1)?, dense(g, input(g, "y", [8, 16])?, 12, 2)?];
        Ok(vec![g.concat(&parts, 1)?])
    };
    assert_eq!(kernels(joined), "product, product");
}

#[test]
fn scalars_are_computed_where_they_are_read() {
    let scaled = |g: &Builder| {
        let x = input(g, "x", [8, 16])?;
        let scale = g.div(g.max(g.reduce(ReduceKind::Max, x, &[0, 1], false)?, 0)?, 255)?;
        Ok(vec![g.mul(dense(g, g.div(x, scale)?, 8, 1)?, scale)?])
    };
    assert_eq!(kernels(scaled), "reduce, map, product");
}

#[test]
fn a_gather_checks_its_own_indices() {
    let lookup = |g: &Builder| {
        let ids = g.input("ids", Type::new(DType::I64, [3]))?;
        Ok(vec![g.gather(input(g, "table", [10, 8])?, g.checked_indices(ids, 10.into())?, 0)?])
    };
    assert_eq!(kernels(lookup), "gather");
}

#[test]
fn the_payoff_grows_with_the_sizes_that_the_work_does() {
    let square = |g: &Builder| {
        let x = g.input("x", Type::new(DType::F32, dims![1, Dim::count("n"), 512]))?;
        Ok(vec![g.matmul(x, g.transpose(x, &[0, 2, 1])?)?])
    };
    let suitability = emit(square).suitability.unwrap();
    // 2 × 128 × 128 × 512 operations, over those of a round trip and a dispatch.
    assert_eq!(format!("{:.2}", suitability.payoff), "0.81");
    assert_eq!(format!("{:.2}", suitability.growth[0].exponent), "2.00");
}
