//! The environment variables of `huggingface_hub`, with its defaults.

use std::path::{self, Path, PathBuf};
use std::time::Duration;
use std::{env, fs};

use reqwest::Url;
use webnnc_ir::{Context, Result, ensure, error};

pub(super) const HUB: &str = "https://huggingface.co";

pub(super) struct Settings {
    pub endpoint: Url,
    pub token: Option<String>,
    pub cache: PathBuf,
    pub is_offline: bool,
    /// How long the hub may be silent about a repository, and in a download.
    pub listing_timeout: Duration,
    pub download_timeout: Duration,
}

impl Settings {
    pub fn from_environment() -> Result<Self> {
        let home = variable("HF_HOME")
            .map(PathBuf::from)
            .or_else(|| Some(Path::new(&variable("XDG_CACHE_HOME")?).join("huggingface")))
            .or_else(|| Some(env::home_dir()?.join(".cache").join("huggingface")))
            .ok_or_else(|| error!("there is no home folder for the cache").with_help("set HF_HOME"))?;
        let cache = variable("HF_HUB_CACHE").map_or_else(|| home.join("hub"), PathBuf::from);
        let token_file = variable("HF_TOKEN_PATH").map_or_else(|| home.join("token"), PathBuf::from);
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
            is_offline: is_set("HF_HUB_OFFLINE") || is_set("TRANSFORMERS_OFFLINE"),
            listing_timeout: timeout("HF_HUB_ETAG_TIMEOUT"),
            download_timeout: timeout("HF_HUB_DOWNLOAD_TIMEOUT"),
        })
    }
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

fn is_set(name: &str) -> bool {
    variable(name).is_some_and(|value| ["1", "on", "yes", "true"].contains(&&*value.to_lowercase()))
}

fn timeout(name: &str) -> Duration {
    let seconds = variable(name).and_then(|value| value.parse::<u32>().ok()).filter(|&seconds| seconds > 0);
    Duration::from_secs(seconds.unwrap_or(10).into())
}
