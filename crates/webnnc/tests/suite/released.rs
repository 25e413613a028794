//! What version 0.1.0 offered still works. The files in `tests/released` are its own output.

use std::fs;
use std::num::NonZeroUsize;
use std::ops::RangeInclusive;
use std::path::PathBuf;

use serde_json::Value as Json;
use webnnc::{Compression, Error, OnnxOperator, Options, Report, Support, WebnnOperator};
use webnnc_onnx::read_tensor;

use crate::graph_commands::succeed;
use crate::support::*;

fn released() -> PathBuf {
    workspace().join("crates/webnnc/tests/released")
}

#[test]
fn a_program_that_uses_the_library_builds_and_runs() -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
    let (model, folder) = (released().join("model.onnx"), tempfile::tempdir()?);
    let options = Options::default()
        .inputs(["x"])
        .outputs(vec![String::from("y")])
        .target_limits(released().join("limits.json"))
        .compress(Compression::Float16)
        .compress(Compression::Int8)
        .compute_in_float16()
        .keep_weights_quantized()
        .shard_size(NonZeroUsize::MAX);
    let Report { script_bytes, weight_bytes, weight_files, open_dims, notes, .. } =
        webnnc::compile(&model, folder.path(), &options.clone())?;
    let _: (u64, u64, usize, &[String]) = (script_bytes, weight_bytes, weight_files, &notes);
    assert_eq!(
        (script_bytes, open_dims),
        (folder.path().join("model.js").metadata()?.len(), vec!["n".into()])
    );

    let conflicting = Options::new().dim("n", 2_u32).state("y", "x").kv_cache(8_usize);
    let error: Error = webnnc::compile(&model, folder.path(), &conflicting).unwrap_err();
    assert_mentions(&error.to_string(), &["model.onnx", "state"]);

    let OnnxOperator { name, domain, opsets, support, webnn, .. } = webnnc::onnx_operator("clip").unwrap();
    let _: (RangeInclusive<i64>, [Support; 3]) =
        (opsets, [Support::Decomposed, Support::Folded, Support::Refused("")]);
    assert_eq!((name, domain, support, webnn), ("Clip", "ai.onnx", Support::Direct, &["clamp"][..]));
    let WebnnOperator { name, is_dropped, onnx, .. } = webnnc::webnn_operator("clamp").unwrap();
    assert_eq!((name, is_dropped, onnx[0].name), ("clamp", false, "Clip"));
    Ok(())
}

/// The expected output is onnxruntime's.
#[test]
fn its_graphs_weights_and_tensors_are_read() {
    let expected: webnnc_ir::NamedTensors =
        [read_tensor(&released().join("data/output_0.pb")).unwrap()].into();
    let runs = [
        ("v1.webnn", "x.npy"),
        ("v1.json", "x.npz"),
        ("v2.webnn", "data/input_0.pb"),
        ("v2.json", "x.npy"),
        ("v3.webnn", "x.npy"),
        ("v3.json", "x.npy"),
    ];
    for (graph, input) in runs {
        let folder = tempfile::tempdir().unwrap();
        let arguments =
            ["run", graph, "--input", input, "--format", "pb", "-o", folder.path().to_str().unwrap()];
        let run = webnnc(&released(), &arguments);
        assert_eq!(run.code, Some(0), "{run:?}");
        let outputs = fs::read_dir(&folder).unwrap().map(|file| read_tensor(&file.unwrap().path()).unwrap());
        assert_close(&outputs.collect(), &expected);
    }
}

/// Each field is still there, with its value. Measurements need only be numbers.
#[track_caller]
fn assert_extends(new: &Json, old: &Json, path: &str) {
    match old {
        Json::Object(fields) => {
            for (key, old) in fields {
                let path = format!("{path}.{key}");
                assert_extends(new.get(key).unwrap_or_else(|| panic!("{path} is gone")), old, &path);
            }
        }
        Json::Array(items) => {
            assert_eq!(new.as_array().map(Vec::len), Some(items.len()), "{path}");
            items.iter().enumerate().for_each(|(at, old)| assert_extends(&new[at], old, path));
        }
        _ if old.is_f64() => assert!(new.is_number(), "{path}"),
        _ => assert_eq!(new, old, "{path}"),
    }
}

#[test]
fn its_reports_keep_their_fields() {
    for (command, file) in [
        ("inspect model.onnx", "inspect.json"),
        ("verify model.onnx --data data --backend webnn", "verify.json"),
    ] {
        let new = serde_json::from_str(&succeed(&released(), &format!("{command} --json")).stdout).unwrap();
        assert_extends(
            &new,
            &serde_json::from_slice(&fs::read(released().join(file)).unwrap()).unwrap(),
            file,
        );
    }
}
