//! The loopback server that hands jobs, files and tensors to the page, and takes its answers.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Component, Path, PathBuf};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use serde_json::Value as Json;
use tiny_http::{Request, Response, ResponseBox};
use webnnc_ir::{Buffer, Context, Result, bail, ensure};

use crate::http::{Listener, body, bytes, content_type, not_found, respond, text};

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
    listener: Listener,
    jobs: usize,
    /// Ends when the page is gone.
    keepalive: Option<JoinHandle<io::Result<()>>>,
}

impl Server {
    pub fn start() -> Result<Self> {
        Ok(Self { listener: Listener::start(None)?, jobs: 0, keepalive: None })
    }

    pub fn url(&self) -> String {
        self.listener.url()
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
            let Some((mut request, path)) = self.listener.poll()? else { continue };
            let response = match path.split_once('/').unwrap_or((&path, "")) {
                ("", _) => text(PAGE, "html"),
                ("page.js", _) => text(SCRIPT, "js"),
                ("keepalive", _) => {
                    self.keepalive = Some(thread::spawn(|| trickle(request)));
                    continue;
                }
                ("job", _) => {
                    text(&serde_json::json!({ "id": self.jobs, "order": job.order }).to_string(), "json")
                }
                ("input", index) => index
                    .parse()
                    .ok()
                    .and_then(|index: usize| job.inputs.get(index))
                    .map_or_else(not_found, bytes),
                // The job's number keeps one module's URL from meeting another's in the page's cache.
                ("files", rest) => rest
                    .split_once('/')
                    .and_then(|(_, name)| file(&job.folder, name))
                    .unwrap_or_else(not_found),
                ("output", _) => {
                    uploads.push(body(&mut request)?);
                    text("", "txt")
                }
                ("answer", _) => {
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

fn file(folder: &Path, name: &str) -> Option<ResponseBox> {
    let stays_inside = Path::new(name).components().all(|part| matches!(part, Component::Normal(_)));
    let path = Some(folder.join(name)).filter(|path| stays_inside && folder.is_dir() && path.is_file())?;
    let extension = name.rsplit('.').next().unwrap_or_default();
    Some(Response::from_file(File::open(path).ok()?).with_header(content_type(extension)).boxed())
}
