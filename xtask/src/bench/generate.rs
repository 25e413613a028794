//! Tokens a second, beside a generation loop on ONNX Runtime Web.

use anyhow::Result;
use serde::Deserialize;
use serde_json::json;
use xshell::Shell;

use super::site::Site;
use super::{Cases, header, in_turns, median, release_build, row};

const ROUNDS: usize = 3;

/// Time greedy text generation beside a loop on ONNX Runtime Web's WebAssembly
#[derive(clap::Args)]
pub struct BenchGenerate {
    #[command(flatten)]
    cases: Cases,

    /// The prompt's token ids
    #[arg(long, value_delimiter = ',', default_value = "504,1573,282,260,905,314,288,260")]
    prompt: Vec<u32>,

    #[arg(long, default_value_t = 128)]
    tokens: usize,

    #[arg(long, default_value_t = 256)]
    kv_cache: usize,
}

#[derive(Deserialize)]
struct Generation {
    tokens: Vec<u32>,
    first: f64,
    rate: f64,
}

impl BenchGenerate {
    pub fn run(self, sh: &Shell) -> Result<()> {
        let webnnc = release_build(sh)?;
        let mut table =
            header(&["Model", "Tokens/s", "ORT Wasm", "Ratio", "First token, ms", "ORT Wasm", "Same tokens"]);
        for case in self.cases.list(sh)? {
            let site = Site::new(sh, &webnnc, &case, &[format!("--kv-cache={}", self.kv_cache)])?;
            let generate = |engine| {
                let job = json!({ "engine": engine, "model": site.model, "prompt": self.prompt, "maxTokens": self.tokens });
                site.call::<Generation>(sh, "generation", job)
            };
            let engines = in_turns(ROUNDS, ["webnnc", "ort-wasm"], |engine| generate(*engine))?;
            let medians = |figure: fn(&Generation) -> f64| {
                engines.each_ref().map(|rounds| median(rounds.iter().map(figure)))
            };
            let (rates, firsts) = (medians(|round| round.rate), medians(|round| round.first));
            let [ours, theirs] = engines.each_ref().map(|rounds| &rounds[0].tokens);
            let same = ours.iter().zip(theirs).take_while(|(a, b)| a == b).count();
            table += &row(&[
                case.name,
                format!("{:.1}", rates[0]),
                format!("{:.1}", rates[1]),
                format!("**{:.2}×**", rates[0] / rates[1]),
                format!("{:.0}", firsts[0]),
                format!("{:.0}", firsts[1]),
                format!("{same} of {}", self.tokens),
            ]);
        }
        self.cases.publish(sh, "generation", &table)
    }
}
