//! `--inputs` and `--outputs`.

use itertools::Itertools;
use webnnc_onnx::{ImportOptions, Model};

use crate::support::*;

fn detector() -> Onnx {
    Onnx::new(17)
        .input("image", "float32[1, n, 4]")
        .input("gain", "float32[1]")
        .node("Relu", &["image"], "boxes, raw")
        .node_with("ReduceMax", &["image"], &["best"], [ints("axes", &[2])])
        .node_with("Transpose", &["best"], &["scores"], [ints("perm", &[0, 2, 1])])
        .node("NonMaxSuppression", &["boxes, raw", "scores"], "kept")
        .hint("kept", "int64[count, 3]")
        .node("Gather", &["boxes, raw", "kept"], "y")
        .node("Mul", &["scores", "gain"], "z")
        .output("y")
        .output("z")
}

/// The ports of a cut of the detector, or the error.
fn ports(inputs: &[&str], outputs: &[&str]) -> String {
    let [inputs, outputs] = [inputs, outputs].map(|names| names.iter().map(|&name| name.into()).collect());
    let folder = detector().save();
    let model = Model::open(&folder.path().join("model.onnx")).unwrap();
    match model.import(&ImportOptions { inputs, outputs, ..ImportOptions::default() }) {
        Ok(graph) => [graph.inputs(), graph.outputs()]
            .map(|ports| {
                ports.iter().map(|port| format!("{}: {}", port.name, graph.ty(port.value))).join("; ")
            })
            .join(" -> "),
        Err(error) => error.to_string(),
    }
}

#[test]
fn the_suggested_cut_compiles_and_is_right() {
    let folder = detector().save();
    let refused = webnnc(folder.path(), &["compile", "model.onnx", "--backend", "webnn"]);
    assert_mentions(
        &refused.stderr,
        &[r#"NonMaxSuppression node "kept""#, r"--outputs 'boxes\, raw,scores,z'"],
    );
    let cut = webnnc(
        folder.path(),
        &["verify", "model.onnx", "--dims", "n=5", "--outputs", r"boxes\, raw,scores,z"],
    );
    assert_eq!(cut.code, Some(0), "{cut:?}");
    assert_mentions(&cut.stdout, &[r#""boxes, raw" float32[1, 5, 4]"#, r#""scores" float32[1, 1, 5]"#]);
}

#[test]
fn a_cut_input_has_the_type_that_lowering_finds_or_else_the_declared_one() {
    assert_eq!(ports(&["best"], &["z"]), "best: float32[1, n, 1]; gain: float32[1] -> z: float32[1, 1, n]");
    assert_eq!(
        ports(&["kept"], &["y"]),
        "kept: int64[count, 3]; image: float32[1, n, 4] -> y: float32[count, 3, n, 4]"
    );
    assert_mentions(&ports(&["y"], &[]), &["y: float32[y_dim0, 3, n, 4]; image"]);
    assert_eq!(ports(&[], &["best"]), "image: float32[1, n, 4]; gain: float32[1] -> best: float32[1, n, 1]");
}

#[test]
fn a_cut_input_may_have_a_computed_size() {
    let model =
        Onnx::new(17).input("x", "float32[n]").node_with("Concat", &["x", "x"], &["twice"], [int("axis", 0)]);
    let folder = model.node("Neg", &["twice"], "y").output("y").save();
    let cut = webnnc(folder.path(), &["verify", "model.onnx", "--inputs", "twice", "--dims", "n=3"]);
    assert_eq!(cut.code, Some(0), "{cut:?}");
    assert_mentions(&cut.stdout, &[r#""y" float32[6]"#]);
}

#[test]
fn a_wrong_cut_is_explained() {
    assert_mentions(&ports(&[], &["score"]), &[r#"no tensor "score""#, r#"did you mean "scores"?"#]);
    assert_mentions(&ports(&["z"], &["best"]), &[r#"no output depends on the tensor "z""#]);
}

#[test]
fn a_run_time_shape_names_its_input_unless_an_earlier_failure_explains_it() {
    let start = || Onnx::new(17).input("x", "float32[6]").input("target", "int64[2]");
    let errors = |model: Onnx| model.node("Reshape", &["x", "shape"], "y").output("y").import().unwrap_err();
    assert_mentions(
        &errors(start().node("Abs", &["target"], "shape")).to_string(),
        &[r#"the input "target""#],
    );
    assert_eq!(errors(start().node("Frobnicate", &[], "shape").hint("shape", "int64[2]")).errors.len(), 1);
}
