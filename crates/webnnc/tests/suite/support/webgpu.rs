//! A module's shaders, and the programs that run them.

use std::collections::HashSet;
use std::path::Path;
use std::process::Command;
use std::sync::{LazyLock, Mutex};

use itertools::Itertools;
use naga::valid::{Capabilities, ModuleInfo, ValidationFlags, Validator};
use webnnc_browser::Browser;

use super::{files, tool};

/// What every adapter allows a shader.
const MOST_STORAGE_BUFFERS: usize = 8;
const MOST_WORKGROUP_BYTES: u32 = 16384;
const MOST_THREADS: u32 = 256;

/// A program that sees a software adapter.
pub fn on_vulkan(program: impl AsRef<Path>) -> Command {
    let mut command = Command::new(tool("vulkan/with"));
    command.arg(program.as_ref());
    command
}

/// It compiles shaders with naga, where Chromium has Tint.
pub fn firefox_on_vulkan() -> Browser {
    Browser::launch(&tool("vulkan/firefox")).unwrap()
}

/// The text of each variant of each kernel, as the runtime puts it together.
pub fn shaders(folder: &Path) -> Vec<String> {
    let scripts = files(folder).into_iter().filter(|(name, _)| name.ends_with(".js"));
    let scripts = scripts.map(|(_, bytes)| String::from_utf8(bytes).unwrap()).collect_vec();
    let Some((_, generated)) = scripts.iter().find_map(|script| script.split_once("const declarations = ["))
    else {
        return Vec::new();
    };
    let (declarations, program) = generated.split_once("const program = ").unwrap();
    let declarations = declarations.split('`').skip(1).step_by(2).collect_vec();
    let tables = program.split("kernels: [").skip(1).map(|rest| rest.split_once("schedule: ").unwrap().0);
    let lists = tables.flat_map(str::lines).filter_map(|row| row.split_once("', [")?.1.strip_suffix("],"));
    let variants = lists.flat_map(|list| {
        serde_json::from_str::<Vec<(Vec<String>, Vec<usize>)>>(&format!("[{list}")).unwrap()
    });
    variants
        .map(|(_, numbers)| numbers.iter().map(|&number| declarations[number]).join("\n\n"))
        .unique()
        .collect()
}

/// Fails unless naga accepts a shader with only the capabilities that it enables, and it is within the default limits.
#[track_caller]
pub fn validated(shader: &str) -> (naga::Module, ModuleInfo) {
    let mut capabilities = Capabilities::empty();
    capabilities.set(Capabilities::SUBGROUP, shader.contains("enable subgroups;"));
    capabilities.set(Capabilities::SHADER_FLOAT16, shader.contains("enable f16;"));
    // naga has subgroups, but not yet their directive.
    let text = shader.replace("enable subgroups;", "/*  subgroups; */");
    let module = naga::front::wgsl::parse_str(&text)
        .unwrap_or_else(|error| panic!("{}", error.emit_to_string(shader)));
    let info = Validator::new(ValidationFlags::all(), capabilities).validate(&module);
    let info = info.unwrap_or_else(|error| panic!("{}", error.emit_to_string(shader)));

    let variables = || module.global_variables.iter().map(|(_, variable)| variable);
    let buffers = variables().filter(|variable| matches!(variable.space, naga::AddressSpace::Storage { .. }));
    let shared = variables().filter(|variable| variable.space == naga::AddressSpace::WorkGroup);
    let shared_bytes: u32 =
        shared.map(|variable| module.types[variable.ty].inner.size(module.to_ctx())).sum();
    assert!(buffers.count() <= MOST_STORAGE_BUFFERS && shared_bytes <= MOST_WORKGROUP_BYTES, "{shader}");
    assert!(module.entry_points[0].workgroup_size.iter().product::<u32>() <= MOST_THREADS, "{shader}");
    (module, info)
}

/// Validates those of a module's shaders that no test has seen yet, and gives how many the module has.
#[track_caller]
pub fn validate_shaders(folder: &Path) -> usize {
    static SEEN: LazyLock<Mutex<HashSet<String>>> = LazyLock::new(Mutex::default);
    let shaders = shaders(folder);
    for shader in &shaders {
        if SEEN.lock().unwrap().insert(shader.clone()) {
            validated(shader);
        }
    }
    shaders.len()
}
