//! Random models against onnxruntime, each at several sizes in a row. This is the quick run;
//! `cargo xtask differential` makes a long one.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use webnnc_browser::Browser;
use webnnc_webnn::Target;

use crate::support::cases::{Engine, check_sample};
use crate::support::webgpu::firefox_on_vulkan;
use crate::support::{browser, python};

fn setting(name: &str) -> Option<String> {
    std::env::var(format!("WEBNNC_DIFFERENTIAL_{name}")).ok()
}

/// The cases stay after the run, so that `webnnc verify` can repeat one.
fn generate() -> PathBuf {
    let seed = setting("SEED").unwrap_or("0".into());
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("differential").join(&seed);
    if folder.exists() {
        std::fs::remove_dir_all(&folder).unwrap();
    }
    let flags = [("CASES", "200"), ("SEED", &seed), ("ONLY", "")].map(|(name, default)| {
        format!("--{}={}", name.to_lowercase(), setting(name).as_deref().unwrap_or(default))
    });
    python("-mdifferential", flags.iter().map(OsStr::new).chain([folder.as_os_str()]));
    folder
}

struct Trial<'a> {
    name: &'static str,
    engine: Engine<'a>,
    launch: fn() -> Browser,
    /// It takes one case in this many.
    stride: usize,
}

#[test]
fn random_models_agree_with_onnxruntime() {
    let target = setting("TARGET").map_or_else(Target::portable, |file| {
        Target::from_json(&std::fs::read_to_string(file).unwrap()).unwrap()
    });
    let folder = generate();
    // Software adapters are slow, so the quick run gives them a sample.
    let [tint_stride, naga_stride] = if setting("CASES").is_some() { [1, 11] } else { [13, 19] };
    let only = setting("ENGINE").unwrap_or_default();
    let trials = [
        Trial { name: "WebNN", engine: Engine::Webnn(&target), launch: browser, stride: 1 },
        Trial { name: "WebAssembly", engine: Engine::Wasm, launch: browser, stride: 1 },
        Trial { name: "WebGPU with Tint", engine: Engine::Webgpu, launch: browser, stride: tint_stride },
        Trial {
            name: "WebGPU with naga",
            engine: Engine::Webgpu,
            launch: firefox_on_vulkan,
            stride: naga_stride,
        },
    ];
    // All run before any is judged, so that a long run shows every failure.
    let tallies = trials.into_iter().filter(|trial| trial.name.contains(&only)).map(|trial| {
        let Trial { name, engine, launch, stride } = trial;
        let tally = check_sample(&mut launch(), &folder, engine, stride);
        let refusals =
            tally.refused.iter().map(|(name, why)| format!("{name}: {}", why.replace('\n', " "))).join("\n");
        let (passed, refused) = (tally.passed, tally.refused.len());
        println!(
            "{name}: {passed} of the cases in {} pass; {refused} are refused\n{refusals}",
            folder.display()
        );
        tally.failed.iter().for_each(|(case, why)| println!("{case} fails: {why}"));
        (engine, tally)
    });
    for (engine, tally) in tallies.collect_vec() {
        tally.assert_none_failed();
        let is_excused = |(case, why): &(String, String)| match engine {
            Engine::Evaluator | Engine::Webnn(_) | Engine::BuildGraph => case.ends_with("-dynamic"),
            // That size, where it is open, would decide a rank.
            Engine::Wasm | Engine::Webgpu => why.contains("the last size of the indices"),
        };
        assert!(tally.refused.iter().all(is_excused), "every generated model is valid");
    }
}
