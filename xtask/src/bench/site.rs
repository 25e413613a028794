//! A folder with all that the page needs to run one case on each engine.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, Result};
use serde_json::{Value as Json, json};
use tempfile::TempDir;
use webnnc_browser::Browser;
use webnnc_onnx::{Model, read_tensor};
use xshell::{Shell, cmd};

use super::Case;
use crate::{setup, tools};

const PEER: &str = "onnxruntime-web@1.31.1";

pub struct Site {
    folder: TempDir,
    /// The page's `Case`.
    pub model: Json,
}

impl Site {
    pub fn new(sh: &Shell, webnnc: &Path, case: &Case, flags: &[String]) -> Result<Self> {
        let (folder, peer) = (tempfile::tempdir()?, tools().join("onnxruntime-web"));
        setup::cached(sh, &peer, PEER, || {
            let _inside = sh.push_dir(&peer);
            setup::unpack(sh, PEER)
        })?;
        let (site, source) = (folder.path(), case.model());
        cmd!(sh, "{webnnc} compile {source} -o {site}/module {flags...}")
            .quiet()
            .ignore_stdout()
            .ignore_stderr()
            .run()?;

        let onnx = Model::open(&source)?;
        let entries = onnx.graph().initializer.iter().flat_map(|tensor| &tensor.external_data);
        let external: BTreeSet<_> =
            entries.filter(|entry| entry.key == "location").map(|entry| &entry.value).collect();
        let runtime = sh
            .read_dir(peer.join("dist"))?
            .into_iter()
            .filter(|file| file.extension().is_some_and(|end| end != "map"));
        for file in runtime
            .chain(external.iter().map(|name| case.folder.join(name)))
            .chain([source, "xtask/bench.js".into()])
        {
            sh.copy_file(file, site)?;
        }

        let data = case.folder.join("test_data_set_0");
        let save = |from: String, to: String| {
            let (name, tensor) = read_tensor(&data.join(from))?;
            sh.write_file(site.join(to), &**tensor.bytes())?;
            Ok(json!({ "name": name, "dataType": tensor.dtype().name(), "shape": tensor.shape() }))
        };
        let numbers = (0..).take_while(|index| data.join(format!("input_{index}.pb")).exists());
        let inputs: Vec<Json> = numbers
            .map(|index| save(format!("input_{index}.pb"), format!("input{index}")))
            .collect::<Result<_>>()?;
        let dims: Json = case
            .dims_file()
            .map_or(Ok(json!({})), |file| anyhow::Ok(serde_json::from_str(&sh.read_file(file)?)?))?;
        let model = json!({ "dims": dims, "inputs": inputs, "output": save("output_0.pb".into(), "expected".into())?, "externalData": external });
        Ok(Self { folder, model })
    }

    /// Calls a function of `bench.js` in a fresh browser.
    pub fn call<T: serde::de::DeserializeOwned>(&self, sh: &Shell, function: &str, job: Json) -> Result<T> {
        let script = format!("return (await import(`${{base}}bench.js`)).{function}(argument);");
        let answer = Browser::launch(&setup::browser(sh)?)?.script(self.folder.path(), &script, job)?;
        serde_json::from_value(answer).context("the page's answer")
    }
}
