//! Every kind of script that webnnc writes, held against a linter for names that nothing defines.

use std::fs;
use std::process::Command;

use webnnc_ir::{DType, Tensor};

use crate::generation::decoder;
use crate::support::*;

/// Has each kind of constant that a script makes or converts: small, from sizes, quantized, a bias, and float64.
fn constants() -> Onnx {
    Onnx::new(21)
        .input("x", "float32[n, 32]")
        .input("precise", "float64[16]")
        .weight("bytes", Tensor::new([32, 16], vec![3_i8; 512]))
        .weight("scale", Tensor::new([], vec![0.5_f32]))
        .weight("steps", Tensor::vector((0..16).collect::<Vec<i32>>()))
        .weight("doubles", random(&[16], 1).cast(DType::F64))
        .weight("zero", Tensor::new([], vec![0_i64]))
        .weight("one", Tensor::new([], vec![1_i64]))
        .node("DequantizeLinear", &["bytes", "scale"], "w")
        .node("DequantizeLinear", &["steps", "scale"], "bias")
        .node("Gemm", &["x", "w", "bias"], "product")
        .node("Pow", &["product", "scale"], "y")
        .node("Shape", &["x"], "shape")
        .node("Gather", &["shape", "zero"], "count")
        .node("Range", &["zero", "count", "one"], "places")
        .node("Add", &["precise", "doubles"], "z")
        .output("y")
        .node_with("Cast", &["shape"], &["sizes"], [int("to", 1)])
        .output("sizes")
        .node_with("Cast", &["places"], &["steps taken"], [int("to", 1)])
        .output("steps taken")
        .output("z")
}

#[test]
fn no_script_uses_a_name_that_it_lacks() {
    let split = constants().node("NonZero", &["y"], "found").output("found");
    let small = Onnx::new(21).input("x", "float32[2]").weight("k", Tensor::vector(vec![1_f32, 2.0]));
    let small = small.node("Add", &["x", "k"], "y").output("y");
    let with_default = small.clone().input("k", "float32[2]");
    let compile = |flags: &'static str| format!("compile model.onnx -o . {flags}");
    let kinds = [
        (constants(), compile("")),
        (constants(), compile("--backend webnn")),
        (constants(), compile("--backend wasm --profile")),
        (split, compile("")),
        (small.clone(), compile("--state y=x")),
        (with_default, compile("")),
        (decoder(), compile("--kv-cache 8")),
        (decoder(), compile("--kv-cache 8 --backend webnn")),
        (small, "convert-onnx --input model.onnx".into()),
        (constants(), "convert-onnx --input model.onnx --override-dim n=2".into()),
        (
            constants(),
            "convert-onnx --input model.onnx --experimental-dynamic-inputs --inline-weights".into(),
        ),
    ];

    let all = tempfile::tempdir().unwrap();
    for (index, (model, command)) in kinds.iter().enumerate() {
        let folder = model.save();
        let succeed = |command: &str| {
            let run = webnnc(folder.path(), &command.split_whitespace().collect::<Vec<_>>());
            assert_eq!(run.code, Some(0), "{command}: {run:?}");
            run.stdout
        };
        succeed(command);
        if command.starts_with("convert-onnx") {
            fs::write(folder.path().join("graph.js"), succeed("emit-js model.webnn")).unwrap();
        }
        for (name, script) in files(folder.path()).into_iter().filter(|(name, _)| name.ends_with(".js")) {
            fs::write(all.path().join(format!("{index}-{name}")), script).unwrap();
        }
    }
    assert!(files(all.path()).len() > kinds.len());

    let mut eslint = Command::new("node");
    eslint.arg(workspace().join("node_modules/eslint/bin/eslint.js")).current_dir(all.path());
    let run =
        finish(eslint.arg("--config").arg(workspace().join("crates/webnnc/tests/suite/scripts.config.js")));
    assert_eq!(run.code, Some(0), "{}{}", run.stdout, run.stderr);
}
