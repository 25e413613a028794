//! The runs that `verify` and `try` check: on given data, or on seeded inputs against the evaluator.

use std::path::{Path, PathBuf};

use itertools::Itertools;
use webnnc_ir::{Bindings, NamedTensors, Result, error};

use super::flags::parse_dim;
use crate::verify::reference::Reference;
use crate::verify::{data, sizes};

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

    /// At the first sizes that the model runs at, for the dimensions that are not given.
    pub fn seeded(model: &Reference, given: &Bindings, seed: u64) -> Result<Self> {
        check_names(model, given)?;
        let mut first_failure = None;
        for sizes in sizes::candidates(model, given) {
            match Self::seeded_at(model, &sizes, seed) {
                Ok(trial) => return Ok(trial),
                Err(error) => _ = first_failure.get_or_insert((sizes, error)),
            }
        }
        let (sizes, error) = first_failure.expect("there is always a candidate");
        let tried = sizes.iter().map(|(name, size)| format!("{name}={size}")).join(",");
        let or_sizes = if tried.is_empty() { tried } else { format!(", or other sizes than --dims {tried}") };
        Err(error.with_help(format!("give real inputs with --data{or_sizes}")))
    }

    fn seeded_at(model: &Reference, sizes: &Bindings, seed: u64) -> Result<Self> {
        let inputs = model.seeded_inputs(sizes, seed)?;
        // The inputs add the sizes of defaults, but may lack one that they hold only in a formula.
        let sizes = model.sizes_of(&inputs).map(|own| sizes.clone().into_iter().chain(own).collect());
        Ok(Self { data: None, sizes, expected: model.run(&inputs)?, inputs })
    }
}

pub(super) fn parse_sizes(text: &str) -> Result<Bindings, String> {
    text.split(',').map(parse_dim).collect()
}

/// `--dims` must name only open dimensions.
fn check_names(model: &Reference, sizes: &Bindings) -> Result<()> {
    let open = model.symbols();
    let flag = open.iter().map(|name| format!("{name}=N")).join(",");
    if let Some(unknown) = sizes.keys().find(|name| !open.contains(name.as_str())) {
        let help = if open.is_empty() { "leave out --dims".into() } else { format!("give --dims {flag}") };
        return Err(error!("the model has no open dimension {unknown:?}").with_help(help));
    }
    Ok(())
}
