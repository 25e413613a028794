//! The runs that `verify` and `try` check: on given data, or on seeded inputs against the evaluator.

use std::path::{Path, PathBuf};

use itertools::Itertools;
use webnnc_ir::{Bindings, NamedTensors, Result, error};

use super::flags::parse_dim;
use crate::verify::data;
use crate::verify::reference::Reference;

/// One run to check.
pub(super) struct Trial {
    /// Where the expected outputs are from, if not from the evaluator.
    pub data: Option<PathBuf>,
    /// None if two inputs give one dimension different sizes.
    pub sizes: Option<Bindings>,
    pub inputs: NamedTensors,
    pub expected: NamedTensors,
}

impl Trial {
    /// One for each data set in the folder, which has at least one.
    pub fn read_all(model: &Reference, folder: &Path) -> Result<Vec<Self>> {
        let trial = |data::DataSet { folder, inputs, outputs }| {
            model.bind(&inputs)?;
            Ok(Self { data: Some(folder), sizes: model.sizes_of(&inputs), inputs, expected: outputs })
        };
        data::read(folder, model)?.into_iter().map(trial).collect()
    }

    pub fn seeded(model: &Reference, sizes: &Bindings, seed: u64) -> Result<Self> {
        check_sizes(model, sizes)?;
        let inputs = model.seeded_inputs(sizes, seed)?;
        // The inputs add the sizes of defaults, but may lack one that they hold only in a formula.
        let sizes = model.sizes_of(&inputs).map(|own| sizes.clone().into_iter().chain(own).collect());
        Ok(Self { data: None, sizes, expected: model.run(&inputs)?, inputs })
    }
}

pub(super) fn parse_sizes(text: &str) -> Result<Bindings, String> {
    text.split(',').map(parse_dim).collect()
}

/// `--dims` must name exactly the open dimensions.
fn check_sizes(model: &Reference, sizes: &Bindings) -> Result<()> {
    let open = model.symbols();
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
