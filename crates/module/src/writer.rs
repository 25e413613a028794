//! Writing a module's files. Those that `model.js` names are named by their content.

use std::path::{Path, PathBuf};

use indexmap::IndexSet;
use itertools::Itertools;
use webnnc_format::staging::Staging;
use webnnc_ir::{Constant, Result};
use xxhash_rust::xxh3::xxh3_64;

use crate::definition::{BackendCode, BackendEntry, Definition, Linking};
use crate::package::{self, MANIFEST};
use crate::weights::{Piece, WeightFile, write_files};
use crate::{BANNER, BackendInfo, Description, Emitted, ModuleOptions, WeightTable, declarations};

const SCRIPT: &str = "model.js";
const DECLARATIONS: &str = "model.d.ts";
const STATIC_SCRIPT: &str = "model.static.js";
const STATIC_DECLARATIONS: &str = "model.static.d.ts";

/// In the order in which they are committed.
const ENTRY_POINTS: [&str; 4] = [DECLARATIONS, STATIC_DECLARATIONS, STATIC_SCRIPT, SCRIPT];

/// Starts the comment in which `model.js` declares its other files, for the next compile to remove.
const FILE_LIST: &str = "// Files: ";

/// One back end's share of a module.
pub struct Contribution<'a> {
    pub backend: &'static BackendInfo,
    /// Absent if it holds none of the model.
    pub emitted: Option<&'a Emitted>,
    /// Why it cannot hold the whole model.
    pub shortfall: Option<&'a str>,
    /// Present if it holds a part.
    pub rest: Option<Rest>,
}

/// Where the rest of a model is, after one back end's part.
#[derive(Clone, Copy)]
pub struct Rest {
    pub backend: &'static BackendInfo,
    /// Its place among that back end's rests.
    pub part: usize,
}

#[derive(Clone, Debug)]
pub struct ModuleSize {
    pub script_bytes: u64,
    pub weight_bytes: u64,
    pub weight_files: usize,
    /// For each contribution, the code that a visitor on its back end downloads, `model.js` included.
    pub code_bytes: Vec<u64>,
    /// The user's `package.json`, if it makes Node.js and webpack take the module for CommonJS.
    pub commonjs_manifest: Option<PathBuf>,
}

/// The weights come first, since the back ends' code names them by their places.
pub struct ModuleWriter<'a> {
    folder: &'a Path,
    staging: Staging,
    description: &'a Description,
    weights: WeightTable,
    weight_files: Vec<WeightFile>,
    default_files: Vec<WeightFile>,
    /// The files that have been written.
    names: IndexSet<String>,
}

impl<'a> ModuleWriter<'a> {
    /// `requests` has each back end's constants, in order of use. `emit` gets their places as soon as those are known,
    /// while the last weights are still being written.
    pub fn new<T>(
        folder: &'a Path,
        options: &ModuleOptions,
        description: &'a Description,
        requests: &[Vec<Constant>],
        emit: impl FnOnce(&WeightTable) -> Result<T>,
    ) -> Result<(Self, T)> {
        let staging = Staging::new(folder)?;
        staging.check_generated(&ENTRY_POINTS)?;
        let ((weights, emitted), weight_files) = write_files(&staging, options.shard_bytes, |store| {
            let weights = WeightTable::build(requests, options.progress.as_deref(), store)?;
            let emitted = emit(&weights)?;
            Ok((weights, emitted))
        })?;
        let ((), default_files) = write_files(&staging, options.shard_bytes, |store| {
            description.defaults.values().try_for_each(|value| store(Piece::new(value.bytes().clone())))
        })?;
        let names = weight_files.iter().chain(&default_files).map(|file| file.name.clone()).collect();
        Ok((Self { folder, staging, description, weights, weight_files, default_files, names }, emitted))
    }

    fn add(&mut self, stem: &str, extension: &str, contents: &[u8]) -> Result<String> {
        let name = format!("{stem}-{:016x}.{extension}", xxh3_64(contents));
        self.staging.write(&name, contents)?;
        self.names.insert(name.clone());
        Ok(name)
    }

