//! Downloads from the Hugging Face Hub, into the cache that its other clients use.

mod cache;
mod client;
mod settings;
mod transfer;

use std::path::{Path, PathBuf};

use itertools::Itertools;
use reqwest::StatusCode;
use serde::Deserialize;
use webnnc_ir::{Context, ErrorKind, Result, error};
use webnnc_onnx::Model;

use self::cache::{Cache, is_commit, is_plain_path};
use self::client::{Client, Failure, Retries};
use self::settings::Settings;
use self::transfer::Transfer;
use super::Reference;
use crate::cli::output;

const DEFAULT_FILE: &str = "onnx/model.onnx";

/// The model's file in the cache, with its external data beside it.
pub(super) fn download(reference: &Reference) -> Result<PathBuf> {
    block_on(Repository::new(reference)?.model())
}

/// The repository's files or, without the hub, those that the cache has.
pub(super) fn list(reference: &Reference) -> Result<Vec<String>> {
    block_on(Repository::new(reference)?.files())
}

fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    runtime.context(|| "cannot start the download")?.block_on(work)
}

struct Repository<'a> {
    reference: &'a Reference<'a>,
    settings: Settings,
    cache: Cache,
}

/// A revision's commit and files.
#[derive(Deserialize)]
struct Listing {
    sha: String,
    siblings: Vec<Listed>,
}

#[derive(Deserialize)]
struct Listed {
    rfilename: String,
}

/// A model that the cache has whole.
struct Cached {
    name: String,
    path: PathBuf,
}

impl<'a> Repository<'a> {
    fn new(reference: &'a Reference) -> Result<Self> {
        let settings = Settings::from_environment()?;
        Ok(Self { cache: Cache::new(&settings, reference.repository), settings, reference })
    }

    async fn files(&self) -> Result<Vec<String>> {
        let cached = self.cache.commit(self.reference.revision).map(|commit| self.cache.files(&commit));
        let cached = cached.filter(|files| !files.is_empty());
        match self.ask(cached.is_some()).await? {
            Ok(listing) => Ok(listing.siblings.into_iter().map(|file| file.rfilename).collect()),
            Err(problem) => cached.ok_or_else(|| problem.about("it is not in the cache")),
        }
    }

    async fn model(&self) -> Result<PathBuf> {
        let cached = self.cached();
        if let Some(Cached { name, path }) = &cached {
            // A commit's files never change. But only the hub knows whether a model is its only one.
            let is_named = name == self.reference.file.unwrap_or(DEFAULT_FILE);
            if is_named && (self.settings.is_offline || is_commit(self.reference.revision)) {
                return Ok(path.clone());
            }
        }
        let problem = match self.ask(cached.is_some()).await? {
            Ok(listing) => return self.fetch(&listing).await,
            Err(problem) => problem,
        };
        let Cached { name, path } = cached.ok_or_else(|| problem.clone().about("it is not in the cache"))?;
        output::note(format_args!("using the cached model {name} ({})", problem.message()));
        Ok(path)
    }

    /// The hub's listing, or the reason to make do with the cache.
    async fn ask(&self, is_cached: bool) -> Result<Result<Listing>> {
        if self.settings.is_offline {
            let problem = error!("HF_HUB_OFFLINE is set").of_kind(ErrorKind::Io);
            return Ok(Err(problem.with_help("unset it for one run")));
        }
        let explain = |failure: Failure| failure.explain("cannot list its files");
        let mut retries = Retries::default();
        loop {
            match self.list().await {
                Ok(listing) => return Ok(Ok(listing)),
                Err(gone @ Failure::Status { status: StatusCode::NOT_FOUND, .. }) => {
                    return Err(explain(gone));
                }
                Err(failure) if is_cached => return Ok(Err(explain(failure))),
                Err(failure) => retries.after(failure).await.map_err(explain)?,
            }
        }
    }

    fn cached(&self) -> Option<Cached> {
        let commit = self.cache.commit(self.reference.revision)?;
        let files = self.cache.files(&commit);
        let name = choose(&files.iter().map(String::as_str).collect_vec(), self.reference.file).ok()?;
        let path = self.cache.snapshot(&commit).join(name);
        let has = |data: &PathBuf| files.iter().any(|file| Path::new(file) == data);
        external_files(&path, name).iter().all(has).then(|| Cached { name: name.into(), path })
    }

    async fn list(&self) -> Result<Listing, Failure> {
        let Reference { repository, revision, .. } = *self.reference;
        let path = ["api", "models"].into_iter().chain(repository.split('/')).chain(["revision", revision]);
        let client = Client::new(&self.settings, self.settings.listing_timeout)?;
        let body = client.get(&path.collect_vec(), 0).await?.response.bytes().await?;
        let listing = serde_json::from_slice::<Listing>(&body).ok().filter(|listing| is_commit(&listing.sha));
        listing.ok_or_else(|| Failure::Protocol("the answer is not a hub's".into()))
    }

    async fn fetch(&self, Listing { sha: commit, siblings }: &Listing) -> Result<PathBuf> {
        let files =
            siblings.iter().map(|file| &*file.rfilename).filter(|name| is_plain_path(name)).collect_vec();
        let name = choose(&files, self.reference.file)?;
        let path = self.file(commit, name).await?;
        for data in external_files(&path, name) {
            if let Some(data) = files.iter().find(|file| Path::new(file) == data) {
                self.file(commit, data).await?;
            }
        }
        self.cache.set_commit(self.reference.revision, commit).context(|| "cannot write to the cache")?;
        Ok(path)
    }

    async fn file(&self, commit: &str, name: &str) -> Result<PathBuf> {
        let path = self.cache.snapshot(commit).join(name);
        if !path.exists() {
            let explain = |failure: Failure| failure.explain(&format!("cannot download {name}"));
            let client = &Client::new(&self.settings, self.settings.download_timeout).map_err(explain)?;
            let transfer = Transfer { client, reference: self.reference, commit, name };
            transfer.into_cache(&self.cache).await.map_err(explain)?;
        }
        Ok(path)
    }
}

/// Where in the repository the data of the model `name` lies.
fn external_files(path: &Path, name: &str) -> Vec<PathBuf> {
    // Whatever is wrong with the model or its data, the command that reads it says so.
    let locations = Model::open(path).map(|model| model.external_files()).unwrap_or_default();
    locations
        .iter()
        .map(|location| Path::new(name).with_file_name(location.trim_start_matches("./")))
        .collect()
}

fn choose<'a>(files: &[&'a str], wanted: Option<&str>) -> Result<&'a str> {
    if let Some(file) = files.iter().find(|&&file| file == wanted.unwrap_or(DEFAULT_FILE)) {
        return Ok(file);
    }
    let models = files.iter().copied().filter(|file| file.ends_with(".onnx")).collect_vec();
    let problem = match (wanted, &models[..]) {
        (None, [only]) => return Ok(only),
        (Some(file), _) => error!("the repository has no file {file:?}"),
        (None, []) => error!("the repository has no .onnx file"),
        (None, _) => error!("the repository has several models"),
    };
    Err(problem.with_help(match models.is_empty() {
        true => "look for an ONNX export of the model, or make one with `optimum-cli export onnx`".into(),
        false => format!("add one of these, as hf:OWNER/REPO/FILE:\n    {}", models.join("\n    ")),
    }))
}
