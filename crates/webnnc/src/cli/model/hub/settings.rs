//! The environment variables of `huggingface_hub`, with its defaults.

use std::path::{self, PathBuf};
use std::time::Duration;
use std::{env, fs};

use reqwest::Url;
use webnnc_ir::{Context, Result, ensure, error};

pub(super) const HUB: &str = "https://huggingface.co";

pub(super) struct Settings {
    pub endpoint: Url,
    pub token: Option<String>,
    pub cache: PathBuf,
    pub uses_links: bool,
    pub is_offline: bool,
    /// How long the hub may be silent about a repository, and in a download.
    pub listing_timeout: Duration,
    pub download_timeout: Duration,
}

impl Settings {
    pub fn from_environment() -> Result<Self> {
        let home = path_in("HF_HOME")
            .or_else(|| Some(path_in("XDG_CACHE_HOME")?.join("huggingface")))
            .or_else(|| Some(env::home_dir()?.join(".cache").join("huggingface")))
            .ok_or_else(|| error!("there is no home folder for the cache").with_help("set HF_HOME"))?;
        let cache = path_in("HF_HUB_CACHE").unwrap_or_else(|| home.join("hub"));
        let token_file = path_in("HF_TOKEN_PATH").unwrap_or_else(|| home.join("token"));
        let token = variable("HF_TOKEN").or_else(|| fs::read_to_string(token_file).ok());
        let endpoint = variable("HF_ENDPOINT").unwrap_or_else(|| HUB.into());
        let endpoint = Url::parse(&endpoint).context(|| "HF_ENDPOINT is not a URL")?;
        ensure!(["http", "https"].contains(&endpoint.scheme()), "HF_ENDPOINT must start with https://");
        Ok(Self {
            endpoint,
            token: token
                .map(|token| token.trim().to_owned())
                .filter(|token| !token.is_empty() && !is_set("HF_HUB_DISABLE_IMPLICIT_TOKEN")),
            cache: path::absolute(cache).context(|| "cannot find the cache")?,
            uses_links: !is_set("HF_HUB_DISABLE_SYMLINKS"),
            is_offline: is_set("HF_HUB_OFFLINE") || is_set("TRANSFORMERS_OFFLINE"),
            listing_timeout: timeout("HF_HUB_ETAG_TIMEOUT"),
            download_timeout: timeout("HF_HUB_DOWNLOAD_TIMEOUT"),
        })
    }
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

/// With `~` and variables expanded. One that is not set stays as it is written.
fn path_in(name: &str) -> Option<PathBuf> {
    let mut text = variable(name)?;
    if cfg!(windows) {
        // Windows also writes a variable as %NAME%.
        let pieces = text.split('%').enumerate().map(|(index, piece)| match index % 2 {
            0 => piece.to_owned(),
            _ => variable(piece).unwrap_or_else(|| format!("%{piece}%")),
        });
        text = pieces.collect();
    }
    let home = || env::home_dir()?.into_os_string().into_string().ok();
    Some(shellexpand::full_with_context_no_errors(&text, home, |name| env::var(name).ok()).as_ref().into())
}

fn is_set(name: &str) -> bool {
    variable(name).is_some_and(|value| ["1", "on", "yes", "true"].contains(&&*value.to_lowercase()))
}

fn timeout(name: &str) -> Duration {
    let seconds = variable(name).and_then(|value| value.parse::<u32>().ok()).filter(|&seconds| seconds > 0);
    Duration::from_secs(seconds.unwrap_or(10).into())
}
