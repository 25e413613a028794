//! What the tests share.

pub mod build_graph;
pub mod cases;
mod compare;
mod exceptions;
mod onnx;
pub mod wasm;
pub mod webgpu;

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;

pub use compare::{TOLERANCE, assert_close, difference, difference_past};
pub use onnx::{Onnx, float, int, ints, text};
use tempfile::TempDir;
use webnnc::Backend;
use webnnc::internal::{Pipeline, Source};
use webnnc_browser::{Browser, Request, find_firefox};
use webnnc_ir::{Bindings, Graph, NamedTensors, Result, Tensor};
use webnnc_module::ModuleOptions;
use webnnc_webnn::{LegalGraph, Ports, Target};

pub fn workspace() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().and_then(Path::parent).unwrap()
}

/// Something that `cargo xtask setup` installs.
pub fn tool(name: &str) -> PathBuf {
    let folder =
        std::env::var_os("WEBNNC_TOOLS").map_or_else(|| workspace().join("target/tools"), PathBuf::from);
    let path = folder.join(name);
    assert!(path.exists(), "{} is missing: run `cargo xtask setup`", path.display());
    path
}

/// Runs a script, or `-mPACKAGE`, from `tests/tools`, with ONNX and onnxruntime at hand.
#[track_caller]
pub fn python(script: &str, arguments: impl IntoIterator<Item: AsRef<OsStr>>) {
    let mut command =
        Command::new(tool(if cfg!(windows) { "venv/Scripts/python.exe" } else { "venv/bin/python" }));
    command.current_dir(workspace().join("crates/webnnc/tests/tools"));
    let output = command.arg("-B").arg(script).args(arguments).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

pub fn browser_path() -> PathBuf {
    std::env::var_os("WEBNNC_BROWSER").map_or_else(|| tool("browser/launch"), PathBuf::from)
}

pub fn browser() -> Browser {
    Browser::launch(&browser_path()).unwrap()
}

pub fn firefox_path() -> PathBuf {
    let path = std::env::var_os("WEBNNC_FIREFOX").map(PathBuf::from).or_else(find_firefox);
    path.expect("install Firefox, or set WEBNNC_FIREFOX to its path")
}

pub fn arm_node_path() -> PathBuf {
    std::env::var_os("WEBNNC_ARM_NODE").map_or_else(|| tool("webnnc_arm_node/launch"), PathBuf::from)
}

pub fn firefox() -> Browser {
    Browser::launch(&firefox_path()).unwrap()
}

pub fn legalized(graph: &Graph, target: &Target) -> Result<LegalGraph> {
    Pipeline::new(target.clone(), Backend::Webnn).for_webnn(graph, Ports::Converted)
}

/// A module in a temporary folder, made as the command line makes it.
pub fn written(
    pipeline: &Pipeline,
    source: Source,
    options: &ModuleOptions,
) -> Result<(TempDir, webnnc::Report)> {
    let (folder, compiled) = (tempfile::tempdir().unwrap(), pipeline.build(source));
    let report = compiled.map_err(|mut blockers| blockers.errors.remove(0))?.write(folder.path(), options)?;
    Ok((folder, report))
}

/// The graph's module for WebNN.
pub fn compiled(graph: &Graph, target: &Target) -> Result<TempDir> {
    Ok(written(
        &Pipeline::new(target.clone(), Backend::Webnn),
        Source::Graph(graph),
        &ModuleOptions::default(),
    )?
    .0)
}

/// The module for WebAssembly.
pub fn compiled_to_wasm(source: Source) -> Result<TempDir> {
    Ok(written(&Pipeline::new(Target::portable(), Backend::Wasm), source, &ModuleOptions::default())?.0)
}

/// The module for WebGPU, with WebAssembly for what that cannot hold.
pub fn compiled_to_webgpu(source: Source) -> Result<TempDir> {
    let alone = Pipeline::new(Target::portable(), Backend::Webgpu);
    let module = written(&alone, source, &ModuleOptions::default()).or_else(|_| {
        let backends =
            [alone.backends.clone(), Pipeline::new(Target::portable(), Backend::Wasm).backends].concat();
        written(&Pipeline { backends, ..alone }, source, &ModuleOptions::default())
    });
    Ok(module?.0)
}

pub fn run_module(
    browser: &mut Browser,
    folder: &Path,
    dims: &Bindings,
    inputs: &NamedTensors,
) -> Result<NamedTensors> {
    Ok(browser.run(Request::new(folder, dims, inputs))?.outputs)
}

/// The operators of a graph, in order and without its leaves.
pub fn operators(graph: &Graph) -> Vec<&'static str> {
    graph
        .nodes()
        .filter(|(_, node)| !matches!(node.op, webnnc_ir::Op::Leaf(_)))
        .map(|(_, node)| node.op.name())
        .collect()
}

