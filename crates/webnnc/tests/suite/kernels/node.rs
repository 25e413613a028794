//! Running many modules in one Node.js.

use std::fs;
use std::path::Path;
use std::process::Command;

use base64::prelude::*;
use itertools::Itertools;
use serde_json::{Value, json};
use tempfile::TempDir;
use webnnc::internal::Source;
use webnnc_ir::{NamedTensors, Tensor};

use super::hostile;
use crate::support::wasm::simd_variants;
use crate::support::webgpu::{on_vulkan, shaders};
use crate::support::{arm_node_path, compiled_to_wasm, compiled_to_webgpu, files, finish, workspace};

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

/// Where kernels run, and in what variants.
#[derive(Clone, Copy)]
pub enum Device {
    /// With and without relaxed SIMD.
    Wasm,
    /// The same, as V8 compiles it for ARM.
    WasmOnArm,
    /// With shaders that behave as badly as WGSL allows.
    Gpu,
    /// So, and then with bindings that are too small for the largest tensors.
    GpuInPages,
    /// As `Gpu`, but with every optional feature.
    GpuWithFeatures,
}

impl Device {
    fn is_wasm(self) -> bool {
        matches!(self, Self::Wasm | Self::WasmOnArm)
    }

    pub fn compile(self, source: Source) -> webnnc_ir::Result<TempDir> {
        if self.is_wasm() { compiled_to_wasm(source) } else { compiled_to_webgpu(source) }
    }

    fn order(self, (number, Job { module, inputs }): (usize, &Job)) -> Value {
        let folder = module.path();
        let mut order = json!({ "folder": folder, "inputs": inputs.iter().map(encoded).collect_vec() });
        if self.is_wasm() {
            add_to_worker(
                folder,
                &format!("const WIDE_TILES = {};\n{}", number % 2, include_str!("guards.js")),
            );
            order["variants"] = json!(simd_variants(folder));
        } else {
            let spoilt =
                shaders(folder).into_iter().map(|shader| (shader.clone(), hostile::rewritten(&shader)));
            order["shaders"] = spoilt.collect();
            order["hasFeatures"] = matches!(self, Self::GpuWithFeatures).into();
            order["inPages"] = matches!(self, Self::GpuInPages).into();
        }
        order
    }
}

/// For each job, the outputs or the error of each variant of its kernels.
pub fn run_in_node(device: Device, jobs: &[Job]) -> Vec<Vec<Result<NamedTensors, String>>> {
    let orders = tempfile::NamedTempFile::new().unwrap();
    fs::write(&orders, json!(jobs.iter().enumerate().map(|job| device.order(job)).collect_vec()).to_string())
        .unwrap();
    let (mut node, script) = match device {
        Device::Wasm => (Command::new("node"), "run.js"),
        Device::WasmOnArm => (Command::new(arm_node_path()), "run.js"),
        _ => (on_vulkan("node"), "run-gpu.js"),
    };
    let script = workspace().join("crates/webnnc/tests/suite/kernels").join(script);
    let run = finish(node.arg(script).arg(orders.path()));
    assert_eq!(run.code, Some(0), "{}", run.stderr);

    let answers: Vec<Vec<Result<Vec<Encoded>, String>>> = serde_json::from_str(&run.stdout).unwrap();
    let outputs = |answer: Result<Vec<Encoded>, String>| Ok(answer?.into_iter().map(decoded).collect());
    answers.into_iter().map(|variants| variants.into_iter().map(outputs).collect()).collect()
}
