//! Kernels against the evaluator, in Node.js: WebAssembly's with guard bytes around every buffer, and WebGPU's with
//! shaders that behave as badly as they may.
//!
//! A case is a graph, so that it reaches whichever kernel the schedule chooses for it.

mod accuracy;
mod draw;
mod families;
mod gpu;
mod hostile;
mod node;

use itertools::Itertools;
use webnnc::internal::Source;
use webnnc_ir::op::{Leaf, signatures};
use webnnc_ir::{Builder, Dialect, Graph, NamedTensors, Op, Port, Tensor, eval};
use webnnc_onnx::{ImportOptions, Model};

use self::node::{Device, Job, run_in_node};
use crate::support::*;

/// Cases share modules, since starting one costs more than running it.
const CASES_PER_MODULE: usize = 12;

struct Case {
    name: String,
    graph: Graph,
    inputs: NamedTensors,
}

impl Case {
    fn own_name(&self, port: &str) -> String {
        format!("{} {port}", self.name)
    }

    fn with_own_names(&self, tensors: &NamedTensors) -> NamedTensors {
        tensors.iter().map(|(port, tensor)| (self.own_name(port), tensor.clone())).collect()
    }
}

fn side_by_side(cases: &[Case]) -> Graph {
    let g = Builder::new(Dialect::Extended);
    let mut outputs = Vec::new();
    for case in cases {
        let ports = case.graph.replay(&g, |_, op| match op {
            Op::Leaf(Leaf::Input { name, ty }) => Ok(vec![g.input(&case.own_name(&name), ty)?]),
            op => g.push_all(op),
        });
        outputs
            .extend(ports.unwrap().into_iter().map(|port| Port { name: case.own_name(&port.name), ..port }));
    }
    g.finish(outputs)
}

/// `WEBNNC_CASES` narrows the cases to the names that contain its text, and gives each a module.
fn check(device: Device, cases: impl Iterator<Item = Case>) {
    let filter = std::env::var("WEBNNC_CASES").unwrap_or_default();
    let cases = cases.filter(|case| case.name.contains(&filter)).collect_vec();
    let is_alone = !filter.is_empty() || matches!(device, Device::GpuInPages);
    let batches = cases.chunks(if is_alone { 1 } else { CASES_PER_MODULE }).collect_vec();
    let names = |batch: &[Case]| batch.iter().map(|case| &case.name).join(", ");
    let job = |batch: &&[Case]| Job {
        module: device
            .compile(Source::Graph(&side_by_side(batch)))
            .unwrap_or_else(|error| panic!("{}: {error}", names(batch))),
        inputs: batch.iter().flat_map(|case| case.with_own_names(&case.inputs)).collect(),
    };
    let mut failures = Vec::new();
    for (batch, variants) in
        batches.iter().zip_eq(run_in_node(device, &batches.iter().map(job).collect_vec()))
    {
        failures.extend(
            variants.iter().filter_map(|run| Some(format!("{}: {}", names(batch), run.as_ref().err()?))),
        );
        for case in *batch {
            let expected = case.with_own_names(&eval::run(&case.graph, &case.inputs).unwrap());
            let problem = variants.iter().flatten().find_map(|outputs| difference(outputs, &expected));
            let listing = || webnnc_format::text::listing(&case.graph).unwrap_or_default();
            failures.extend(problem.map(|problem| format!("{problem}\n{}", listing())));
        }
    }
    assert!(failures.is_empty(), "\n{}", failures.join("\n"));
}

/// `WEBNNC_KERNEL_CASES` multiplies the number of cases, for a longer search.
fn seeds(count: u64) -> std::ops::Range<u64> {
    0..count * std::env::var("WEBNNC_KERNEL_CASES").map_or(1, |factor| factor.parse().unwrap())
}

fn drawn(families: &[(&str, draw::Family)], count: u64) -> impl Iterator<Item = Case> {
    let draws = families.iter().cartesian_product(seeds(count));
    draws.map(|(&(name, family), seed)| draw::case(format!("{name}.{seed}"), seed, family))
}

fn operator_calls(count: u64) -> impl Iterator<Item = Case> {
    signatures().into_iter().cartesian_product(seeds(count)).map(|(signature, seed)| {
        let (graph, inputs) = crate::legalization::draw::call(signature.name, seed);
        Case { name: format!("{}.{seed}", signature.name), graph, inputs }
    })
}

#[test]
fn kernels_agree_with_the_evaluator_around_their_tile_and_vector_widths() {
    check(Device::Wasm, drawn(families::ALL, 48));
}

#[test]
fn kernels_agree_with_the_evaluator_on_arm() {
    check(Device::WasmOnArm, drawn(families::ALL, 4));
}

#[test]
fn every_operator_agrees_with_the_evaluator_in_any_type_and_rank() {
    check(Device::Wasm, operator_calls(6));
}

#[test]
fn searches_stay_inside_results_whose_sizes_they_define() {
    let model = Onnx::new(17).input("boxes", "float32[1, n, 4]").input("scores", "float32[1, 2, n]");
    let model = model
        .weight("limit", Tensor::vector(vec![20_i64]))
        .weight("overlap", Tensor::vector(vec![0.3_f32]))
        .node("NonMaxSuppression", &["boxes", "scores", "limit", "overlap"], "kept")
        .node("Relu", &["scores"], "positive")
        .node("NonZero", &["positive"], "places")
        .node("Unique", &["positive"], "distinct");
    let folder = model.output("kept").output("places").output("distinct").save();
    let (model, options) =
        (Model::open(&folder.path().join("model.onnx")).unwrap(), ImportOptions::default());
    let jobs = [0, 1, 3, 8, 17, 65].map(|n| Job {
        module: compiled_to_wasm(Source::Onnx(&model, &options)).unwrap(),
        inputs: tensors([("boxes", random(&[1, n, 4], 1)), ("scores", random(&[1, 2, n], 2))]),
    });
    let program = model.import_program(&options).unwrap();
    for (job, variants) in jobs.iter().zip_eq(run_in_node(Device::Wasm, &jobs)) {
        let expected = eval::run_cases(&program.cases, &job.inputs).unwrap();
        variants.into_iter().for_each(|outputs| assert_close(&outputs.unwrap(), &expected));
    }
}

#[test]
fn the_guards_notice_one_byte_too_many() {
    let model = Onnx::new(17).input("x", "float32[5]").node("Neg", &["x"], "y").output("y");
    let module = compiled_to_wasm(Source::Graph(&model.import().unwrap())).unwrap();
    let shortened = "queueMicrotask(() => { const { allocate } = Arena.prototype;
        Arena.prototype.allocate = function (length) { return allocate.call(this, length - 1); }; });";
    node::add_to_worker(module.path(), shortened);
    let inputs = tensors([("x", random(&[5], 1))]);
    let error = run_in_node(Device::Wasm, &[Job { module, inputs }]).remove(0).remove(0).unwrap_err();
    assert_mentions(&error, &["byte 19 of a buffer of 19"]);
}
