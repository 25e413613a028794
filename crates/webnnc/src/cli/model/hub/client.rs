//! Requests to the hub: who is sent the token, how long to wait, and what is worth another try.

use std::error::Error as Cause;
use std::io;
use std::time::Duration;

use reqwest::header::{HeaderMap, LOCATION, RANGE, RETRY_AFTER};
use reqwest::{Response, StatusCode, Url, redirect};
use webnnc_ir::{Error, ErrorKind, error};

use super::settings::{HUB, Settings};
use crate::cli::output;

const MAX_REDIRECTS: usize = 10;

/// The pauses between tries, in milliseconds.
const BACK_OFF: [u64; 4] = [250, 500, 1000, 2000];

/// A server may ask for a longer pause, up to this. The hub counts requests in windows of five minutes.
const MAX_PAUSE: Duration = Duration::from_secs(301);

pub(super) struct Client<'a> {
    http: reqwest::Client,
    settings: &'a Settings,
}

pub(super) struct Reply {
    pub response: Response,
    /// The hub's own last headers, from before any redirect to a file store.
    pub from_hub: HeaderMap,
}

pub(super) enum Failure {
    Status {
        status: StatusCode,
        retry_after: Option<Duration>,
    },
    Network(String),
    /// The answer makes no sense, as when a proxy sends a page of its own.
    Protocol(String),
    Cache(io::Error),
}

impl<'a> Client<'a> {
    pub fn new(settings: &'a Settings, timeout: Duration) -> Result<Self, Failure> {
        let http = reqwest::Client::builder()
            .user_agent(concat!("webnnc/", env!("CARGO_PKG_VERSION")))
            .redirect(redirect::Policy::none())
            .connect_timeout(timeout)
            .read_timeout(timeout);
        Ok(Self { http: http.build()?, settings })
    }

    /// Asks for the bytes from `start` on, and follows redirects. Only the hub is sent the token.
    pub async fn get(&self, path: &[&str], start: u64) -> Result<Reply, Failure> {
        let (mut url, mut from_hub) = (self.settings.endpoint.clone(), HeaderMap::new());
        url.path_segments_mut().expect("an HTTP URL has a path").pop_if_empty().extend(path);
        for _ in 0..=MAX_REDIRECTS {
            let mut request = self.http.get(url.clone());
            if let Some(token) = self.settings.token.as_ref().filter(|_| self.is_hub(&url)) {
                request = request.bearer_auth(token);
            }
            if start > 0 {
                request = request.header(RANGE, format!("bytes={start}-"));
            }
            let response = request.send().await?;
            let (status, headers) = (response.status(), response.headers());
            if self.is_hub(&url) {
                from_hub = headers.clone();
            }
            if status.is_success() {
                return Ok(Reply { response, from_hub });
            }
            let next = header(headers, LOCATION.as_str()).and_then(|location| url.join(location).ok());
            url = next
                .filter(|_| status.is_redirection())
                .ok_or_else(|| Failure::Status { status, retry_after: pause_asked(status, headers) })?;
        }
        Err(Failure::Protocol("it redirects without end".into()))
    }

    /// A mirror may send us on to the hub itself.
    fn is_hub(&self, url: &Url) -> bool {
        url.origin() == self.settings.endpoint.origin() || url.origin().ascii_serialization() == HUB
    }
}

pub(super) fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

fn pause_asked(status: StatusCode, headers: &HeaderMap) -> Option<Duration> {
    let limits = header(headers, "ratelimit").filter(|_| status == StatusCode::TOO_MANY_REQUESTS);
    let until_reset = limits.and_then(|limits| limits.split(',').filter_map(seconds_until_reset).max());
    let seconds = until_reset.or_else(|| header(headers, RETRY_AFTER.as_str())?.parse().ok());
    seconds.map(Duration::from_secs)
}

/// For a limit that is used up, such as `"api";r=0;t=55`. The hub rounds its seconds down.
fn seconds_until_reset(limit: &str) -> Option<u64> {
    let parameter = |name| {
        let mut pairs = limit.split(';').filter_map(|pair| pair.split_once('='));
        pairs.find(|(key, _)| key.trim() == name)?.1.trim().parse::<u64>().ok()
    };
    (parameter("r")? == 0).then_some(parameter("t")?.saturating_add(1))
}

/// Counts the failures in a row.
#[derive(Default)]
pub(super) struct Retries(usize);

impl Retries {
    /// Pauses before the next try, or hands the failure back if there is to be none.
    pub async fn after(&mut self, failure: Failure) -> Result<(), Failure> {
        let asked = match failure {
            Failure::Network(_) => None,
            Failure::Status { status, retry_after } if matches!(status.as_u16(), 408 | 429 | 500..) => {
                retry_after
            }
            _ => return Err(failure),
        };
        let pause = Duration::from_millis(*BACK_OFF.get(self.0).ok_or(failure)?);
        self.0 += 1;
        let asked = asked.map(|asked| asked.min(MAX_PAUSE));
        if let Some(asked) = asked {
            output::note(format_args!("the hub asks for a pause of {} s", asked.as_secs()));
        }
        tokio::time::sleep(asked.unwrap_or(pause)).await;
        Ok(())
    }
}

impl Failure {
    pub fn explain(&self, subject: &str) -> Error {
        let (cause, help) = match self {
            Self::Status { status, .. } => {
                let help = match status.as_u16() {
                    401 | 403 | 404 => {
                        "check the name and the revision; a private or gated model needs HF_TOKEN"
                    }
                    _ => "try again later",
                };
                (format!("the hub answered {status}"), help)
            }
            Self::Network(cause) => (
                format!("cannot reach the hub: {cause}"),
                "check the connection and HF_ENDPOINT; SSL_CERT_FILE names other certificates to trust",
            ),
            Self::Protocol(cause) => {
                (cause.clone(), "try again, and check HF_ENDPOINT, HF_TOKEN and any proxy")
            }
            Self::Cache(cause) => (cause.to_string(), "check that the cache (HF_HOME) can be written"),
        };
        error!("{subject}: {cause}").of_kind(ErrorKind::Io).with_help(help)
    }
}

/// Keeps the root of the cause, since the layers above it say only that a request failed.
impl From<reqwest::Error> for Failure {
    fn from(error: reqwest::Error) -> Self {
        let causes = std::iter::successors(Some(&error as &dyn Cause), |&cause| cause.source());
        let root = causes.last().map(ToString::to_string).unwrap_or_default();
        if error.is_builder() { Self::Protocol(root) } else { Self::Network(root) }
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::Cache(error)
    }
}
