//! Inputs and expected outputs in the layout of ONNX's tests.

use std::path::{Path, PathBuf};

use itertools::Itertools;
use webnnc_ir::{NamedTensors, Result, error};

use super::reference::Reference;

pub(crate) struct DataSet {
    pub folder: PathBuf,
    pub inputs: NamedTensors,
    pub outputs: NamedTensors,
}

/// The set in `folder`, or each `test_data_set_N` under it. An input that a set lacks has its default.
pub(crate) fn read(folder: &Path, model: &Reference) -> Result<Vec<DataSet>> {
    let graph = &model.graphs[0];
    let input_names = graph.inputs().iter().map(|port| &port.name);
    let input_names = input_names.chain(model.defaults.constants.keys()).collect_vec();
    let output_names = graph.outputs().iter().map(|port| &port.name).collect_vec();
    let numbered =
        (0..).map(|index| folder.join(format!("test_data_set_{index}"))).take_while(|set| set.is_dir());
    let folders: Vec<PathBuf> =
        if folder.join("output_0.pb").is_file() { vec![folder.into()] } else { numbered.collect() };
    let set = |folder: PathBuf| {
        let inputs = model.defaults.complete(tensors(&folder, "input", &input_names)?)?;
        let outputs = tensors(&folder, "output", &output_names)?;
        Ok(DataSet { folder, inputs, outputs })
    };
    let sets: Vec<DataSet> = folders.into_iter().map(set).collect::<Result<_>>()?;
    if sets.is_empty() || sets.iter().any(|set| set.outputs.is_empty()) {
        return Err(error!("{} has no expected outputs", folder.display()).with_help(
            "give a folder with input_0.pb, output_0.pb and so on, or with test_data_set_0 in it",
        ));
    }
    Ok(sets)
}

/// A tensor goes with the port of its name, or without a name, with the port at its number.
fn tensors(folder: &Path, kind: &str, ports: &[&String]) -> Result<NamedTensors> {
    let files =
        (0..).map(|index| folder.join(format!("{kind}_{index}.pb"))).take_while(|file| file.is_file());
    let named = |(index, file): (usize, PathBuf)| {
        let (name, tensor) = webnnc_onnx::read_tensor(&file)?;
        let port = if name.is_empty() { ports.get(index) } else { ports.iter().find(|port| ***port == name) };
        let port =
            port.ok_or_else(|| error!("{}: the model has no such {kind} as {name:?}", file.display()))?;
        Ok((port.to_string(), tensor))
    };
    files.enumerate().map(named).collect()
}
