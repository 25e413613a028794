//! LiteRT.js as a peer. Its model is the one that Chromium builds from our WebNN graph.

use anyhow::{Context, Result};
use serde_json::{Value as Json, json};
use xshell::{Shell, cmd};

use super::site::{Site, package};
use xtask::setup;

const CORE: &str = "@litertjs/core@2.5.3";
const UTILITIES: &str = "@litertjs/wasm-utils@2.5.3";

/// Puts the library and `model.tflite` on the site.
pub fn install(sh: &Shell, site: &Site) -> Result<()> {
    let (core, folder) = (package(sh, CORE)?, site.folder.path());
    let library = sh.read_file(core.join("dist/index.js"))?;
    sh.write_file(
        folder.join("litert.js"),
        library.replace("@litertjs/wasm-utils", "./litert-utilities.js"),
    )?;
    sh.copy_file(package(sh, UTILITIES)?.join("dist/index.js"), folder.join("litert-utilities.js"))?;
    sh.read_dir(core.join("wasm"))?.into_iter().try_for_each(|file| sh.copy_file(file, folder))?;

    let (dumps, launcher) = (sh.create_dir(folder.join("dumps"))?, folder.join("launch"));
    let (browser, flag) = (setup::browser(sh)?, format!("--webnn-tflite-dump-model={}", dumps.display()));
    sh.write_file(&launcher, format!("#!/bin/sh\nexec {browser:?} {flag:?} \"$@\"\n"))?;
    cmd!(sh, "chmod +x {launcher}").quiet().run()?;
    site.call_in::<Json>(&launcher, "inference", json!({ "engine": "webnn" }))?;
    let size = |file: &std::path::PathBuf| file.metadata().map_or(0, |about| about.len());
    let model = sh.read_dir(dumps)?.into_iter().max_by_key(size).context("the browser wrote no model")?;
    Ok(sh.copy_file(model, folder.join("model.tflite"))?)
}
