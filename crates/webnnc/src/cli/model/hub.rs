//! Downloads from the Hugging Face Hub, into the cache that its other clients use.

use std::env;
use std::error::Error as Cause;
use std::fs::{self, File};
use std::io::Write;
use std::path::{self, Path, PathBuf};
use std::time::Duration;

use hf_hub::api::RepoInfo;
use hf_hub::api::tokio::{ApiBuilder, ApiError, ApiRepo, Progress};
use hf_hub::{Cache, CacheRepo, Repo, RepoType};
use itertools::Itertools;
use webnnc_ir::{Context, Error, Result, error};
use webnnc_onnx::Model;
use webnnc_webnn::emit::Progress as _;

use super::Reference;
use crate::cli::output;
use crate::cli::progress::Bar;

const DEFAULT_FILE: &str = "onnx/model.onnx";
const LISTING_TIMEOUT: Duration = Duration::from_secs(30);

/// The model's file in the cache, with its external data beside it.
pub(super) fn download(reference: &Reference) -> Result<PathBuf> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    runtime
        .context(|| "cannot start the download")?
        .block_on(Repository::open(reference)?.model(reference.file))
}

struct Repository {
    client: reqwest::Client,
    remote: ApiRepo,
    cache: CacheRepo,
}

impl Repository {
    fn open(reference: &Reference) -> Result<Self> {
        let variable = |name| env::var(name).ok().filter(|value| !value.is_empty());
        let home = variable("HF_HOME")
            .map(PathBuf::from)
            .or_else(|| Some(Path::new(&variable("XDG_CACHE_HOME")?).join("huggingface")))
            .or_else(|| Some(env::home_dir()?.join(".cache").join("huggingface")))
            .ok_or_else(|| error!("there is no home folder for the cache").with_help("set HF_HOME"))?;
        let standard = Cache::new(home.join("hub"));
        let folder = variable("HF_HUB_CACHE").map_or_else(|| standard.path().clone(), PathBuf::from);
        let cache = Cache::new(path::absolute(folder).context(|| "cannot find the cache")?);

        let token = variable("HF_TOKEN").map(|token| token.trim().into()).or_else(|| standard.token());
        let mut builder = ApiBuilder::from_cache(cache.clone()).with_token(token);
        if let Some(endpoint) = variable("HF_ENDPOINT") {
            builder = builder.with_endpoint(endpoint.trim_end_matches('/').into());
        }
        let api = builder.build().map_err(|cause| failure("cannot set up the hub's client", &cause))?;
        let repo =
            Repo::with_revision(reference.repository.into(), RepoType::Model, reference.revision.into());
        Ok(Self { client: api.client().clone(), remote: api.repo(repo.clone()), cache: cache.repo(repo) })
    }

    async fn model(&self, wanted: Option<&str>) -> Result<PathBuf> {
        let listing = match self.list().await {
            Ok(listing) => listing,
            Err(cause) if cause.is_connect() || cause.is_timeout() => {
                let cached = self.cache.get(wanted.unwrap_or(DEFAULT_FILE));
                let cached =
                    cached.inspect(|_| output::note("cannot reach the hub, so using the cached model"));
                return cached.ok_or_else(|| failure("cannot reach the hub", &cause));
            }
            Err(cause) => return Err(failure("cannot list its files", &cause)),
        };
        let files = listing.siblings.iter().map(|file| file.rfilename.as_str()).collect_vec();
        let file = choose(&files, wanted)?;
        let path = self.file(file, &listing.sha).await?;
        // Whatever is wrong with the model or its data, the command that reads it says so.
        let locations = Model::open(&path).map(|model| model.external_files()).unwrap_or_default();
        for location in locations {
            let beside = Path::new(file).with_file_name(location.trim_start_matches("./"));
            if let Some(data) = files.iter().find(|name| Path::new(name) == beside) {
                self.file(data, &listing.sha).await?;
            }
        }
        self.cache.create_ref(&listing.sha).context(|| "cannot write to the cache")?;
        Ok(path)
    }

    async fn list(&self) -> reqwest::Result<RepoInfo> {
        self.remote.info_request().timeout(LISTING_TIMEOUT).send().await?.error_for_status()?.json().await
    }

    async fn file(&self, name: &str, commit: &str) -> Result<PathBuf> {
        let cached = self.cache.pointer_path(commit).join(name);
        if cached.exists() {
            return Ok(cached);
        }
        let bar = Bar::of_bytes(format!("downloading {name}"));
        let download = match self.remote.download_with_progress(name, bar.clone()).await {
            Err(ApiError::MissingHeader(_)) => self.stream(name, &cached, &bar).await.map(|()| cached),
            download => download,
        };
        download.map_err(|cause| failure(&format!("cannot download {name}"), &cause))
    }

    /// Some mirrors leave out the ETag that names a blob. The cache also allows a plain file in its snapshot.
    async fn stream(&self, name: &str, place: &Path, bar: &Bar) -> Result<(), ApiError> {
        let mut response = self.client.get(self.remote.url(name)).send().await?.error_for_status()?;
        bar.set_total(response.content_length().unwrap_or(0) as usize);
        let folder = place.with_file_name("");
        fs::create_dir_all(&folder)?;
        let mut file = tempfile::Builder::new().make_in(folder, |path| File::create_new(path))?;
        while let Some(chunk) = response.chunk().await? {
            file.write_all(&chunk)?;
            bar.advance(chunk.len());
        }
        file.persist(place).map_err(|failed| failed.error)?;
        Ok(())
    }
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

/// Names the root of the cause, since the layers above it say only that a request failed.
fn failure(subject: &str, cause: &(dyn Cause + 'static)) -> Error {
    let causes = || std::iter::successors(Some(cause), |&cause| cause.source());
    let request = causes()
        .find_map(|cause| cause.downcast_ref::<reqwest::Error>().filter(|request| !request.is_builder()));
    let problem = match request.and_then(reqwest::Error::status) {
        Some(status) => error!("{subject}: the hub answered {status}"),
        None => error!("{subject}: {}", causes().last().unwrap_or(cause)),
    };
    problem.with_help(match request.map(|request| request.status().map(u16::from)) {
        Some(Some(401 | 403 | 404)) => {
            "check the name and the revision; a private or gated model needs HF_TOKEN"
        }
        Some(Some(_)) => "try again later",
        Some(None) => "check the connection and HF_ENDPOINT; SSL_CERT_FILE names other certificates to trust",
        None => "check HF_ENDPOINT, HF_TOKEN, and that the cache (HF_HOME) can be written",
    })
}

impl Progress for Bar {
    async fn init(&mut self, size: usize, _: &str) {
        self.set_total(size);
    }

    async fn update(&mut self, size: usize) {
        self.advance(size);
    }

    async fn finish(&mut self) {}
}
