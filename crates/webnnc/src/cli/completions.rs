//! `webnnc completions`.

use clap::{Args, CommandFactory};
use clap_complete::Shell;

use super::Cli;
use super::files::print;
use crate::error::Result;

/// Print a shell's completion script
#[derive(Args)]
#[command(after_help = "Examples:
  webnnc completions bash > ~/.local/share/bash-completion/completions/webnnc
  webnnc completions zsh > ~/.zfunc/_webnnc
  webnnc completions fish > ~/.config/fish/completions/webnnc.fish
  webnnc completions powershell >> $PROFILE")]
pub(super) struct Completions {
    /// The shell
    shell: Shell,
}

impl Completions {
    pub fn run(self) -> Result<()> {
        // The generator panics if it cannot write, so it writes to memory.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "webnnc", &mut script);
        Ok(print(|out| out.write_all(&script))?)
    }
}
