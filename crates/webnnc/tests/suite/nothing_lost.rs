//! Whatever happens to a compilation, earlier output stays usable and the user's files stay.
#![cfg(unix)]

use std::path::Path;
use std::process::Command;
use std::{fs, io, thread};

use tempfile::TempDir;

use crate::support::*;

const COMPILE: [&str; 4] = ["compile", "model.onnx", "-o", "out"];

/// A limit on the size of files, far below that of the weights. Passing it kills the process.
const KILLED: &str = "ulimit -c 0; ulimit -f 200";

/// With the signal ignored, the write fails as it does on a full disk.
const DISK_FULL: &str = "trap '' XFSZ; ulimit -f 200";

fn model(seed: u64) -> Onnx {
    let model = Onnx::new(17).input("x", "float32[1]").weight("w", random(&[100_000], seed));
    model.node("Mul", &["x", "w"], "y").output("y")
}

fn compile(folder: &Path) {
    let finished = webnnc(folder, &COMPILE);
    assert_eq!(finished.code, Some(0), "{finished:?}");
}

/// A folder with the output of one model, some files of the user's in it, and a second model to compile.
fn recompiling(second: &Onnx) -> (TempDir, Vec<(String, Vec<u8>)>) {
    let folder = model(1).save();
    let out = folder.path().join("out");
    compile(folder.path());
    for name in USERS {
        fs::write(out.join(name), name).unwrap();
    }
    fs::copy(second.save().path().join("model.onnx"), folder.path().join("model.onnx")).unwrap();
    (folder, files(&out))
}

const USERS: [&str; 3] = ["index.html", "weights-0123456789abcdef.bin", "weights-mine.bin"];

/// The output is that of a fresh compilation, and the user's files.
#[track_caller]
fn assert_replaced(folder: &Path) {
    let fresh = model(2).save();
    compile(fresh.path());
    let mut expected = files(&fresh.path().join("out"));
    expected.extend(USERS.map(|name| (name.into(), name.into())));
    expected.sort();
    assert!(files(&folder.join("out")) == expected);
}

#[test]
fn compiling_again_removes_our_stale_shards_and_nothing_else() {
    let (folder, _) = recompiling(&model(2));
    compile(folder.path());
    assert_replaced(folder.path());
}

#[test]
fn a_model_that_is_refused_changes_nothing() {
    let (folder, before) = recompiling(&model(2).node("Frobnicate", &["y"], "z").output("z"));
    assert_eq!(webnnc(folder.path(), &COMPILE).code, Some(1));
    assert!(files(&folder.path().join("out")) == before);
}

#[test]
fn a_failure_after_the_weights_are_written_changes_nothing() {
    let (folder, before) = recompiling(&model(2));
    let declarations = folder.path().join("out/model.d.ts");
    let aside = folder.path().join("aside");
    fs::rename(&declarations, &aside).and_then(|()| fs::create_dir(&declarations)).unwrap();
    assert_mentions(&webnnc(folder.path(), &COMPILE).stderr, &["cannot write out/model.d.ts"]);
    fs::remove_dir(&declarations).and_then(|()| fs::rename(&aside, &declarations)).unwrap();
    assert!(files(&folder.path().join("out")) == before);
}

#[test]
fn a_full_disk_changes_nothing() {
    let (folder, before) = recompiling(&model(2));
    let finished = webnnc_under(DISK_FULL, folder.path(), &COMPILE);
    assert_eq!(finished.code, Some(1));
    assert_mentions(&finished.stderr, &["cannot write out/weights"]);
    assert!(files(&folder.path().join("out")) == before);

    let first = model(1).save();
    assert_eq!(webnnc_under(DISK_FULL, first.path(), &COMPILE).code, Some(1));
    assert!(!first.path().join("out").exists());
}

#[test]
fn a_kill_leaves_the_earlier_output_and_the_next_run_clears_up() {
    let (folder, before) = recompiling(&model(2));
    assert_eq!(webnnc_under(KILLED, folder.path(), &COMPILE).code, None);
    assert!(
        before.iter().all(|(name, bytes)| fs::read(folder.path().join("out").join(name)).unwrap() == *bytes)
    );
    compile(folder.path());
    assert_replaced(folder.path());
}

#[test]
fn no_command_writes_over_its_input() {
    let folder = model(1).save();
    let run = |line: &str| webnnc(folder.path(), &line.split(' ').collect::<Vec<_>>());
    assert_eq!(run("convert-onnx --input model.onnx").code, Some(0));
    fs::write(folder.path().join("dims.json"), "{}").unwrap();
    std::os::unix::fs::symlink("model.onnx", folder.path().join("link.onnx")).unwrap();
    let before = files(folder.path());
    for line in [
        "view model.onnx -o model.onnx",
        "view link.onnx -o ./model.onnx",
        "view model.onnx --override-dims-file dims.json -o dims.json",
        "convert-onnx --input model.onnx --weights model.onnx",
        "export-onnx model.webnn -o model.weights",
        "export-onnx model.webnn -o model.manifest.json",
    ] {
        assert_mentions(&run(line).stderr, &["is one of this command's inputs"]);
        assert!(files(folder.path()) == before, "{line}");
    }
}

#[test]
fn a_script_of_the_users_is_not_replaced() {
    for name in ["model.js", "model.d.ts", "model.static.js", "model.static.d.ts"] {
        let folder = model(1).save();
        let out = folder.path().join("out");
        fs::create_dir(&out).and_then(|()| fs::write(out.join(name), "export class Model {}")).unwrap();
        let before = files(&out);
        assert_mentions(&webnnc(folder.path(), &COMPILE).stderr, &[name, "webnnc did not write it"]);
        assert!(files(&out) == before);
    }
}

#[test]
fn a_model_that_changes_while_it_is_read_is_named() {
    // Writing `w` to a pipe holds the command up. The second weight is computed after that.
    let second = model(1).weight("v", random(&[100_000], 2)).node("Neg", &["v"], "n");
    let second = second.node("Mul", &["y", "n"], "z").output("z");
    for (model, kept) in [(model(1), 0), (second.clone(), 410_000), (second, 900_000)] {
        let folder = model.save();
        let pipe = folder.path().join("pipe");
        assert_eq!(finish(Command::new("mkfifo").arg(&pipe)).code, Some(0));
        let finished = thread::scope(|scope| {
            scope.spawn(|| {
                let mut reader = fs::File::open(&pipe).unwrap();
                let file = fs::File::options().write(true).open(folder.path().join("model.onnx")).unwrap();
                file.set_len(kept).and_then(|()| io::copy(&mut reader, &mut io::sink())).unwrap();
            });
            webnnc(folder.path(), &["convert-onnx", "--input", "model.onnx", "--weights", "pipe"])
        });
        assert_eq!(finished.code, Some(1), "{finished:?}");
        assert_mentions(&finished.stderr, &["model.onnx changed while it was being read"]);
        assert!(!folder.path().join("model.webnn").exists());
    }
}
