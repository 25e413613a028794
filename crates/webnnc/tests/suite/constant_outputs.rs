//! Outputs that are constants, stored in each way that a weight can be.

use itertools::iproduct;
use webnnc::internal::{Pipeline, Source};
use webnnc::{Backend, Compression};
use webnnc_ir::{Bindings, DType, NamedTensors, Tensor};
use webnnc_module::ModuleOptions;
use webnnc_opt::Tuning;
use webnnc_webnn::Target;

use crate::support::build_graph::Converted;
use crate::support::*;

/// Whole numbers up to 127 in each row, which neither float16 nor int8 rounds.
fn table() -> Tensor {
    Tensor::new([64, 64], (0..64 * 64).map(|index| (127 - index % 64) as f32).collect())
}

/// A model that gives a stored table twice and also reads it, and its outputs for [`ones`].
fn model(stored_as: DType) -> (Onnx, NamedTensors) {
    let model = Onnx::new(21)
        .input("x", "float32[64]")
        .weight("stored", table().cast(stored_as))
        .node_with("Cast", &["stored"], &["table"], [int("to", 1)])
        .node("Identity", &["table"], "again")
        .node("Mul", &["x", "table"], "product")
        .node("Neg", &["x"], "negated");
    let expected = tensors([
        ("table", table()),
        ("again", table()),
        ("product", table()),
        ("negated", Tensor::vector(vec![-1_f32; 64])),
    ]);
    (expected.keys().fold(model, |model, name| model.output(name)), expected)
}

fn ones() -> NamedTensors {
    tensors([("x", Tensor::vector(vec![1_f32; 64]))])
}

#[test]
fn a_module_gives_them_under_every_tuning() {
    let tunings = [
        Tuning::default(),
        Tuning { compression: Some(Compression::Float16), ..Tuning::default() },
        Tuning { compression: Some(Compression::Int8), ..Tuning::default() },
        Tuning { computes_in_float16: true, ..Tuning::default() },
    ];
    let mut browser = browser();
    for (tuning, stored_as) in iproduct!(tunings, [DType::F16, DType::F32]) {
        let (model, expected) = model(stored_as);
        let pipeline = Pipeline { tuning, ..Pipeline::new(Target::portable(), Backend::Webnn) };
        let graph = model.import().unwrap();
        let (module, _) = written(&pipeline, Source::Graph(&graph), &ModuleOptions::default()).unwrap();
        let outputs = run_module(&mut browser, module.path(), &Bindings::new(), &ones()).unwrap();
        assert_eq!(difference(&outputs, &expected), None, "{stored_as} with {tuning:?}");
    }
}

#[test]
fn build_graph_gives_them() {
    let (model, expected) = model(DType::F16);
    let folder = model.save();
    let converted = Converted::new(&folder.path().join("model.onnx"), &Bindings::new()).unwrap();
    assert_close(&converted.run(&mut browser(), &ones(), &expected).unwrap(), &expected);
}
