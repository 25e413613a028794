//! What a real GPU's compiler makes of the hot kernels: their registers, their spills and their inner loops.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, Result};
use naga::back::spv;
use naga::proc::{BoundsCheckPolicies, BoundsCheckPolicy};
use naga::valid::{Capabilities, ValidationFlags, Validator};
use serde::Deserialize;
use serde_json::json;
use xshell::Shell;

use super::radv::{Compiled, Radv};
use super::site::Site;
use super::{Cases, header, release_build, row};

const HOT: [&str; 4] = ["product", "thin_product", "attention", "thin_attention"];
const MULTIPLY_ADDS: [&str; 5] = ["v_fma", "v_mac", "v_mad", "v_pk_fma", "v_dot"];

/// Compile the hot WebGPU kernels with Mesa's driver for AMD. docs/performance.md has the variables that it needs
#[derive(clap::Args)]
pub struct BenchShaders {
    #[command(flatten)]
    cases: Cases,

    /// Leave each kernel's assembly in this folder
    #[arg(long, value_name = "DIR")]
    assembly: Option<PathBuf>,
}

#[derive(Deserialize)]
struct Shader {
    label: String,
    code: String,
}

impl Shader {
    /// Its kernel, and what that multiplies.
    fn kind(&self) -> String {
        let marks = [("dot4U8Packed", "packed bytes"), ("steps_at", "quantized"), ("widened", "float16")];
        let weights = marks.into_iter().find(|(mark, _)| self.code.contains(mark)).map(|(_, name)| name);
        let windows = self.code.contains("window_quad").then_some("windows");
        [Some(&*self.label), windows, weights].into_iter().flatten().collect::<Vec<_>>().join(", ")
    }

    /// With the checks of bounds that a browser adds.
    fn compile(&self, driver: &Radv) -> Result<Compiled> {
        // naga has subgroups, but not yet their directive.
        let module = naga::front::wgsl::parse_str(&self.code.replace("enable subgroups;", ""))?;
        let info = Validator::new(ValidationFlags::all(), Capabilities::all()).validate(&module)?;
        let options = spv::Options {
            lang_version: (1, 6),
            bounds_check_policies: BoundsCheckPolicies {
                index: BoundsCheckPolicy::Restrict,
                buffer: BoundsCheckPolicy::Restrict,
                ..BoundsCheckPolicies::default()
            },
            force_loop_bounding: false,
            ..spv::Options::default()
        };
        let bindings = module.global_variables.iter().filter_map(|(_, variable)| variable.binding.as_ref());
        let numbers: Vec<u32> = bindings.map(|place| place.binding).collect();
        driver.compile(&spv::write_vec(&module, &info, &options, None)?, &numbers)
    }
}

/// The share of multiply-adds among the vector arithmetic of the innermost loop that has the most of them.
fn multiply_add_share(assembly: &str) -> f64 {
    let lines: Vec<Vec<&str>> = assembly.lines().map(|line| line.split_whitespace().collect()).collect();
    let backward_branch = |(end, words): (usize, &Vec<&str>)| {
        let target = format!("{}:", words.get(1).filter(|_| words[0].contains("branch"))?);
        Some(lines[..end].iter().position(|words| words.first() == Some(&&*target))?..end)
    };
    let loops: Vec<_> = lines.iter().enumerate().filter_map(backward_branch).collect();
    let is_innermost = |outer: &&std::ops::Range<usize>| {
        !loops.iter().any(|inner| outer.start < inner.start && inner.end < outer.end)
    };
    let tally = |body: &std::ops::Range<usize>| {
        let vector = lines[body.clone()]
            .iter()
            .filter_map(|words| words.first())
            .filter(|name| name.starts_with("v_"));
        let multiply_adds =
            vector.clone().filter(|name| MULTIPLY_ADDS.iter().any(|start| name.starts_with(start)));
        (multiply_adds.count(), vector.count())
    };
    let hottest = loops.iter().filter(is_innermost).map(tally).max();
    hottest.map_or(f64::NAN, |(multiply_adds, all)| multiply_adds as f64 / all as f64)
}

/// The least and the greatest.
fn span(values: impl Iterator<Item = u64> + Clone) -> String {
    let least = values.clone().min().unwrap_or_default();
    let greatest = values.max().unwrap_or_default();
    if least == greatest { least.to_string() } else { format!("{least} to {greatest}") }
}

impl BenchShaders {
    pub fn run(self, sh: &Shell) -> Result<()> {
        let driver = Radv::open().context("cannot open AMD's driver: see docs/performance.md")?;
        let webnnc = release_build(sh)?;
        let mut kinds: BTreeMap<String, BTreeMap<String, Compiled>> = BTreeMap::new();
        for case in self.cases.list(sh)? {
            let site = Site::new(sh, &webnnc, &case, &case.pinning())?;
            let (shaders, _) = site.call::<Vec<Shader>>(sh, "shaders", json!({}))?;
            for (number, shader) in
                shaders.into_iter().filter(|shader| HOT.contains(&&*shader.label)).enumerate()
            {
                let compiled = shader.compile(&driver)?;
                if let Some(folder) = &self.assembly {
                    let file =
                        std::path::absolute(folder.join(format!("{}-{number}-{}", case.name, shader.label)))?;
                    sh.write_file(file.with_extension("s"), &compiled.assembly)?;
                    sh.write_file(file.with_extension("wgsl"), &shader.code)?;
                }
                kinds.entry(shader.kind()).or_default().insert(shader.code, compiled);
            }
        }

        let mut table = header(&["Kernel", "Shaders", "Vector registers", "Spills", "Multiply-adds, %"]);
        for (kind, shaders) in kinds {
            let sum_of = |names: &'static [&str]| {
                span(shaders.values().map(move |each| names.iter().map(|&name| each.statistics[name]).sum()))
            };
            let shares =
                shaders.values().map(|each| (100.0 * multiply_add_share(&each.assembly)).round() as u64);
            let spills = sum_of(&["Spilled SGPRs", "Spilled VGPRs", "Scratch size"]);
            table += &row(&[kind, shaders.len().to_string(), sum_of(&["VGPRs"]), spills, span(shares)]);
        }
        self.cases.publish(sh, "shaders", &table)
    }
}
