//! Opening a model, whatever its format.

use std::collections::BTreeSet;
use std::path::Path;

use itertools::Itertools;
use webnnc_ir::{Bindings, Graph, Symbol, error};
use webnnc_onnx::{ImportOptions, Model};

use crate::Options;
use crate::error::{InFile, Result};

/// The model's graph, with the dimensions that the options pin.
pub(crate) fn open(path: &Path, options: &Options) -> Result<Graph> {
    let model = Model::open(path).in_file(path)?;
    let dims = pinned(options, &model.dimensions(), &model.hinted_dimensions()).in_file(path)?;
    model.import(&ImportOptions { dims }).in_file(path)
}

/// A name that the model never uses is most likely mistyped, so it is an error.
fn pinned(
    options: &Options,
    open: &BTreeSet<Symbol>,
    hinted: &BTreeSet<Symbol>,
) -> webnnc_ir::Result<Bindings> {
    if let Some(unknown) =
        options.dims.keys().find(|name| !open.contains(name.as_str()) && !hinted.contains(name.as_str()))
    {
        let help = match open.iter().map(|name| format!("{name:?}")).join(", ") {
            none if none.is_empty() => "its sizes are all fixed, so leave out --override-dim".into(),
            names => format!("its dimensions are {names}"),
        };
        return Err(error!("the model has no dimension {unknown:?}").with_help(help));
    }
    Ok(options.shared_dims.clone().into_iter().chain(options.dims.clone()).collect())
}
