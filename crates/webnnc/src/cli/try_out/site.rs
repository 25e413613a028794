//! The files of the page. It needs no server but for them, so it also works from any static host.

use std::fs;
use std::path::Path;

use itertools::Itertools;
use serde_json::{Value as Json, json};
use webnnc_browser::Files;
use webnnc_ir::{Bindings, Context, DType, NamedTensors, Result, Tensor};

use crate::verify::compare::Tolerance;
use crate::verify::loss::Saving;

const PAGE: [(&str, &str); 3] = [
    ("index.html", include_str!("page.html")),
    ("page.js", include_str!("page.js")),
    ("judge.js", include_str!("judge.js")),
];

/// A compiled module, what to run it on, and what it must give.
pub(super) struct Exercise<'a> {
    pub module: &'a Path,
    pub dims: Bindings,
    pub inputs: &'a NamedTensors,
    pub expected: &'a NamedTensors,
    pub tolerance: Tolerance,
    pub saving: Option<Saving>,
}

pub(super) struct Pages(Files);

impl Pages {
    pub fn new() -> Self {
        Self(PAGE.into_iter().map(|(name, text)| (name.into(), text.as_bytes().to_vec().into())).collect())
    }

    /// Puts an exercise in a folder of the site, and describes it for the page.
    pub fn add(&mut self, folder: &str, exercise: Exercise) -> Result<Json> {
        let Exercise { module, dims, inputs, expected, tolerance, saving } = exercise;
        self.add_module(folder, module).context(|| "cannot read the module")?;
        let input = |(index, (name, tensor)): (usize, (&String, &Tensor))| {
            self.add_tensor(format!("{folder}/input-{index}.bin"), name, tensor)
        };
        let inputs = inputs.iter().enumerate().map(input).collect_vec();
        let output = |(index, (name, tensor)): (usize, (&String, &Tensor))| {
            let readable =
                if tensor.dtype() == DType::F16 { tensor.cast(DType::F32) } else { tensor.clone() };
            let mut port = self.add_tensor(format!("{folder}/output-{index}.bin"), name, &readable);
            port["limit"] = json!(tolerance.limit_for(tensor));
            port["predictsTokens"] = saving.is_some_and(|saving| saving.predicts_tokens(name, tensor)).into();
            port
        };
        let outputs = expected.iter().enumerate().map(output).collect_vec();
        Ok(
            json!({ "module": format!("{folder}/model.js"), "dims": dims, "inputs": inputs, "outputs": outputs }),
        )
    }

    fn add_module(&mut self, folder: &str, module: &Path) -> std::io::Result<()> {
        for entry in fs::read_dir(module)? {
            let entry = entry?;
            self.0
                .insert(format!("{folder}/{}", entry.file_name().display()), fs::read(entry.path())?.into());
        }
        Ok(())
    }

    fn add_tensor(&mut self, file: String, name: &str, tensor: &Tensor) -> Json {
        self.0.insert(file.clone(), tensor.bytes().clone());
        json!({ "name": name, "dataType": tensor.dtype().name(), "shape": tensor.shape(), "file": file })
    }

    pub fn finish(mut self, plan: &Json) -> Files {
        self.0.insert("plan.json".into(), plan.to_string().into_bytes().into());
        self.0
    }
}
