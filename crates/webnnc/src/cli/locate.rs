//! `webnnc locate`, which the npm package's plugins call. Its JSON may change with any version.

use std::path::{Path, PathBuf};

use clap::Args;
use itertools::Itertools;
use serde_json::{Value as Json, json};
use webnnc_onnx::Model;
use webnnc_onnx::proto::{DimensionProto, ValueInfoProto};

use super::{model, output};
use crate::error::{InFile, Result};

/// Download a file if need be, and print its path. For an ONNX model, add its data files and its ports
#[derive(Args)]
pub(super) struct Locate {
    /// A file, or hf:OWNER/REPO[/FILE][@REVISION]
    model: PathBuf,

    /// List the files of hf:OWNER/REPO[@REVISION] instead
    #[arg(long)]
    list: bool,
}

impl Locate {
    pub fn run(self) -> Result<()> {
        let answer = match self.list {
            true => json!(model::list(&self.model)?),
            false => describe(&model::fetch(&self.model)?)?,
        };
        output::json(&answer);
        Ok(())
    }
}

fn describe(file: &Path) -> Result<Json> {
    let path = file.display().to_string();
    if file.extension().is_none_or(|extension| extension != "onnx") {
        return Ok(json!({ "path": path }));
    }
    let model = Model::open(file).in_file(file)?;
    let graph = model.graph();
    let is_fed = |input: &&ValueInfoProto| graph.initializer.iter().all(|weight| weight.name != input.name);
    Ok(json!({
        "path": path,
        "dataFiles": model.external_files(),
        "inputs": graph.input.iter().filter(is_fed).map(port).collect_vec(),
        "outputs": graph.output.iter().map(port).collect_vec(),
    }))
}

/// Its name, and each size or its name, as the file declares them.
fn port(info: &ValueInfoProto) -> Json {
    let shape = info.r#type.as_ref().and_then(|ty| ty.tensor_type.as_ref()?.shape.as_ref());
    let size = |dim: &DimensionProto| match dim.dim_value {
        Some(size @ 0..) => json!(size),
        _ => json!(dim.dim_param),
    };
    json!([info.name, shape.iter().flat_map(|shape| &shape.dim).map(size).collect_vec()])
}
