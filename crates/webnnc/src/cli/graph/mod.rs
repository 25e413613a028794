//! The commands for `.webnn` and GraphJson files. All but `fmt` keep webnn-graph's flags and streams.

mod bounded;
mod convert;
mod emit_html;
mod emit_js;
mod fmt;
mod notation;
mod validate;
mod weights;

use clap::Subcommand;

use crate::error::Result;

#[derive(Subcommand)]
pub(super) enum Command {
    ConvertOnnx(convert::ConvertOnnx),
    Validate(validate::Validate),
    Fmt(fmt::Fmt),
    Parse(notation::Parse),
    Serialize(notation::Serialize),
    EmitJs(emit_js::EmitJs),
    EmitHtml(emit_html::EmitHtml),
    CreateManifest(weights::CreateManifest),
    PackWeights(weights::PackWeights),
    UnpackWeights(weights::UnpackWeights),
    ExtractWeights(weights::ExtractWeights),
    InlineWeights(weights::InlineWeights),
}

impl Command {
    pub fn run(self) -> Result<()> {
        match self {
            Self::ConvertOnnx(command) => command.run(),
            Self::Validate(command) => command.run(),
            Self::Fmt(command) => command.run(),
            Self::Parse(command) => command.run(),
            Self::Serialize(command) => command.run(),
            Self::EmitJs(command) => command.run(),
            Self::EmitHtml(command) => command.run(),
            Self::CreateManifest(command) => command.run(),
            Self::PackWeights(command) => command.run(),
            Self::UnpackWeights(command) => command.run(),
            Self::ExtractWeights(command) => command.run(),
            Self::InlineWeights(command) => command.run(),
        }
    }
}
