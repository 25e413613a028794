//! What the targets share. Any error is a fine answer to any input, but a panic or a hang is not.

use std::path::{Path, PathBuf};

use webnnc_format::document::GraphFile;
use webnnc_format::source::Source;
use webnnc_ir::{ErrorKind, Graph, Result};
use webnnc_onnx::Blockers;
use webnnc_opt::optimise;
use webnnc_webnn::{Ports, Target, legalize};

/// Hands `read` the path of a file with this name and contents, in a folder of its own.
pub fn with_file<T>(name: &str, bytes: &[u8], read: impl FnOnce(&Path) -> T) -> T {
    let folder = tempfile::tempdir().unwrap();
    let path: PathBuf = folder.path().join(name);
    std::fs::write(&path, bytes).unwrap();
    read(&path)
}

/// Takes a graph as far as a browser could run it.
pub fn compile(graph: &Graph) {
    let target = Target::portable();
    let legal = optimise(graph, target.preferred_layout())
        .and_then(|graph| legalize(&graph, &target, Ports::Converted));
    check(legal.map(drop));
}

/// Parses, validates and compiles a graph in either notation.
pub fn compile_source(source: Source) -> Result<()> {
    let file = GraphFile::parse(source)?;
    file.validate(None)?;
    compile(&file.lower(None)?.graph);
    Ok(())
}

/// An error must be printable, and must not be one that blames the compiler.
pub fn check(result: Result<(), impl Into<Blockers>>) {
    if let Err(blockers) = result.map_err(Into::into) {
        let message = blockers.to_string();
        assert!(blockers.errors.iter().all(|error| error.kind() != ErrorKind::Internal), "{message}");
    }
}
