//! `webnnc fmt`.

use std::path::PathBuf;

use clap::Args;
use itertools::Itertools;
use webnnc_format::source::Source;
use webnnc_format::text::format;
use webnnc_ir::{Context, error};

use crate::cli::files::Files;
use crate::error::Result;

/// Lay out .webnn files in place, keeping their comments
#[derive(Args)]
#[command(after_help = "Example:
  webnnc fmt encoder.webnn decoder.webnn")]
pub(in crate::cli) struct Fmt {
    /// The files
    #[arg(required = true)]
    paths: Vec<PathBuf>,

    /// Change nothing, and fail if a file would change
    #[arg(long)]
    check: bool,
}

impl Fmt {
    pub fn run(self) -> Result<()> {
        let (mut files, mut untidy) = (Files::default(), Vec::new());
        for path in self.paths.iter().unique() {
            let source = Source::read(path)?;
            let tidy = format(&source)?;
            // Line ends are the checkout's business, so they alone make no file untidy.
            let Some(line) = source
                .text()
                .lines()
                .zip_longest(tidy.lines())
                .position(|pair| pair.both().is_none_or(|(a, b)| a != b))
            else {
                continue;
            };
            if self.check {
                untidy.push(format!("{}:{}", path.display(), line + 1));
            } else {
                // A link stays a link.
                let target = path.canonicalize().context(|| format!("cannot write {}", path.display()))?;
                files.add(&target, |out| out.write_all(tidy.as_bytes()))?;
            }
        }
        if !untidy.is_empty() {
            let error = error!("not formatted, from this line on:\n  {}", untidy.join("\n  "));
            return Err(error.with_help("run `webnnc fmt` without --check").into());
        }
        Ok(files.commit_over_inputs()?)
    }
}
