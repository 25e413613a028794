//! Tokens a second and the time to read a prompt, beside a generation loop on ONNX Runtime Web.

use anyhow::Result;
use serde::Deserialize;
use serde_json::json;
use xshell::Shell;

use super::gpu::GpuOptions;
use super::site::Site;
use super::{Backend, Cases, figure, header, in_turns, limits, median, ratio, release_build, row};

/// Room for the long prompt, and for a turn of a chat and the start of the next. Whisper has no more positions.
const CACHE: usize = 448;

/// The smallest and the largest cache whose speeds are compared.
const OTHER_CACHES: [usize; 2] = [256, 2048];

/// Time greedy text generation beside a loop on ONNX Runtime Web
#[derive(clap::Args)]
pub struct BenchGenerate {
    #[command(flatten)]
    cases: Cases,

    #[arg(long, value_enum, default_value = "wasm")]
    backend: Backend,

    /// The prompt's token ids. A decoder with an encoder takes those of its case
    #[arg(long, value_delimiter = ',', default_value = "504,1573,282,260,905,314,288,260")]
    prompt: Vec<u32>,

    #[arg(long, default_value_t = 64)]
    tokens: usize,

    /// The cases that get a second row, with `--compress int4`
    #[arg(long, value_delimiter = ',', value_name = "NAMES")]
    int4: Vec<String>,

    #[command(flatten)]
    gpu: GpuOptions,
}

/// Times are in milliseconds, to the first token.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Generation {
    tokens: Vec<u32>,
    rate: f64,
    long_prompt: Option<f64>,
    next_turn: Option<f64>,
    fresh_turn: Option<f64>,
}

fn median_of(rounds: &[Generation], pick: fn(&Generation) -> Option<f64>) -> f64 {
    median(rounds.iter().filter_map(pick))
}

impl BenchGenerate {
    pub fn run(self, sh: &Shell) -> Result<()> {
        let engine = match self.backend {
            Backend::Wasm => "wasm",
            Backend::Webnn => "webnn",
            Backend::Webgpu => return self.gpu.bench_tokens(sh, &self.cases, &self.prompt, self.tokens),
        };
        let webnnc = release_build(sh)?;
        let is_wasm = self.backend == Backend::Wasm;
        let mut rates = header(&["Model", "Tokens/s", "ORT", "Ratio", "Bound", "Same tokens"]);
        let mut chats =
            header(&["Model", "Prompt", "ORT", "Ratio", "Next turn", "Afresh", "256 slots", "2,048 slots"]);
        let cases = self.cases.list(sh)?;
        let variants = cases.iter().flat_map(|case| [(case, None), (case, Some("--compress=int4"))]);
        for (case, lossy) in
            variants.filter(|(case, lossy)| lossy.is_none() || self.int4.contains(&case.name))
        {
            let name = case.name.clone() + lossy.map_or("", |_| ", int4");
            let cache = |slots: usize| {
                Vec::from_iter([format!("--kv-cache={slots}")].into_iter().chain(lossy.map(String::from)))
            };
            let site = Site::new(sh, &webnnc, case, &cache(if is_wasm { CACHE } else { OTHER_CACHES[0] }))?;
            let generate = |engine: &str, chats: bool| {
                let job = json!({ "engine": engine, "prompt": self.prompt, "maxTokens": self.tokens, "chats": chats });
                Ok(site.call::<Generation>(sh, "generation", job)?.0)
            };
            let [ours, theirs] =
                in_turns(self.cases.rounds, [engine, "ort-wasm"], |engine| generate(engine, is_wasm))?;
            let beside =
                |pick: fn(&Generation) -> Option<f64>| [&ours, &theirs].map(|rounds| median_of(rounds, pick));

            let ([rate, peer_rate], [prompt, peer_prompt]) =
                (beside(|run| Some(run.rate)), beside(|run| run.long_prompt));
            let bound = limits::measure(sh, &site)?.bytes / site.weight_bytes(sh)? as f64;
            let same = ours[0].tokens.iter().zip(&theirs[0].tokens).take_while(|(a, b)| a == b).count();
            let (gain, same) = (ratio(rate / peer_rate), format!("{same} of {}", self.tokens));
            rates += &row(&[name.clone(), figure(rate), figure(peer_rate), gain, figure(bound), same]);
            if prompt.is_nan() {
                continue;
            }
            let by_cache = in_turns(self.cases.rounds, OTHER_CACHES, |slots| {
                site.compile(sh, &webnnc, case, &cache(*slots))?;
                Ok(generate(engine, false)?.rate)
            })?;
            let turns = [median_of(&ours, |run| run.next_turn), median_of(&ours, |run| run.fresh_turn)];
            let cells = [name, figure(prompt), figure(peer_prompt), ratio(peer_prompt / prompt)];
            chats += &row(&[&cells[..], &turns.map(figure), &by_cache.map(median).map(figure)].concat());
        }
        let (marker, tables) =
            if is_wasm { ("generation", rates + "\n" + &chats) } else { ("webnn-generation", rates) };
        self.cases.publish(sh, marker, &tables)
    }
}
