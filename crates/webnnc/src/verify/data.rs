//! Inputs and expected outputs in the layout of ONNX's tests.

use std::path::{Path, PathBuf};

use webnnc_ir::{Graph, NamedTensors, Port, Result, error};

pub(crate) struct DataSet {
    pub folder: PathBuf,
    pub inputs: NamedTensors,
    pub outputs: NamedTensors,
}

/// The set in `folder`, or each `test_data_set_N` under it.
pub(crate) fn read(folder: &Path, graph: &Graph) -> Result<Vec<DataSet>> {
    let numbered =
        (0..).map(|index| folder.join(format!("test_data_set_{index}"))).take_while(|set| set.is_dir());
    let folders: Vec<PathBuf> =
        if folder.join("output_0.pb").is_file() { vec![folder.into()] } else { numbered.collect() };
    let set = |folder: PathBuf| {
        let (inputs, outputs) =
            (tensors(&folder, "input", graph.inputs())?, tensors(&folder, "output", graph.outputs())?);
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
fn tensors(folder: &Path, kind: &str, ports: &[Port]) -> Result<NamedTensors> {
    let files =
        (0..).map(|index| folder.join(format!("{kind}_{index}.pb"))).take_while(|file| file.is_file());
    let named = |(index, file): (usize, PathBuf)| {
        let (name, tensor) = webnnc_onnx::read_tensor(&file)?;
        let port =
            if name.is_empty() { ports.get(index) } else { ports.iter().find(|port| port.name == name) };
        let port =
            port.ok_or_else(|| error!("{}: the model has no such {kind} as {name:?}", file.display()))?;
        Ok((port.name.clone(), tensor))
    };
    files.enumerate().map(named).collect()
}
