//! A folder with all that the page needs to run one case on each engine.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde::de::DeserializeOwned;
use serde_json::{Value as Json, json};
use tempfile::TempDir;
use webnnc_browser::Browser;
use webnnc_onnx::{Model, read_tensor};
use xshell::{Shell, cmd};

use super::{Case, memory, stand_ins};
use xtask::{setup, tools};

pub const PEER: &str = "onnxruntime-web@1.31.1";

/// A browser is busy with itself for about this long after its page has opened.
const START_UP: Duration = Duration::from_secs(1);

/// The folder of an npm package, which is fetched once.
pub fn package(sh: &Shell, name: &str) -> Result<PathBuf> {
    let folder = tools().join(name.replace('/', "-"));
    setup::cached(sh, &folder, name, || {
        let _inside = sh.push_dir(&folder);
        setup::unpack(sh, name)
    })?;
    Ok(folder)
}

pub struct Site {
    pub folder: TempDir,
    /// The page's `Case`.
    pub model: Json,
}

impl Site {
    pub fn new(sh: &Shell, webnnc: &Path, case: &Case, flags: &[String]) -> Result<Self> {
        let (folder, peer) = (tempfile::tempdir()?, package(sh, PEER)?);
        let (site, source) = (folder.path(), case.model());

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
            .chain(sh.read_dir("xtask/page")?)
            .chain([source])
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
        let model = json!({ "dims": dims, "inputs": inputs, "output": save("output_0.pb".into(), "expected".into())?, "externalData": external, "isMadeUp": stand_ins::is_made_up(case) });
        let site = Self { folder, model };
        site.compile(sh, webnnc, case, flags)?;
        Ok(site)
    }

    /// Writes the module, or replaces it.
    pub fn compile(&self, sh: &Shell, webnnc: &Path, case: &Case, flags: &[String]) -> Result<()> {
        let (source, module) = (case.model(), self.folder.path().join("module"));
        let compile = cmd!(sh, "{webnnc} compile {source} -o {module} {flags...}");
        Ok(compile.quiet().ignore_stdout().ignore_stderr().run()?)
    }

    /// The size of the weight files.
    pub fn weight_bytes(&self, sh: &Shell) -> Result<u64> {
        let files = sh.read_dir(self.folder.path().join("module"))?.into_iter();
        let weights = files.filter(|file| file.extension().is_some_and(|end| end == "bin"));
        weights.map(|file| Ok(file.metadata()?.len())).sum()
    }

    /// Calls one of the page's scripts in a fresh browser. Also gives the most memory that it added, in bytes.
    pub fn call<T: DeserializeOwned>(&self, sh: &Shell, script: &str, job: Json) -> Result<(T, f64)> {
        self.call_in(&setup::browser(sh)?, script, job)
    }

    /// As `call`, in a fresh Node.js.
    pub fn call_on_dawn<T: DeserializeOwned>(&self, sh: &Shell, script: &str, mut job: Json) -> Result<T> {
        job["model"] = self.model.clone();
        let job = job.to_string();
        let script = self.folder.path().join(format!("{script}.js"));
        sh.write_file(script.with_file_name("package.json"), r#"{ "type": "module" }"#)?;
        let output = cmd!(sh, "node xtask/dawn.js {script} {job}").quiet().ignore_status().output()?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        let printed = String::from_utf8(output.stdout)?;
        serde_json::from_str(printed.lines().last().unwrap_or_default()).context("the script's answer")
    }

    pub fn call_in<T: DeserializeOwned>(
        &self,
        browser: &Path,
        script: &str,
        mut job: Json,
    ) -> Result<(T, f64)> {
        let body = format!("return (await import(`${{base}}{script}.js`)).default(argument);");
        job["model"] = self.model.clone();
        let mut browser = Browser::launch(browser)?;
        std::thread::sleep(START_UP);
        let (answer, memory) = memory::peak_growth(|| browser.script(self.folder.path(), &body, job));
        Ok((serde_json::from_value(answer?).context("the page's answer")?, memory))
    }
}
