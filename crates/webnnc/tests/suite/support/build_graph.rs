//! Running what `convert-onnx` and `emit-js` make of a model.

use std::path::Path;

use itertools::{Itertools, chain};
use serde_json::json;
use tempfile::TempDir;
use webnnc::ErrorKind;
use webnnc_browser::Browser;
use webnnc_format::document::{GraphFile, Lowered};
use webnnc_ir::{Bindings, Error, NamedTensors, Result, Tensor, Type};
use webnnc_webnn::Target;
use webnnc_webnn::emit::{Expanded, build_graph_module};

use super::wasm::{from_hex, to_hex};
use super::webnnc;

/// Tensors travel as hexadecimal.
const DISPATCH: &str = "
const { WeightsFile, buildGraph } = await import(`${base}graph.js`);
const weights = await WeightsFile.load(`${base}model.weights`, `${base}model.manifest.json`);
const context = await navigator.ml.createContext();
try {
  const graph = await buildGraph(context, weights);
  const [inputs, outputs] = [{}, {}];
  for (const { name, dataType, shape, hex } of argument.inputs) {
    inputs[name] = await context.createTensor({ dataType, shape, writable: true });
    context.writeTensor(inputs[name], Uint8Array.fromHex(hex));
  }
  for (const { name, dataType, shape } of argument.outputs) {
    outputs[name] = await context.createTensor({ dataType, shape, readable: true });
  }
  context.dispatch(graph, inputs, outputs);
  const read = async ({ name }) => new Uint8Array(await context.readTensor(outputs[name])).toHex();
  return await Promise.all(argument.outputs.map(read));
} finally {
  context.destroy();
}";

pub struct Converted {
    folder: TempDir,
    /// The names that the graph file has for the model's inputs, in order.
    input_names: Vec<String>,
    expanded: Expanded,
}

impl Converted {
    /// `emit-js` runs in this process, which also tells the ports of its graph.
    pub fn new(model: &Path, sizes: &Bindings) -> Result<Self> {
        let folder = tempfile::tempdir().unwrap();
        let pins = sizes.iter().map(|(name, size)| format!("--override-dim={name}={size}"));
        let command = ["convert-onnx".into(), format!("--input={}", model.display())];
        let run = webnnc(folder.path(), &chain(command, pins).collect_vec());
        if run.code != Some(0) {
            let is_refusal = run.code == Some(1) && !run.stderr.contains("internal error");
            let kind = if is_refusal { ErrorKind::Unsupported } else { ErrorKind::Internal };
            return Err(Error::new(run.stderr).of_kind(kind));
        }

        let Lowered { graph, unbound } = GraphFile::open(&folder.path().join("model.webnn"))?.lower(None)?;
        let expanded = Expanded::new(&graph, &unbound, &Target::portable())?;
        std::fs::write(folder.path().join("graph.js"), build_graph_module(&expanded, &unbound)?).unwrap();
        let names = graph.inputs().iter().map(|input| input.name.clone());
        Ok(Self { folder, input_names: names.filter(|name| !unbound.contains_key(name)).collect(), expanded })
    }

    /// Takes and gives tensors in the model's own order, names and types. `like` has those of the outputs.
    pub fn run(
        &self,
        browser: &mut Browser,
        inputs: &NamedTensors,
        like: &NamedTensors,
    ) -> Result<NamedTensors> {
        let ports = self.expanded.graph().interface();
        let describe =
            |name: &str, ty: &Type| json!({ "name": name, "dataType": ty.dtype.name(), "shape": ty.sizes() });
        let fed = self.input_names.iter().zip(inputs.values().filter(|tensor| !tensor.is_empty()));
        let fed = fed.filter_map(|(name, tensor)| {
            let ty = ports.inputs.get(name)?;
            let mut input = describe(name, ty);
            input["hex"] = to_hex(&tensor.cast(ty.dtype)).into();
            Some(input)
        });
        let wanted = ports.outputs.iter().map(|(name, ty)| describe(name, ty));
        let order = json!({ "inputs": fed.collect_vec(), "outputs": wanted.collect_vec() });
        let answers: Vec<String> =
            serde_json::from_value(browser.script(self.folder.path(), DISPATCH, order)?).unwrap();

        let mut outputs = like.clone();
        let computed = outputs.values_mut().filter(|tensor| !tensor.is_empty());
        for (output, (ty, hex)) in computed.zip_eq(ports.outputs.values().zip(answers)) {
            let tensor = Tensor::from_bytes(ty.dtype, ty.sizes().unwrap(), from_hex(&hex))?;
            *output = if output.dtype().is_webnn() { tensor } else { tensor.cast(output.dtype()) };
        }
        Ok(outputs)
    }
}