    /// Writes a back end's files, and gives its entry in `model.js` and the bytes that a visitor fetches of them.
    fn add_backend<'c>(
        &mut self,
        part: &Contribution<'c>,
        placement: Placement,
    ) -> Result<(BackendEntry<'c>, usize)> {
        let mut entry = BackendEntry {
            name: part.backend.name,
            shortfall: part.shortfall,
            rest: part.rest,
            suitability: part.emitted.and_then(|emitted| emitted.suitability.as_ref()),
            code: None,
            files: Vec::new(),
        };
        let Some(Emitted { script, engine, is_worker, files, .. }) = part.emitted else {
            return Ok((entry, 0));
        };
        for asset in files {
            entry.files.push((asset.key, self.add(asset.stem, asset.extension, &asset.contents)?));
        }
        let mut fetched =
            files.iter().filter(|asset| asset.is_usually_fetched).map(|asset| asset.contents.len()).sum();
        entry.code = Some(if placement == Placement::InModelScript && !is_worker {
            BackendCode::Inline { script, engine }
        } else {
            let mut module = script.clone();
            module.code += &format!("\nexport {{ {} as Engine, program }};\n", module.imports.name(engine));
            let text = format!("{BANNER}\n{}", module.link()?);
            fetched += text.len();
            BackendCode::File { name: self.add(entry.name, "js", text.as_bytes())?, is_worker: *is_worker }
        });
        Ok((entry, fetched))
    }

    /// Moves the module into its folder, and removes the files that only its predecessor used.
    pub fn finish(mut self, contributions: &[Contribution]) -> Result<ModuleSize> {
        let weight_files = self.names.len();
        let placement = if contributions.len() == 1 { Placement::InModelScript } else { Placement::OwnFile };
        let added: Vec<_> =
            contributions.iter().map(|part| self.add_backend(part, placement)).try_collect()?;
        let (backends, fetched): (Vec<_>, Vec<_>) = added.into_iter().unzip();
        let definition = Definition {
            description: self.description,
            weight_files: &self.weight_files,
            weight_lengths: self.weights.lengths().to_vec(),
            default_files: &self.default_files,
            backends,
        };
        let script = format!(
            "{BANNER}{FILE_LIST}{}\n\n{}",
            self.names.iter().join(" "),
            definition.generate(Linking::Dynamic).link()?
        );
        self.staging.write(SCRIPT, &script)?;
        self.staging
            .write(DECLARATIONS, format!("{BANNER}\n{}", declarations::generate(self.description)))?;
        let static_script = definition.generate(Linking::Static).link()?;
        self.staging.write(STATIC_SCRIPT, format!("{BANNER}\n{static_script}"))?;
        self.staging.write(STATIC_DECLARATIONS, format!("{BANNER}\nexport * from './{SCRIPT}';\n"))?;

        let mut names = self.names.iter().map(String::as_str).collect_vec();
        if package::may_add_manifest(self.folder) {
            self.staging.write(MANIFEST, package::OF_MODULES)?;
            names.push(MANIFEST);
        }
        names.extend(ENTRY_POINTS);
        self.staging.commit(&names, declared_files)?;
        Ok(ModuleSize {
            script_bytes: script.len() as u64,
            weight_bytes: self
                .weight_files
                .iter()
                .chain(&self.default_files)
                .map(|file| file.length as u64)
                .sum(),
            weight_files,
            code_bytes: fetched.into_iter().map(|bytes| (script.len() + bytes) as u64).collect(),
            commonjs_manifest: package::commonjs_manifest(self.folder),
        })
    }
}

/// Where a back end's script goes. A visitor should download only one back end's.
#[derive(Clone, Copy, PartialEq)]
enum Placement {
    InModelScript,
    OwnFile,
}

/// The list may have been edited, so only names of our own form count.
fn declared_files(script: &str) -> Vec<&str> {
    let is_named_by_content = |name: &&str| {
        let parts = name.split_once('-').and_then(|(stem, rest)| Some((stem, rest.split_once('.')?)));
        parts.is_some_and(|(stem, (hash, extension))| {
            [stem, extension].iter().all(|word| word.bytes().all(|byte| byte.is_ascii_lowercase()))
                && hash.len() == 16
                && hash.bytes().all(|byte| byte.is_ascii_hexdigit())
        })
    };
    let list = script.lines().find_map(|line| line.strip_prefix(FILE_LIST)).unwrap_or_default();
    list.split_whitespace().filter(is_named_by_content).collect()
}
