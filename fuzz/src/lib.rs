//! What the targets share. Any error is a fine answer to any input, but a panic or a hang is not.

use std::path::{Path, PathBuf};

use webnnc::Backend;
use webnnc::internal::{self, Pipeline};
use webnnc_format::document::GraphFile;
use webnnc_format::source::Source;
use webnnc_ir::{ErrorKind, Result};
use webnnc_onnx::Blockers;
use webnnc_webnn::Target;

/// Hands `read` the path of a file with this name and contents, in a folder of its own.
pub fn with_file<T>(name: &str, bytes: &[u8], read: impl FnOnce(&Path) -> T) -> T {
    let folder = tempfile::tempdir().unwrap();
    let path: PathBuf = folder.path().join(name);
    std::fs::write(&path, bytes).unwrap();
    read(&path)
}

/// Takes a model through both back ends' passes.
pub fn compile(source: internal::Source) {
    check(Pipeline::new(Target::portable(), Backend::Both).build(source).map(drop));
}

/// Parses, validates and compiles a graph in either notation.
pub fn compile_source(source: Source) -> Result<()> {
    let file = GraphFile::parse(source)?;
    file.validate(None)?;
    compile(internal::Source::Graph(&file.lower(None)?.graph));
    Ok(())
}

/// An error must be printable, and must not be one that blames the compiler.
pub fn check(result: Result<(), impl Into<Blockers>>) {
    if let Err(blockers) = result.map_err(Into::into) {
        let message = blockers.to_string();
        assert!(blockers.errors.iter().all(|error| error.kind() != ErrorKind::Internal), "{message}");
    }
}
