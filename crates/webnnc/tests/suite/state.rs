//! State on the device.

use tempfile::TempDir;
use webnnc_ir::{Tensor, eval};

use crate::module::evaluate;
use crate::support::*;

#[track_caller]
pub fn compile(model: &Onnx, flags: &[&str]) -> TempDir {
    let folder = model.save();
    let run = webnnc(folder.path(), &[&["compile", "model.onnx", "-o", "."], flags].concat());
    assert_eq!(run.code, Some(0), "{run:?}");
    folder
}

fn lstm() -> Onnx {
    Onnx::new(17)
        .input("x", "float32[steps, 1, 3]")
        .input("h", "float32[1, 1, 4]")
        .input("c", "float32[1, 1, 4]")
        .weight("w", random(&[1, 16, 3], 1))
        .weight("r", random(&[1, 16, 4], 2))
        .node_with(
            "LSTM",
            &["x", "w", "r", "", "", "h", "c"],
            &["y", "h_next", "c_next"],
            [int("hidden_size", 4)],
        )
        .output("y")
        .output("h_next")
        .output("c_next")
}

#[test]
fn an_lstm_run_chunk_by_chunk_equals_the_whole_sequence() {
    let (x, zeros) = (random(&[6, 1, 3], 3), Tensor::new([1, 1, 4], vec![0.0_f32; 4]));
    let whole = eval::run(
        &lstm().import().unwrap(),
        &tensors([("x", x.clone()), ("h", zeros.clone()), ("c", zeros)]),
    )
    .unwrap();
    let script = format!(
        "const x = Float32Array.from({:?});
        const stream = async (model) => (await Promise.all([0, 6, 12].map((at) => model.run({{ x: x.subarray(at, at + 6) }}))))
            .flatMap((outputs) => Object.values(outputs).flatMap(({{ data }}) => [...data]));
        const streams = [];
        for (const backend of ['webnn', 'webgpu', 'wasm']) {{
            const model = await load({{ backend, dims: {{ steps: 2 }} }});
            streams.push(await stream(model));
            await model.run({{}}).catch(() => {{}});
            model.reset();
            streams.push(await stream(model));
        }}
        return streams;",
        x.elements::<f32>()
    );
    let folder = compile(&lstm(), &["--state", "h_next=h", "--state", "c_next=c"]);
    for streamed in serde_json::from_value::<[Vec<f32>; 6]>(evaluate(folder.path(), &script)).unwrap() {
        assert_close(
            &tensors([("y", Tensor::new([6, 1, 1, 4], streamed))]),
            &tensors([("y", whole["y"].clone())]),
        );
    }
}

#[test]
fn state_needs_one_type_at_both_ends() {
    let run = webnnc(lstm().save().path(), &["compile", "model.onnx", "-o", "out", "--state", "y=h"]);
    assert!(
        run.code == Some(1) && run.stderr.contains(r#"to feed "h", the output "y" has shape"#),
        "{run:?}"
    );
}
