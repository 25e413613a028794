//! One archive that runs a WebGPU benchmark offline, on a Linux machine with this one's kind of processor.

use std::path::{Path, absolute};

use anyhow::{Result, ensure};
use xshell::{Shell, cmd};
use xtask::{setup, tools};

use super::site::{PEER, package};
use super::{Case, release_build, stand_ins};

const FOLDER: &str = "webnnc-bench";
const MOST_BYTES: u64 = 60_000_000;

/// What ONNX Runtime Web needs for WebGPU. `.recipe` marks its folder as whole.
const PEER_FILES: [&str; 4] = [
    ".recipe",
    "dist/ort.webgpu.min.mjs",
    "dist/ort-wasm-simd-threaded.asyncify.mjs",
    "dist/ort-wasm-simd-threaded.asyncify.wasm",
];

fn launcher(command: &str) -> String {
    format!(
        r#"#!/bin/sh
set -e
export WEBNNC_PACK="$(cd "$(dirname "$0")" && pwd)"
cd "$WEBNNC_PACK"
export PATH="$WEBNNC_PACK/bin:$PATH"
unset WEBNNC_TOOLS
# A machine may have a driver, but no loader.
/sbin/ldconfig -p | grep -q libvulkan.so.1 || export LD_LIBRARY_PATH="$WEBNNC_PACK/lib:$LD_LIBRARY_PATH"
webnnc-bench make-weights cases
exec webnnc-bench {command} cases --backend webgpu --dawn "$@"
"#
    )
}

pub fn write(sh: &Shell, cases: &[Case], command: &str, archive: &Path) -> Result<()> {
    let archive = absolute(archive)?;
    let staging = tempfile::tempdir()?;
    let root = staging.path().join(FOLDER);
    let put = |source: &Path, place: &str| {
        let target = root.join(place);
        sh.create_dir(target.parent().unwrap_or(&root))?;
        sh.copy_file(source, target)
    };

    setup::all(sh)?;
    release_build(sh)?;
    put(&std::env::current_exe()?, "bin/webnnc-bench")?;
    put(cmd!(sh, "node -p process.execPath").read()?.as_ref(), "bin/node")?;
    put(&tools().join("vulkan/libvulkan.so.1"), "lib/libvulkan.so.1")?;
    let peer = package(sh, PEER)?;
    for file in PEER_FILES {
        put(&peer.join(file), &format!("target/tools/{PEER}/{file}"))?;
    }
    let platform = cmd!(sh, "node -p process.arch").read()?;
    let dawn = format!("node_modules/webgpu/dist/linux-{platform}");
    let own = ["target/release/webnnc", "package.json", "xtask/dawn.js", "xtask/page"];
    let binding = ["node_modules/webgpu/package.json", "node_modules/webgpu/index.js", &dawn];
    cmd!(sh, "cp -r --parents {own...} {binding...} {root}").run()?;

    for case in cases {
        let folder = sh.create_dir(root.join("cases").join(&case.name))?;
        stand_ins::strip(case, &folder)?;
        let data = case.folder.join("test_data_set_0");
        let is_needed = |name: &str| name.starts_with("input_") || name == "output_0.pb";
        let tensors = sh.read_dir(data)?.into_iter();
        let tensors =
            tensors.filter(|file| file.file_name().is_some_and(|name| is_needed(&name.to_string_lossy())));
        let kept = sh.create_dir(folder.join("test_data_set_0"))?;
        tensors.into_iter().try_for_each(|file| sh.copy_file(file, &kept))?;
        case.dims_file().map(|file| sh.copy_file(file, &folder)).transpose()?;
    }

    sh.write_file(root.join("run"), launcher(command))?;
    let _inside = sh.push_dir(staging.path());
    cmd!(sh, "strip {FOLDER}/bin/webnnc-bench {FOLDER}/bin/node").run()?;
    cmd!(sh, "chmod +x {FOLDER}/run").run()?;
    cmd!(sh, "tar -cJf {archive} {FOLDER}").env("XZ_OPT", "-T0").run()?;
    let bytes = archive.metadata()?.len();
    println!("wrote {} ({:.1} MB). Unpack it, and start {FOLDER}/run", archive.display(), bytes as f64 / 1e6);
    ensure!(bytes < MOST_BYTES, "it is larger than {} MB: pack fewer cases", MOST_BYTES / 1_000_000);
    Ok(())
}
