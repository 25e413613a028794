//! Node.js and webpack take a `.js` file for an ES module or for CommonJS by the nearest `package.json`.

use std::fs;
use std::path::{Path, PathBuf, absolute};

use serde_json::Value as Json;

use crate::BANNER_START;

pub(crate) const MANIFEST: &str = "package.json";
pub(crate) const OF_MODULES: &str = "{ \"type\": \"module\" }\n";

const SCRIPT_EXTENSIONS: [&str; 6] = ["js", "jsx", "ts", "tsx", "svelte", "vue"];

/// A manifest would replace the user's own, or change what their scripts in and under this folder mean.
pub(crate) fn may_add_manifest(folder: &Path) -> bool {
    let is_users = |path: PathBuf| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let is_script = SCRIPT_EXTENSIONS.iter().any(|&known| path.extension() == Some(known.as_ref()));
        let is_generated = || fs::read(&path).is_ok_and(|text| text.starts_with(BANNER_START.as_bytes()));
        name == MANIFEST || (path.is_dir() && !name.starts_with('.')) || (is_script && !is_generated())
    };
    fs::read_dir(folder).is_ok_and(|entries| !entries.flatten().map(|entry| entry.path()).any(is_users))
}

/// The manifest that makes this folder's scripts CommonJS, if one does.
pub(crate) fn commonjs_manifest(folder: &Path) -> Option<PathBuf> {
    let nearest =
        absolute(folder).ok()?.ancestors().map(|up| up.join(MANIFEST)).find(|path| path.exists())?;
    let text = fs::read_to_string(&nearest).ok()?;
    let manifest: Json = serde_json::from_str(text.trim_start_matches('\u{feff}')).ok()?;
    (manifest["type"] == "commonjs").then_some(nearest)
}
