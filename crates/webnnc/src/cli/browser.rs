//! The flags of the commands that start a browser.

use std::path::PathBuf;

use clap::Args;
use webnnc_browser::{Browser, find_browser};
use webnnc_ir::Result;

#[derive(Args)]
pub(super) struct BrowserFlags {
    /// Chrome, Edge or Chromium, or for WebGPU and WebAssembly also Firefox [default: the first one found]
    #[arg(long, value_name = "PATH", env = "WEBNNC_BROWSER")]
    browser: Option<PathBuf>,

    /// The kind of device to ask the browser for
    #[arg(long, value_parser = ["cpu", "gpu", "npu"], default_value = "cpu")]
    pub device: String,
}

impl BrowserFlags {
    pub fn asks_for_device(&self) -> bool {
        self.device != "cpu"
    }

    pub fn launch(&self) -> Result<Browser> {
        Browser::launch(&self.browser.clone().map_or_else(find_browser, Ok)?)
    }
}
