//! The runs that `verify` and `try` check: on given data, or on seeded inputs against the evaluator.

use std::path::{Path, PathBuf};

use itertools::Itertools;
use webnnc_ir::{Bindings, Graph, NamedTensors, Result, error, eval};

use super::flags::parse_dim;
use crate::verify::{data, seeded};

/// One run to check.
pub(super) struct Trial {
    /// Where the expected outputs are from, if not from the evaluator.
    pub data: Option<PathBuf>,
    pub sizes: Bindings,
    pub inputs: NamedTensors,
    pub expected: NamedTensors,
}

impl Trial {
    /// One for each data set in the folder, which has at least one.
    pub fn read_all(graph: &Graph, folder: &Path) -> Result<Vec<Self>> {
        let trial = |set: data::DataSet| {
            let sizes = graph.sizes_of(&set.inputs)?;
            Ok(Self { data: Some(set.folder), sizes, inputs: set.inputs, expected: set.outputs })
        };
        data::read(folder, graph)?.into_iter().map(trial).collect()
    }

    pub fn seeded(graph: &Graph, sizes: &Bindings, seed: u64) -> Result<Self> {
        check_sizes(graph, sizes)?;
        let bound = graph.bind(sizes)?;
        let inputs = seeded::inputs(&bound, seed)?;
        Ok(Self { data: None, sizes: sizes.clone(), expected: eval::run(&bound, &inputs)?, inputs })
    }
}

pub(super) fn parse_sizes(text: &str) -> Result<Bindings, String> {
    text.split(',').map(parse_dim).collect()
}

/// `--dims` must name exactly the open dimensions.
fn check_sizes(graph: &Graph, sizes: &Bindings) -> Result<()> {
    let open = graph.symbols();
    let flag = open.iter().map(|name| format!("{name}=N")).join(",");
    let missing =
        open.iter().filter(|&&name| !sizes.contains_key(name)).map(|name| format!("{name:?}")).join(", ");
    if let Some(unknown) = sizes.keys().find(|name| !open.contains(name.as_str())) {
        let help = if open.is_empty() { "leave out --dims".into() } else { format!("give --dims {flag}") };
        return Err(error!("the model has no open dimension {unknown:?}").with_help(help));
    }
    if !missing.is_empty() {
        return Err(error!("seeded inputs need a size for {missing}")
            .with_help(format!("give --dims {flag}, or pin each with --override-dim, or give --data")));
    }
    Ok(())
}
