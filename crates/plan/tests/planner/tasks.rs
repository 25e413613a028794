//! Which tasks a graph becomes, and when each runs.

use webnnc_ir::op::{Gemm, TopK};
use webnnc_ir::{Builder, DType, Dim, Result, Type, Value, dims};
use webnnc_plan::schedule::Statement;

use crate::*;

fn dense(g: &Builder, x: Value, weight: Value) -> Result<Value> {
    g.push(Gemm { b_transpose: true, ..Gemm::new(x, weight) })
}

#[test]
fn a_chain_is_one_map_and_rearranging_its_operand_is_none() {
    let schedule = plan(|g| {
        let x = g.transpose(g.narrow(input(g, "x", [8, 6])?, 0, 2, 4)?, &[1, 0])?;
        Ok(vec![g.mul(x, g.sigmoid(g.neg(x)?)?)?])
    });
    assert_eq!(run_outline(&schedule), "map");
}

#[test]
fn a_chain_after_a_product_is_its_epilogue_unless_something_else_reads_the_sums() {
    let layer = |g: &Builder| {
        let sums = dense(g, input(g, "x", [4, 8])?, weight(g, &[6, 8], 0)?)?;
        Ok(vec![g.tanh(g.add(sums, weight(g, &[6], 0)?)?)?, sums])
    };
    assert_eq!(run_outline(&plan(|g| Ok(layer(g)?[..1].to_vec()))), "product");
    assert_eq!(run_outline(&plan(layer)), "product, map");
}

#[test]
fn each_weight_is_prepared_once_and_as_soon_as_it_arrives() {
    let schedule = plan(|g| {
        let shared = weight(g, &[8, 8], 0)?;
        let x = dense(g, input(g, "x", [4, 8])?, shared)?;
        let x = g.matmul(x, g.exp(weight(g, &[8, 200], 1)?)?)?;
        Ok(vec![dense(g, g.narrow(x, 1, 0, 8)?, shared)?])
    });
    assert_eq!(outline(&schedule, &schedule.set_up), "await 0, pack weight, await 1, map, pack");
    assert_eq!(run_outline(&schedule), "product, product, product");
    assert_eq!(schedule.weight_memory(), 4 * (8 * 8 + 8 * 200));
}

#[test]
fn a_table_that_a_product_reads_too_has_one_copy() {
    let schedule = plan(|g| {
        let table = weight(g, &[10, 8], 0)?;
        let ids = g.input("ids", Type::new(DType::I32, [3]))?;
        Ok(vec![dense(g, g.gather(table, ids, 0)?, table)?])
    });
    assert_eq!(run_outline(&schedule), "lookup, product");
    assert_eq!(schedule.weight_memory(), 4 * 10 * 8);
}

#[test]
fn an_operator_that_the_device_does_not_accept_becomes_a_formula() {
    let softmax = |g: &Builder| Ok(vec![g.softmax(input(g, "x", [4, 8])?, 1)?]);
    assert_eq!(run_outline(&plan(softmax)), "normalization");
    assert_eq!(
        run_outline(&plan_for(&Recorder { accepts: false }, softmax)),
        "reduction, map, reduction, map"
    );
}

#[test]
fn a_dispatch_names_all_that_it_reads_and_writes() {
    let schedule = plan(|g| g.push_all(TopK::new(input(g, "x", [3, 9])?, 2.into(), 1)));
    let [Statement::Dispatch(dispatch), Statement::Return(_)] = run_statements(&schedule) else {
        panic!("{:?}", run_statements(&schedule))
    };
    let types = |views: Vec<&webnnc_plan::View>| {
        views.into_iter().map(|view| Type::new(view.dtype, &view.shape)).collect::<Vec<_>>()
    };
    assert_eq!(types(dispatch.reads().collect()), [Type::new(DType::F32, [3, 9])]);
    assert_eq!(
        types(dispatch.writes().collect()),
        [Type::new(DType::F32, [3, 2]), Type::new(DType::I64, [3, 2])]
    );
}

#[test]
fn whatever_the_script_learns_from_a_kernel_is_a_readback() {
    let schedule = plan(|g| {
        let places = g.true_positions(g.input("mask", Type::new(DType::Bool, [Dim::count("n")]))?)?;
        Ok(vec![g.gather(weight(g, &[16], 0)?, g.checked_indices(places, 16.into())?, 0)?])
    });
    assert_eq!(
        run_outline(&schedule),
        "map, reduction, map, read size, nonzero, index check, read fault, gather"
    );

    let schedule = plan(|g| {
        let x = input(g, "x", [4])?;
        let arm = || {
            let arm = g.nested();
            let negated = arm.g.neg(arm.capture(x)?)?;
            Ok(arm.finish(&[negated]))
        };
        g.branch(g.input("is wanted", Type::new(DType::Bool, dims![]))?, [arm(), arm()])
    });
    assert_eq!(run_outline(&schedule), "read flag, if (map | map)");
}

#[test]
fn an_open_tensor_is_held_to_the_limit_before_it_is_computed() {
    let schedule = plan(|g| {
        let rows = input(g, "rows", [Dim::count("n"), Dim::ONE])?;
        let columns = input(g, "columns", [Dim::ONE, Dim::count("m")])?;
        Ok(vec![g.matmul(rows, columns)?])
    });
    let before_work =
        run_statements(&schedule).iter().take_while(|each| !matches!(each, Statement::Dispatch(_)));
    let guards: Vec<_> = before_work
        .filter_map(|each| if let Statement::Guard(guard) = each { Some(guard.condition) } else { None })
        .collect();
    let holds = |size: i64| {
        guards
            .iter()
            .all(|guard| guard.map(|side| side.substitute(&|_| Some(size.into()))).truth() == Some(true))
    };
    // 4 × 23,170² is the last square below 2³¹.
    assert_eq!([holds(23_170), holds(23_171)], [true, false]);
}
