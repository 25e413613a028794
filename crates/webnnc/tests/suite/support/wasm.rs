//! Running modules on WebAssembly, or on WebGPU, which also takes any size on any run.

use std::path::Path;

use serde_json::{Value, json};
use webnnc_browser::Browser;
use webnnc_ir::{NamedTensors, Result, Tensor};

use super::files;

/// Loads once, and runs each set of inputs. Tensors travel as hexadecimal.
const RUN_EACH: &str = r#"
const { validate } = WebAssembly;
if (argument.plainSimd) WebAssembly.validate = () => false;
const { load } = await import(`${base}model.js`);
// A software adapter compiles slowly, so the cases share a device, and the pipelines that have the same text.
const sharing = async () => {
  const device = await (await navigator.gpu.requestAdapter()).requestDevice();
  const pipelines = new Map();
  const { createShaderModule, createComputePipelineAsync } = GPUDevice.prototype;
  device.createShaderModule = (given) => Object.assign(createShaderModule.call(device, given), { code: given.code });
  device.createComputePipelineAsync = (given) => {
    const { code } = given.compute.module;
    const pipeline = pipelines.get(code) ?? createComputePipelineAsync.call(device, given);
    pipelines.delete(code);
    pipelines.set(code, pipeline);
    if (pipelines.size > 300) pipelines.delete(pipelines.keys().next().value);
    return pipeline;
  };
  return device;
};
const gpuDevice = argument.backend === 'webgpu' ? await (globalThis.sharedDevice ??= sharing()) : undefined;
const model = await load({ backend: argument.backend, gpuDevice }).finally(() => (WebAssembly.validate = validate));
const array = (type) => {
  const name = type === 'bool' ? 'uint8' : type;
  return globalThis[`${name.endsWith('int64') ? 'Big' : ''}${name[0].toUpperCase()}${name.slice(1)}Array`];
};
const runs = [];
try {
  for (const inputs of argument.runs) {
    const feeds = inputs.map(([name, type, shape, hex]) => [name, { shape, data: new (array(type))(Uint8Array.fromHex(hex).buffer) }]);
    const results = Object.entries(await model.run(Object.fromEntries(feeds)));
    runs.push(results.map(([name, { data, shape, dataType }]) => [name, dataType, shape, new Uint8Array(data.buffer).toHex()]));
  }
} finally {
  model.dispose();
}
return runs;
"#;

/// Whether to hide relaxed SIMD, for each of a module's binaries. Each is validated on the way.
pub fn simd_variants(folder: &Path) -> Vec<bool> {
    let binaries = files(folder).into_iter().filter(|(name, _)| name.ends_with(".wasm"));
    let validated = binaries.inspect(|(name, bytes)| _ = wasmparser::validate(bytes).expect(name));
    validated.zip([false, true]).map(|(_, is_plain)| is_plain).collect()
}

pub(super) fn to_hex(tensor: &Tensor) -> String {
    let digits = tensor.bytes().iter().flat_map(|byte| [byte >> 4, byte & 15]);
    digits.filter_map(|digit| char::from_digit(digit.into(), 16)).collect()
}

pub(super) fn from_hex(hex: &str) -> Vec<u8> {
    (0..hex.len()).step_by(2).map(|at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap()).collect()
}

pub fn run_on_wasm(
    browser: &mut Browser,
    folder: &Path,
    runs: &[&NamedTensors],
    plain_simd: bool,
) -> Result<Vec<NamedTensors>> {
    run_each(browser, folder, runs, json!({ "backend": "wasm", "plainSimd": plain_simd }))
}

pub fn run_on_webgpu(
    browser: &mut Browser,
    folder: &Path,
    runs: &[&NamedTensors],
) -> Result<Vec<NamedTensors>> {
    run_each(browser, folder, runs, json!({ "backend": "webgpu" }))
}

fn run_each(
    browser: &mut Browser,
    folder: &Path,
    runs: &[&NamedTensors],
    mut argument: Value,
) -> Result<Vec<NamedTensors>> {
    let encoded = |(name, tensor): (&String, &Tensor)| {
        json!([name, tensor.dtype().name(), tensor.shape(), to_hex(tensor)])
    };
    let runs: Vec<Vec<_>> = runs.iter().map(|inputs| inputs.iter().map(encoded).collect()).collect();
    argument["runs"] = json!(runs);
    let answer = browser.script(folder, RUN_EACH, argument)?;

    let decoded = |(name, dtype, shape, hex): (String, String, Vec<usize>, String)| {
        Ok((name, Tensor::from_bytes(dtype.parse()?, shape, from_hex(&hex))?))
    };
    let runs: Vec<Vec<_>> = serde_json::from_value(answer).unwrap();
    runs.into_iter().map(|outputs| outputs.into_iter().map(decoded).collect()).collect()
}
