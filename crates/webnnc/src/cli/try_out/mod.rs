//! `webnnc try`.

mod sizes;

use std::fs;
use std::path::{Path, PathBuf};

use clap::Args;
use itertools::Itertools;
use serde::Deserialize;
use serde_json::{Value as Json, json};
use webnnc_browser::{Files, Site};
use webnnc_ir::{Bindings, Context, Tensor, error};

use super::compile::print_notes;
use super::flags::CompileFlags;
use super::trial::{Trial, parse_sizes};
use super::{model, output, suggestion};
use crate::error::{InFile, Result};
use crate::pipeline::{BACKENDS, Registration};
use crate::verify::compare::{Tolerance, compare};
use crate::verify::loss::Saving;
use crate::verify::reference::Reference;
use crate::verify::session::scratch_folder;

/// Compile a model and watch it run in your own browser, on each back end that the browser has
#[derive(Args)]
#[command(after_help = "Examples:
  webnnc try hf:Xenova/all-MiniLM-L6-v2
  webnnc try model.onnx --data test_data_set_0 --no-open")]
pub(super) struct Try {
    /// The model's file, or hf:OWNER/REPO[/FILE][@REVISION] on the Hugging Face Hub
    model: PathBuf,

    #[command(flatten)]
    flags: CompileFlags,

    /// Inputs and expected outputs, in ONNX's test layout [default: the evaluator on seeded inputs]
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,

    /// Sizes for the seeded inputs [default: a batch of 1, and small usual sizes]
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
}

/// The flags above that `compile` does not have.
const OWN_FLAGS: suggestion::OwnFlags =
    suggestion::OwnFlags { switches: &["--no-open"], with_values: &["--data", "--dims", "--seed", "--port"] };

impl Try {
    pub fn run(self) -> Result<()> {
        let (file, name) = (model::fetch(&self.model)?, model::name(&self.model)?);
        let (options, folder) = (self.flags.options()?, scratch_folder()?);
        let compiled = crate::compile(&file, folder.path(), &options)?;
        print_notes(&compiled);
        let reference = Reference::open(&file, &options)?;
        let trial = self.trial(&reference).in_file(&file)?;
        let tolerance = Tolerance::default().suited_to(&reference.graphs[0]);
        let saving = options.tuning.is_lossy().then(|| Saving::new(&reference, compiled.weight_bytes));

        // The command ends by a signal, so by then nothing may be left on disk.
        let mut files = module_files(folder.path()).context(|| "cannot read the module")?;
        drop(folder);
        let described = |(name, tensor): (&String, &Tensor)| json!({ "name": name, "dataType": tensor.dtype().name(), "shape": tensor.shape() });
        let card = |backend: &Registration| {
            let is_in_module = compiled.costs.iter().any(|(own, _)| own.name == backend.info.name);
            json!({ "name": backend.info.name, "title": backend.info.title, "isInModule": is_in_module })
        };
        let plan = json!({
            "model": self.model.to_string_lossy(),
            "folder": name.to_string_lossy(),
            "command": suggestion::compile_command("try", &OWN_FLAGS, &name, Vec::new()),
            "weights": output::size(compiled.weight_bytes),
            "saving": saving.map(output::saving),
            "notes": compiled.notes,
            "data": trial.data.as_ref().map(|folder| folder.to_string_lossy()),
            "dims": trial.sizes.clone().unwrap_or_default(),
            "backends": BACKENDS.iter().map(card).collect_vec(),
            "inputs": trial.inputs.iter().map(described).collect_vec(),
            "outputs": trial.expected.iter().map(described).collect_vec(),
        });
        let page = [("index.html", include_str!("page.html")), ("page.js", include_str!("page.js"))];
        let texts = page
            .map(|(name, text)| (name, text.to_owned()))
            .into_iter()
            .chain([("plan.json", plan.to_string())]);
        files.extend(texts.map(|(name, text)| (name.into(), text.into_bytes().into())));
        files.extend(
            trial
                .inputs
                .values()
                .enumerate()
                .map(|(index, input)| (format!("input/{index}"), input.bytes().clone())),
        );

        let site = Site::start(self.port, files)?;
        output::line(format_args!("serving {}", site.url()));
        output::status("press Ctrl+C to stop");
        if !self.no_open {
            open_in_browser(site.url());
        }
        Ok(site.serve(&|upload| check(&trial, tolerance, saving, upload))?)
    }

    fn trial(&self, model: &Reference) -> webnnc_ir::Result<Trial> {
        if let Some(folder) = &self.data {
            return Ok(Trial::read_all(model, folder)?.swap_remove(0));
        }
        let sizes = sizes::complete(model, &self.dims.clone().unwrap_or_default());
        Trial::seeded(model, &sizes, self.seed).map_err(|error| {
            let tried = sizes.iter().map(|(name, size)| format!("{name}={size}")).join(",");
            let or_sizes =
                if tried.is_empty() { tried } else { format!(", or other sizes than --dims {tried}") };
            error.with_help(format!("give real inputs with --data{or_sizes}"))
        })
    }
}

fn module_files(folder: &Path) -> std::io::Result<Files> {
    let file = |entry: std::io::Result<fs::DirEntry>| {
        let entry = entry?;
        Ok((format!("module/{}", entry.file_name().display()), fs::read(entry.path())?.into()))
    };
    fs::read_dir(folder)?.map(file).collect()
}

/// On its own thread, since a browser that was not running yet may hold the opener until it quits.
fn open_in_browser(url: String) {
    std::thread::spawn(move || {
        if let Err(cause) = opener::open_browser(url) {
            output::note(format_args!("cannot start a browser ({cause}), so open that address yourself"));
        }
    });
}

/// What the page says of an output that it uploads.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Output {
    backend: String,
    name: String,
    data_type: String,
    shape: Vec<usize>,
}

/// Judges an output as `verify` does. The upload is a line of JSON, and then the elements.
fn check(
    trial: &Trial,
    tolerance: Tolerance,
    saving: Option<Saving>,
    upload: &[u8],
) -> webnnc_ir::Result<Json> {
    let mut parts = upload.splitn(2, |&byte| byte == b'\n');
    let Output { backend, name, data_type, shape } =
        serde_json::from_slice(parts.next().unwrap_or_default()).context(|| "the page's upload")?;
    let actual = Tensor::from_bytes(data_type.parse()?, shape, parts.next().unwrap_or_default().to_vec())?;
    let expected = trial.expected.get(&name).ok_or_else(|| error!("no output {name:?} is expected"))?;
    let comparison = compare(&actual, expected, tolerance);
    let verdict = output::verdict(&comparison, saving);
    output::line(format_args!("{verdict} {name:?} on {}: {comparison}", backend.escape_debug()));
    let mut answer = json!(comparison);
    let next_token = saving.and_then(|saving| saving.next_token(&name, &actual, expected));
    answer["nextToken"] = json!(next_token.map(|found| found.to_string()));
    Ok(answer)
}
