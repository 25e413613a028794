//! Whatever happens to a compilation, earlier output stays usable and the user's files stay.
#![cfg(unix)]

use std::fs;
use std::path::Path;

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
    let (folder, before) = recompiling(&model(2).node("NonZero", &["y"], "z").output("z"));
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
