//! `webnnc compile`.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;

use clap::Args;
use clap::builder::PossibleValuesParser;
use itertools::Itertools;
use webnnc_format::text::listing;
use webnnc_ir::Graph;
use webnnc_module::BackendInfo;

use super::flags::CompileFlags;
use super::progress::Bar;
use super::{model, output};
use crate::error::Result;
use crate::options::PrintAfter;
use crate::pipeline::pass_names;
use crate::{Cost, Report};

/// Compile a model into an ES module and weights
#[derive(Args)]
#[command(after_help = "Examples:
  webnnc compile hf:Xenova/all-MiniLM-L6-v2
  webnnc compile model.onnx -o public/model --override-dim batch_size=1")]
pub(super) struct Compile {
    /// The model's file, or hf:OWNER/REPO[/FILE][@REVISION] on the Hugging Face Hub
    model: PathBuf,

    /// The folder for model.js, model.d.ts and the weights [default: the model's name]
    #[arg(short, long, value_name = "DIR")]
    output: Option<PathBuf>,

    #[command(flatten)]
    flags: CompileFlags,

    /// Feed an output to an input of the next run, on the device (repeatable)
    #[arg(long, value_name = "OUTPUT=INPUT", value_parser = parse_state)]
    state: Vec<(String, String)>,

    /// Make a decoder generate text, with a cache of N tokens
    #[arg(long, value_name = "N", conflicts_with = "state")]
    kv_cache: Option<usize>,

    /// The most that one weight file holds [default: 24000000]
    #[arg(long, value_name = "BYTES")]
    shard_size: Option<NonZeroUsize>,

    /// Print the graph after this pass, or after `all` (repeatable)
    #[arg(long, value_name = "PASS", hide_possible_values = true)]
    #[arg(value_parser = PossibleValuesParser::new(pass_names().chain(["all"])))]
    print_after: Vec<String>,

    /// Time each kernel call, for the benchmarks
    #[arg(long, hide = true)]
    profile: bool,
}

fn print_graph(pass: &str, graph: &Graph) {
    let text = listing(graph).unwrap_or_else(|error| format!("# {}\n", error.message()));
    output::line(format_args!("# after {pass}\n{text}"));
}

fn parse_state(text: &str) -> Result<(String, String), &'static str> {
    let (output, input) =
        text.split_once('=').ok_or("expected OUTPUT=INPUT, such as hidden_out=hidden_in")?;
    Ok((output.into(), input.into()))
}

impl Compile {
    pub fn run(self) -> Result<()> {
        let mut options = self.flags.options()?;
        options.state = self.state;
        options.kv_cache = self.kv_cache;
        options.profiles = self.profile;
        options.module.shard_bytes = self.shard_size.map_or(options.module.shard_bytes, NonZeroUsize::get);
        options.module.progress = Some(Arc::new(Bar::of_steps("writing weights")));
        let is_wanted = |pass: &&str| self.print_after.iter().any(|name| name == pass || name == "all");
        options.print_after =
            Some(PrintAfter { passes: pass_names().filter(is_wanted).collect(), print: print_graph });
        let folder = self.output.map_or_else(|| model::name(&self.model), Ok)?;
        let report = crate::compile(model::fetch(&self.model)?, &folder, &options)?;
        print_notes(&report);
        if !report.open_dims.is_empty() {
            let names = report.open_dims.iter().map(|name| format!("{name:?}")).join(", ");
            output::note(format_args!("the sizes of {names} are open: give them to load() or to run()"));
        }
        let (script, weights) = (output::size(report.script_bytes), output::size(report.weight_bytes));
        output::line(format_args!(
            "wrote {} ({script}) and {weights} of weights",
            folder.join("model.js").display()
        ));
        for (backend, cost) in &report.costs {
            output::line(format_args!("  {}: {}", backend.title, summary(backend, cost)));
        }
        Ok(())
    }
}

pub(super) fn print_notes(report: &Report) {
    report.notes.iter().for_each(output::note);
}

fn summary(backend: &BackendInfo, cost: &Cost) -> String {
    let (code, weights) = (output::size(cost.code_bytes), output::size(cost.weight_memory));
    let tensors =
        cost.run_memory.map_or(String::new(), |bytes| format!(", and {} for a run", output::size(bytes)));
    format!("{code} of code to download; in {}, {weights} of weights{tensors}", backend.memory)
}
