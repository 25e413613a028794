//! Saving a fault as a small graph with its test data.

use std::path::Path;

use itertools::Itertools;
use webnnc_format::document::{Description, Style};
use webnnc_format::weights::write_safetensors;
use webnnc_ir::Result;
use webnnc_onnx::proto::Message;
use webnnc_onnx::{shell_word, tensor_proto};

use crate::cli::files::Files;
use crate::source;
use crate::verify::compare::Tolerance;
use crate::verify::locate::Probe;
use crate::verify::subgraph::RESULT;

/// Returns the command that shows the fault again.
pub(super) fn save(folder: &Path, probe: &Probe, backend: &str) -> Result<String> {
    let graph = source::expanded(probe.subgraph.graph.clone())?;
    let Description { document, tensors, .. } = Description::new(&graph, Style::default())?;
    let (mut files, model) = (Files::default(), folder.join("model.webnn"));
    files.add(&model, |out| write!(out, "{document}"))?;
    if !tensors.is_empty() {
        files.add(&folder.join("model.safetensors"), |out| write_safetensors(out, &tensors))?;
    }
    let inputs = probe.subgraph.inputs.iter().enumerate();
    let inputs =
        inputs.map(|(index, (name, tensor))| (format!("input_{index}.pb"), tensor_proto(name, tensor)));
    for (file, proto) in inputs.chain([("output_0.pb".into(), tensor_proto(RESULT, &probe.expected))]) {
        files.add(&folder.join(file), |out| out.write_all(&proto.encode_to_vec()))?;
    }
    files.commit()?;

    let Tolerance { relative, absolute, norm, .. } = probe.tolerance;
    let flags = [("rtol", relative), ("atol", absolute), ("norm-limit", norm)];
    let flags = flags.iter().filter_map(|(flag, limit)| Some(format!(" --{flag} {}", (*limit)?))).join("");
    let [model, folder] = [&model, folder].map(|path| shell_word(&path.to_string_lossy()));
    Ok(format!("webnnc verify {model} --data {folder} --backend {backend}{flags}"))
}