pub fn tensors<const N: usize>(named: [(&str, Tensor); N]) -> NamedTensors {
    named.into_iter().map(|(name, tensor)| (name.to_owned(), tensor)).collect()
}

/// Floats between -1 and 1.
pub fn random(shape: &[usize], seed: u64) -> Tensor {
    let mut random = fastrand::Rng::with_seed(seed);
    Tensor::new(shape, (0..shape.iter().product()).map(|_| random.f32() * 2.0 - 1.0).collect())
}

#[track_caller]
pub fn assert_mentions(message: &str, phrases: &[&str]) {
    for phrase in phrases {
        assert!(message.contains(phrase), "{phrase:?} is not in:\n{message}");
    }
}

#[derive(Debug)]
pub struct Finished {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

/// Runs the command line in `folder`.
pub fn webnnc(folder: &Path, arguments: &[impl AsRef<OsStr>]) -> Finished {
    webnnc_with(&[], folder, arguments)
}

/// Like [`webnnc`], with these environment variables.
pub fn webnnc_with(variables: &[(&str, &str)], folder: &Path, arguments: &[impl AsRef<OsStr>]) -> Finished {
    let mut command = Command::new(env!("CARGO_BIN_EXE_webnnc"));
    command.envs(variables.iter().copied());
    finish(command.current_dir(folder).env("WEBNNC_BROWSER", browser_path()).args(arguments))
}

/// Like [`webnnc`], after shell commands that set limits on the process.
#[cfg(unix)]
pub fn webnnc_under(limits: &str, folder: &Path, arguments: &[&str]) -> Finished {
    let script = format!("{limits}; exec \"$@\"");
    finish(
        Command::new("sh")
            .current_dir(folder)
            .args(["-c", &script, "sh", env!("CARGO_BIN_EXE_webnnc")])
            .args(arguments),
    )
}

pub fn finish(command: &mut Command) -> Finished {
    let output = command.output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Finished { code: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
}

/// Each file's name and bytes, sorted.
pub fn files(folder: &Path) -> Vec<(String, Vec<u8>)> {
    let entries = std::fs::read_dir(folder).unwrap().map(Result::unwrap);
    let mut files: Vec<_> = entries
        .map(|entry| (entry.file_name().into_string().unwrap(), std::fs::read(entry.path()).unwrap()))
        .collect();
    files.sort();
    files
}

/// Writes a script that starts the test browser with `arguments`, which are in the shell's notation.
#[cfg(unix)]
pub fn wrap_browser(script: &Path, arguments: &str) {
    write_script(script, &format!("exec {:?} {arguments}", browser_path()));
}

#[cfg(unix)]
pub fn write_script(script: &Path, commands: &str) {
    use std::os::unix::fs::PermissionsExt;
    std::fs::write(script, format!("#!/bin/sh\n{commands}\n")).unwrap();
    std::fs::set_permissions(script, std::fs::Permissions::from_mode(0o755)).unwrap();
}
