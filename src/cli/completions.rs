//! `gengap completions`

use crate::Result;
use clap::CommandFactory;
use clap_complete::Shell;

use super::{Cli, DONE, Exit, print};

/// Print a script that lets a shell complete gengap's commands and flags
#[derive(clap::Args)]
#[command(after_help = "Examples:
  gengap completions bash > ~/.local/share/bash-completion/completions/gengap
  gengap completions zsh > ~/.zfunc/_gengap
  gengap completions fish > ~/.config/fish/completions/gengap.fish")]
pub struct Args {
    shell: Shell,
}

impl Args {
    pub fn execute(self) -> Result<Exit> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "gengap", &mut script);
        print(String::from_utf8_lossy(&script))?;
        Ok(DONE)
    }
}
