//! Turns the JavaScript in `runtime/` into a table of minified declarations, from which `src/script.rs` links what
//! each script needs. Parsing here keeps the parser out of the compiler, and out of a compile's time.

mod source_file;

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::{env, fs};

use source_file::SourceFile;

const RUNTIME: &str = "runtime";

fn main() {
    println!("cargo::rerun-if-changed={RUNTIME}");
    let mut files = Vec::new();
    for path in scripts_in(Path::new(RUNTIME)) {
        load_with_imports(&path, &mut files);
    }
    let table = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets it")).join("declarations.rs");
    fs::write(table, declarations_table(&files)).expect("OUT_DIR is writable");
}

fn scripts_in(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).expect("the runtime is part of this crate");
    let mut paths: Vec<PathBuf> = entries.map(|entry| entry.expect("it can be listed").path()).collect();
    paths.sort();
    let scripts = |path: PathBuf| match path.extension() {
        _ if path.is_dir() => scripts_in(&path),
        Some(extension) if extension == "js" => vec![path],
        _ => Vec::new(),
    };
    paths.into_iter().flat_map(scripts).collect()
}

/// Adds a file after those that it imports, which is the order in which JavaScript evaluates them.
fn load_with_imports(path: &Path, files: &mut Vec<SourceFile>) {
    let path = path.canonicalize().unwrap_or_else(|cause| panic!("{}: {cause}", path.display()));
    if files.iter().any(|file| file.path == path) {
        return;
    }
    let file = SourceFile::read(path);
    for import in &file.imports {
        load_with_imports(import, files);
    }
    files.push(file);
}

/// A script has one scope for all the files, so a top-level name must mean one thing in all of them.
fn declarations_table(files: &[SourceFile]) -> String {
    let declarations =
        || files.iter().flat_map(|file| file.declarations.iter().map(move |each| (file, each)));
    let mut numbers = BTreeMap::new();
    for (number, (file, declaration)) in declarations().enumerate() {
        for name in &declaration.names {
            let is_new = numbers.insert(name, number).is_none();
            assert!(is_new, "{}: another file of the runtime declares `{name}` too", file.path.display());
        }
    }
    for file in files {
        if let Some(name) = file.globals.iter().find(|name| numbers.contains_key(name)) {
            panic!("{}: `{name}` is not imported, but another file declares it", file.path.display());
        }
    }

    let mut table = String::from("&[\n");
    for (file, declaration) in declarations() {
        let number_of = |name| {
            numbers.get(name).unwrap_or_else(|| panic!("{}: nothing declares `{name}`", file.path.display()))
        };
        let needs: Vec<_> = declaration.references.iter().map(number_of).collect();
        let exports = if declaration.is_exported { &declaration.names[..] } else { &[] };
        let code = &declaration.code;
        writeln!(table, "Declaration {{ exports: &{exports:?}, needs: &{needs:?}, code: {code:?} }},")
            .expect("a string takes any text");
    }
    table + "]"
}
