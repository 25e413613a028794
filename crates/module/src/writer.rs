//! Writing a module's files. All but `model.js` and `model.d.ts` are named by their content.

use std::path::Path;

use itertools::Itertools;
use webnnc_format::staging::Staging;
use webnnc_ir::{Constant, Result};
use xxhash_rust::xxh3::xxh3_64;

use crate::definition::{Definition, WasmFiles};
use crate::runtime::{self, Part};
use crate::syntax::{list, string};
use crate::{BANNER, Description, ModuleOptions, WasmPart, WebnnPart, Weights, declarations, shards};

const SCRIPT: &str = "model.js";
const DECLARATIONS: &str = "model.d.ts";

#[derive(Clone, Copy, Debug)]
pub struct ModuleSize {
    pub script_bytes: u64,
    pub weight_bytes: u64,
    pub weight_files: usize,
    /// What WebAssembly downloads beside those: its script, and one variant of its kernels.
    pub wasm_bytes: u64,
    /// WebNN's weights, with the quantized ones expanded.
    pub webnn_weight_memory: u64,
}

/// The weights come first, since the back ends' code names them by their places.
pub struct ModuleWriter<'a> {
    staging: Staging,
    options: &'a ModuleOptions,
    pub weights: Weights,
    files: Vec<String>,
}

impl<'a> ModuleWriter<'a> {
    /// Stores each back end's constants, which are in order of use.
    pub fn new(
        folder: &Path,
        options: &'a ModuleOptions,
        webnn: &[Constant],
        wasm: &[Constant],
    ) -> Result<Self> {
        let staging = Staging::new(folder)?;
        staging.check_generated(&[SCRIPT, DECLARATIONS])?;
        let weights = shards::write(webnn, wasm, &staging, options)?;
        let files = weights.shards.iter().map(|shard| shard.name.clone()).unique().collect();
        Ok(Self { staging, options, weights, files })
    }

    fn add(&mut self, stem: &str, extension: &str, contents: &[u8]) -> Result<String> {
        let name = format!("{stem}-{:016x}.{extension}", xxh3_64(contents));
        self.staging.write(&name, contents)?;
        self.files.push(name.clone());
        Ok(name)
    }

    fn add_wasm(&mut self, part: &WasmPart, description: &Description) -> Result<(WasmFiles, usize)> {
        let lengths = self.weights.entries.iter().map(|entry| entry.length).join(", ");
        let names = list(description.given().keys().map(|name| string(name)));
        let (runtime, class) = match description.generator {
            Some(_) => (Part::Decoder, "Decoder"),
            None => (Part::Server, "Instance"),
        };
        let script = format!(
            "{BANNER}\n{}\n{}\nexport const Engine = WasmEngine;\n\
             export const serve = server({class}, {{\n  schedule,\n  inputs: {names},\n  lengths: [{lengths}],\n}});\n",
            runtime::code([Part::Wasm, runtime]),
            part.script,
        );
        let files = WasmFiles {
            script: self.add("wasm", "js", script.as_bytes())?,
            plain: self.add("kernels", "wasm", &part.plain)?,
            relaxed: part.relaxed.as_ref().map(|bytes| self.add("kernels", "wasm", bytes)).transpose()?,
            sharing_flag: part.sharing_flag,
        };
        Ok((files, script.len() + part.plain.len()))
    }

    /// Moves the module into its folder, and removes the files that only its predecessor used.
    pub fn finish(
        mut self,
        description: &Description,
        webnn: Option<&WebnnPart>,
        wasm: Option<&WasmPart>,
    ) -> Result<ModuleSize> {
        let weight_files = self.files.len();
        let (wasm, wasm_bytes) = wasm.map(|part| self.add_wasm(part, description)).transpose()?.unzip();
        let node_names = |part: &WebnnPart| {
            let runs =
                part.calls.iter().dedup_with_count().map(|(count, origin)| (count, origin.to_string()));
            serde_json::json!(runs.collect_vec()).to_string()
        };
        let parts = std::iter::successors(webnn, |part| part.prelude.as_deref());
        let named = |part| self.add("nodes", "json", node_names(part).as_bytes()).map(|file| (part, file));
        let webnn = parts.map(named).try_collect()?;
        let definition =
            Definition { description, options: self.options, weights: &self.weights, webnn, wasm };
        let script = format!("{BANNER}\n{}\n{}", runtime::code(definition.runtime()), definition.generate());
        self.staging.write(SCRIPT, &script)?;
        self.staging.write(
            DECLARATIONS,
            format!("{BANNER}\n{}", declarations::generate(description, self.options)),
        )?;
        let size = ModuleSize {
            script_bytes: script.len() as u64,
            weight_bytes: self.weights.shards.iter().map(|shard| shard.length as u64).sum(),
            weight_files,
            wasm_bytes: wasm_bytes.unwrap_or(0) as u64,
            webnn_weight_memory: definition.webnn_weight_memory() as u64,
        };
        let names =
            self.files.iter().map(String::as_str).unique().chain([DECLARATIONS, SCRIPT]).collect_vec();
        self.staging.commit(&names, |script| named_in(script).collect())?;
        Ok(size)
    }
}

/// The files of ours that a script lists. The user's own text is always in double quotes.
fn named_in(script: &str) -> impl Iterator<Item = &str> {
    let is_ours = |name: &&str| {
        let Some((stem, rest)) = name.split_once('-') else { return false };
        let (hash, extension) = rest.split_once('.').unwrap_or_default();
        let kinds = [("weights", "bin"), ("wasm", "js"), ("kernels", "wasm"), ("nodes", "json")];
        kinds.contains(&(stem, extension))
            && hash.len() == 16
            && hash.bytes().all(|byte| byte.is_ascii_hexdigit())
    };
    script.lines().filter(|line| !line.contains('"')).flat_map(|line| line.split(['\'', '/'])).filter(is_ours)
}
