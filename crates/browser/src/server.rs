//! The loopback server that hands jobs, files and tensors to the page, and takes its answers.

use std::fs::File;
use std::io::{self, Write};
use std::net::TcpStream;
use std::path::{Component, Path, PathBuf};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use serde_json::Value as Json;
use tiny_http::{Header, Request, Response, ResponseBox};
use webnnc_ir::{Buffer, Context, Result, bail, ensure};

const PAGE: &str = "<!doctype html><script type=module src=page.js></script>";
const SCRIPT: &str = include_str!("../page.js");

pub(crate) struct Job {
    folder: PathBuf,
    order: Json,
    inputs: Vec<Buffer>,
}

impl Job {
    pub fn new(folder: &Path, order: Json, inputs: Vec<Buffer>) -> Self {
        Self { folder: folder.into(), order, inputs }
    }
}

pub(crate) struct Server {
    http: tiny_http::Server,
    /// A random first path segment, so that other local programs and pages cannot read the model.
    root: String,
    jobs: usize,
    /// Ends when the page is gone.
    keepalive: Option<JoinHandle<io::Result<()>>>,
}

impl Server {
    pub fn start() -> Result<Self> {
        let http = tiny_http::Server::http("127.0.0.1:0").context(|| "cannot listen on loopback")?;
        Ok(Self { http, root: format!("/{:032x}/", fastrand::u128(..)), jobs: 0, keepalive: None })
    }

    pub fn url(&self) -> String {
        format!("http://{}{}", self.http.server_addr(), self.root)
    }

    pub fn has_lost_page(&self) -> bool {
        self.keepalive.as_ref().is_some_and(JoinHandle::is_finished)
    }

    /// Answers the page until it has done the job. Returns its answer and what it uploaded.
    pub fn serve(
        &mut self,
        job: Job,
        deadline: Duration,
        check: &mut dyn FnMut() -> Result<()>,
    ) -> Result<(Json, Vec<Vec<u8>>)> {
        self.jobs += 1;
        let (started, mut uploads) = (Instant::now(), Vec::new());
        loop {
            check()?;
            ensure!(!self.has_lost_page(), "the browser's tab crashed, perhaps for lack of memory");
            ensure!(started.elapsed() < deadline, "the browser gave no answer in {} s", deadline.as_secs());
            let Some(mut request) =
                self.http.recv_timeout(Duration::from_millis(200)).context(|| "the server")?
            else {
                // In a burst of connections tiny_http can queue one with no thread to read it, for as long
                // as the others stay open. One more connection starts that thread.
                drop(self.http.server_addr().to_ip().map(TcpStream::connect));
                continue;
            };
            let path = request
                .url()
                .strip_prefix(&self.root)
                .and_then(|rest| rest.split('?').next())
                .map(str::to_owned);
            let response = match path.as_deref().map(|path| path.split_once('/').unwrap_or((path, ""))) {
                Some(("", _)) => text(PAGE, "html"),
                Some(("page.js", _)) => text(SCRIPT, "js"),
                Some(("keepalive", _)) => {
                    self.keepalive = Some(thread::spawn(|| trickle(request)));
                    continue;
                }
                Some(("job", _)) => {
                    text(&serde_json::json!({ "id": self.jobs, "order": job.order }).to_string(), "json")
                }
                Some(("input", index)) => index
                    .parse()
                    .ok()
                    .and_then(|index: usize| job.inputs.get(index))
                    .map_or_else(not_found, bytes),
                // The job's number keeps one module's URL from meeting another's in the page's cache.
                Some(("files", rest)) => rest
                    .split_once('/')
                    .and_then(|(_, name)| file(&job.folder, name))
                    .unwrap_or_else(not_found),
                Some(("output", _)) => {
                    uploads.push(body(&mut request)?);
                    text("", "txt")
                }
                Some(("answer", _)) => {
                    let mut answer: Json =
                        serde_json::from_slice(&body(&mut request)?).context(|| "the page's answer")?;
                    respond(request, text("", "txt"));
                    if let Some(error) = answer["error"].as_str() {
                        bail!("{error}");
                    }
                    return Ok((answer["result"].take(), uploads));
                }
                _ => not_found(),
            };
            respond(request, response);
        }
    }
}

/// Each on its own thread, since the page reads several downloads at once and at its own pace.
fn respond(request: Request, mut response: ResponseBox) {
    // Cross-origin isolation gives precise timers, and threads to the peers in benchmarks.
    response.add_header(header("Cross-Origin-Opener-Policy", "same-origin"));
    response.add_header(header("Cross-Origin-Embedder-Policy", "require-corp"));
    response.add_header(header("Cache-Control", "no-store"));
    thread::spawn(move || request.respond(response.with_chunked_threshold(usize::MAX)));
}

/// Answers a byte at a time, until nobody is there to read.
fn trickle(request: Request) -> io::Result<()> {
    let mut out = request.into_writer();
    // With this header the browser hands over the response without waiting to guess its type.
    out.write_all(b"HTTP/1.1 200 OK\r\nX-Content-Type-Options: nosniff\r\n")?;
    out.write_all(
        b"Content-Type: text/event-stream\r\nCache-Control: no-store\r\nConnection: close\r\n\r\n",
    )?;
    loop {
        out.write_all(b"\n")?;
        out.flush()?;
        thread::sleep(Duration::from_millis(500));
    }
}

fn body(request: &mut Request) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    request.as_reader().read_to_end(&mut bytes).context(|| "the page's upload")?;
    Ok(bytes)
}

fn header(name: &str, value: &str) -> Header {
    Header::from_bytes(name, value).expect("our headers are ASCII")
}

fn content_type(extension: &str) -> Header {
    let media = match extension {
        "html" => "text/html; charset=utf-8",
        "js" | "mjs" => "text/javascript",
        "css" => "text/css",
        "json" => "application/json",
        "wasm" => "application/wasm",
        _ => "application/octet-stream",
    };
    header("Content-Type", media)
}

fn text(contents: &str, extension: &str) -> ResponseBox {
    Response::from_data(contents).with_header(content_type(extension)).boxed()
}

fn bytes(contents: &Buffer) -> ResponseBox {
    Response::from_data(contents.to_vec()).boxed()
}

fn file(folder: &Path, name: &str) -> Option<ResponseBox> {
    let stays_inside = Path::new(name).components().all(|part| matches!(part, Component::Normal(_)));
    let path = Some(folder.join(name)).filter(|path| stays_inside && folder.is_dir() && path.is_file())?;
    let extension = name.rsplit('.').next().unwrap_or_default();
    Some(Response::from_file(File::open(path).ok()?).with_header(content_type(extension)).boxed())
}

fn not_found() -> ResponseBox {
    Response::empty(404).boxed()
}
