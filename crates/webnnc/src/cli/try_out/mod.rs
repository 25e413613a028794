//! `webnnc try`.

mod site;

use std::path::{Path, PathBuf};

use clap::Args;
use itertools::Itertools;
use serde::Deserialize;
use serde_json::json;
use webnnc_browser::{Files, Site};
use webnnc_ir::Bindings;

use self::site::{Exercise, Pages};
use super::compile::print_notes;
use super::files::{self, check_new_folder};
use super::flags::CompileFlags;
use super::output::{self, Verdict};
use super::trial::{Trial, parse_sizes};
use super::{model, suggestion};
use crate::error::{InFile, Result};
use crate::pipeline::{self, BACKENDS, Registration};
use crate::verify::compare::Tolerance;
use crate::verify::loss::Saving;
use crate::verify::reference::Reference;
use crate::verify::session::scratch_folder;
use crate::verify::stepwise::{GREATEST_SPREAD, Stepwise};

/// Compile a model and watch it run in your own browser, on each back end that the browser has
#[derive(Args)]
#[command(after_help = "Examples:
  webnnc try hf:Xenova/all-MiniLM-L6-v2
  webnnc try model.onnx --data test_data_set_0 --no-open
  webnnc try model.onnx -o site")]
pub(super) struct Try {
    /// The model's file, or hf:OWNER/REPO[/FILE][@REVISION] on the Hugging Face Hub
    model: PathBuf,

    #[command(flatten)]
    flags: CompileFlags,

    /// Inputs and expected outputs, in ONNX's test layout [default: the evaluator on seeded inputs]
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,

    /// Sizes for the seeded inputs [default: small usual sizes that the model takes]
    #[arg(long, value_name = "NAME=N,...", value_parser = parse_sizes, conflicts_with = "data")]
    dims: Option<Bindings>,

    /// The seed of the inputs
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,

    /// The port on 127.0.0.1 to serve from [default: any free one]
    #[arg(long, value_name = "N")]
    port: Option<u16>,

    /// Only print the page's address
    #[arg(long)]
    no_open: bool,

    /// Write the page as static files to this new folder, and do not serve it
    #[arg(short, long, value_name = "DIR", conflicts_with_all = ["port", "no_open"])]
    output: Option<PathBuf>,
}

/// The flags above that `compile` does not have.
const OWN_FLAGS: suggestion::OwnFlags = suggestion::OwnFlags {
    switches: &["--no-open"],
    with_values: &["--data", "--dims", "--seed", "--port", "-o", "--output"],
};

impl Try {
    pub fn run(self) -> Result<()> {
        self.output.as_deref().map(|folder| check_new_folder(folder, "-o")).transpose()?;
        let pages = self.pages()?;
        if let Some(folder) = &self.output {
            return write_pages(folder, pages);
        }
        let site = Site::start(self.port, pages)?;
        output::line(format_args!("serving {}", site.url()));
        output::status("press Ctrl+C to stop");
        if !self.no_open {
            open_in_browser(site.url());
        }
        Ok(site.serve(&print_verdict)?)
    }

    /// They are all in memory, since the command ends by a signal, and may then leave nothing on disk.
    fn pages(&self) -> Result<Files> {
        let file = model::fetch(&self.model)?;
        let options = self.flags.options()?;
        let folder = scratch_folder()?;
        let compiled = crate::compile(&file, folder.path(), &options)?;
        print_notes(&compiled);
        let reference = Reference::open(&file, &options)?;
        let trial = match &self.data {
            Some(folder) => Trial::read_all(&reference, folder).map(|mut trials| trials.swap_remove(0)),
            None => Trial::seeded(&reference, &self.dims.clone().unwrap_or_default(), self.seed),
        };
        let trial = trial.in_file(&file)?;
        let saving = options.tuning.is_lossy().then(|| Saving::new(&reference, compiled.weight_bytes));

        let mut pages = Pages::new();
        let whole = pages.add(
            "whole",
            Exercise {
                module: folder.path(),
                dims: trial.sizes.clone().unwrap_or_default(),
                inputs: &trial.inputs,
                expected: &trial.expected,
                tolerance: Tolerance::default().suited_to(&reference.graphs[0]),
                saving,
            },
        )?;
        let mut steps = None;
        if trial.data.is_none()
            && saving.is_none()
            && let Some(Stepwise { graph, inputs, expected }) =
                Stepwise::of(&reference.bind(&trial.inputs)?, &trial.inputs)?
        {
            let folder = scratch_folder()?;
            pipeline::emit(&file, &graph, folder.path(), &options)?;
            steps = Some(pages.add(
                "steps",
                Exercise {
                    module: folder.path(),
                    dims: Bindings::new(),
                    inputs: &inputs,
                    expected: &expected,
                    tolerance: Stepwise::tolerance(),
                    saving: None,
                },
            )?);
        }

        // In an import, these signs would mean something else.
        let name = model::name(&self.model)?.to_string_lossy().replace(['#', '?', '%'], "-");
        // It has the user's paths, which a published page must not give away.
        let command = (self.output.is_none())
            .then(|| suggestion::compile_command("try", &OWN_FLAGS, Path::new(&name), Vec::new()));
        let card = |backend: &Registration| {
            let is_in_module = compiled.costs.iter().any(|(own, _)| own.name == backend.info.name);
            json!({ "name": backend.info.name, "title": backend.info.title, "isInModule": is_in_module })
        };
        Ok(pages.finish(&json!({
            "version": env!("CARGO_PKG_VERSION"),
            "isServed": self.output.is_none(),
            "model": model::title(&self.model),
            "folder": name,
            "command": command,
            "weights": output::size(compiled.weight_bytes),
            "saving": saving.map(output::saving),
            "notes": compiled.notes,
            "hasData": trial.data.is_some(),
            "seed": reference.random_seed(),
            "backends": BACKENDS.iter().map(card).collect_vec(),
            "whole": whole,
            "steps": steps,
            "greatestSpread": GREATEST_SPREAD,
        })))
    }
}

fn write_pages(folder: &Path, pages: Files) -> Result<()> {
    let mut files = files::Files::default();
    for (name, contents) in pages {
        files.add(&folder.join(name), |out| out.write_all(&contents))?;
    }
    files.commit()?;
    output::line(format_args!("wrote {}", folder.join("index.html").display()));
    output::status("serve that folder. WebGPU and WebNN need HTTPS, or localhost");
    Ok(())
}

/// On its own thread, since a browser that was not running yet may hold the opener until it quits.
fn open_in_browser(url: String) {
    std::thread::spawn(move || {
        if let Err(cause) = opener::open_browser(url) {
            output::note(format_args!("cannot start a browser ({cause}), so open that address yourself"));
        }
    });
}

/// What the page says of an output.
#[derive(Deserialize)]
struct Finding {
    backend: String,
    name: String,
    verdict: Verdict,
    errors: String,
}

fn print_verdict(posted: &[u8]) {
    if let Ok(Finding { backend, name, verdict, errors }) = serde_json::from_slice(posted) {
        output::line(format_args!(
            "{verdict} {name:?} on {}: {}",
            backend.escape_debug(),
            errors.escape_debug()
        ));
    }
}
