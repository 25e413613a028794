//! The schedule of a small graph for each family of tasks. A change here is a change in what every module does.

#[path = "../../../opt/tests/passes/harness.rs"]
#[expect(dead_code, reason = "only its parser is needed")]
mod harness;

use std::path::Path;
use std::rc::Rc;

use webnnc_ir::op::{Layout, TopK};
use webnnc_ir::{Builder, DType, Dialect, Dim, Graph, Port, Result, Tensor, Type, Value, dims};
use webnnc_module::{Backend, Description, Job, WeightTable};
use webnnc_wasm::Wasm;

fn assert_schedule(name: &str, graph: Graph) {
    let job = Job { cases: &[graph], image_layout: Layout::Nhwc, state: &[], steps: None };
    let prepared = Wasm::default().prepare(job, &mut |_, _| {}).unwrap();
    let weights = WeightTable::new(&[prepared.constants().unwrap()]).unwrap();
    let description = Description { declared: prepared.declared(), ..Description::default() };
    let script = prepared.emit(&description, &weights).unwrap().script.code;
    insta::with_settings!(
        { snapshot_path => "cases", prepend_module_to_snapshot => false, omit_expression => true },
        { insta::assert_snapshot!(name, script) }
    );
}

#[test]
fn graph_files() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/schedules/cases");
    for file in folder.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
        if file.extension().is_some_and(|extension| extension == "webnn") {
            let graph = harness::parse(&std::fs::read_to_string(&file).unwrap());
            assert_schedule(file.file_stem().unwrap().to_str().unwrap(), graph);
        }
    }
}

/// For what no graph file can hold.
fn dynamic_graph(build: impl FnOnce(&Builder) -> Result<Vec<Value>>) -> Graph {
    let g = Builder::new(Dialect::Extended).with_dynamic(Rc::default());
    let outputs = build(&g).unwrap();
    g.finish((0..).zip(outputs).map(|(index, value)| Port { name: format!("y{index}"), value }).collect())
}

#[test]
fn sizes_from_values() {
    let graph = dynamic_graph(|g| {
        let x = g.input("x", Type::new(DType::F32, dims![Dim::count("n")]))?;
        let places = g.true_positions(g.greater(x, 0.0)?)?;
        let table = g.constant(Tensor::vector(vec![0.5_f32; 16]))?;
        let picked = g.gather(table, g.checked_indices(places, 16.into())?, 0)?;
        Ok([vec![picked], g.push_all(TopK::new(x, 2.into(), 0))?].concat())
    });
    assert_schedule("sizes-from-values", graph);
}

#[test]
fn branches_and_loops() {
    let graph = dynamic_graph(|g| {
        let x = g.input("x", Type::new(DType::F32, dims![Dim::count("n"), 4]))?;
        let is_wanted = g.input("is wanted", Type::new(DType::Bool, dims![]))?;
        let first = g.pick(x, 0, 0)?;
        let sums = g.repeat_times(g.shape(x)[0], &[first], &|body, trip, carried| {
            let sum = body.g.add(carried[0], body.g.pick(body.capture(x)?, 0, trip)?)?;
            Ok(vec![sum, sum])
        })?;
        let branch = |result: Value| {
            let branch = g.nested();
            let negated = branch.g.neg(branch.capture(result)?)?;
            Ok(branch.finish(&[negated]))
        };
        Ok([g.branch(is_wanted, [branch(sums[0]), branch(first)])?, vec![sums[1]]].concat())
    });
    assert_schedule("branches-and-loops", graph);
}
