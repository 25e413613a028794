//! Running many modules in one Node.js, each with guards in its arena.

use std::fs;
use std::path::Path;
use std::process::Command;

use base64::prelude::*;
use itertools::Itertools;
use serde_json::json;
use tempfile::TempDir;
use webnnc_ir::{NamedTensors, Tensor};

use crate::support::wasm::simd_variants;
use crate::support::{files, finish, workspace};

pub struct Job {
    pub module: TempDir,
    pub inputs: NamedTensors,
}

/// A tensor's name, type, shape and bytes.
type Encoded = (String, String, Vec<usize>, String);

fn encoded((name, tensor): (&String, &Tensor)) -> Encoded {
    (
        name.clone(),
        tensor.dtype().name().into(),
        tensor.shape().into(),
        BASE64_STANDARD.encode(&**tensor.bytes()),
    )
}

fn decoded((name, dtype, shape, bytes): Encoded) -> (String, Tensor) {
    (name, Tensor::from_bytes(dtype.parse().unwrap(), shape, BASE64_STANDARD.decode(bytes).unwrap()).unwrap())
}

pub fn add_to_worker(module: &Path, code: &str) {
    let (name, script) = files(module).into_iter().find(|(name, _)| name.starts_with("wasm-")).unwrap();
    fs::write(module.join(name), [&script, code.as_bytes()].join(&b'\n')).unwrap();
}

/// For each job, the outputs or the error of each variant of its kernels.
pub fn run_in_node(jobs: &[Job]) -> Vec<Vec<Result<NamedTensors, String>>> {
    let order = |Job { module, inputs }: &Job| {
        add_to_worker(module.path(), include_str!("guards.js"));
        fs::write(module.path().join("package.json"), r#"{ "type": "module" }"#).unwrap();
        let inputs = inputs.iter().map(encoded).collect_vec();
        json!({ "folder": module.path(), "inputs": inputs, "variants": simd_variants(module.path()) })
    };
    let orders = tempfile::NamedTempFile::new().unwrap();
    fs::write(&orders, json!(jobs.iter().map(order).collect_vec()).to_string()).unwrap();
    let script = workspace().join("crates/webnnc/tests/suite/kernels/run.js");
    let run = finish(Command::new("node").arg(script).arg(orders.path()));
    assert_eq!(run.code, Some(0), "{}", run.stderr);

    let answers: Vec<Vec<Result<Vec<Encoded>, String>>> = serde_json::from_str(&run.stdout).unwrap();
    let outputs = |answer: Result<Vec<Encoded>, String>| Ok(answer?.into_iter().map(decoded).collect());
    answers.into_iter().map(|variants| variants.into_iter().map(outputs).collect()).collect()
}
