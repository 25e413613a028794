//! Listening on loopback, and the responses that both servers give.

use std::io::Cursor;
use std::net::{TcpListener, TcpStream};
use std::thread;
use std::time::Duration;

use socket2::SockRef;
use tiny_http::{Header, Request, Response, ResponseBox};
use webnnc_ir::{Buffer, Context, Result};

/// It does not give the address away, since any local program could ask.
const ELSEWHERE: &str = "<!doctype html><title>webnnc</title><p>Open the whole address that webnnc printed in the \
    terminal. Its long last part keeps other programs on this machine from reading your model.";

pub(crate) struct Listener {
    http: tiny_http::Server,
    /// A random first path segment, so that other local programs and pages cannot read the model.
    root: String,
}

impl Listener {
    pub fn start(port: Option<u16>) -> Result<Self> {
        let address = format!("127.0.0.1:{}", port.unwrap_or(0));
        let subject = || format!("cannot listen on {address}");
        let socket = TcpListener::bind(&address).context(subject)?;
        // Connections inherit this. Without it, a small body waits 40 ms for its header to be acknowledged.
        SockRef::from(&socket).set_tcp_nodelay(true).context(subject)?;
        let http = tiny_http::Server::from_listener(socket, None).context(subject)?;
        Ok(Self { http, root: format!("/{:032x}/", fastrand::u128(..)) })
    }

    pub fn url(&self) -> String {
        format!("http://{}{}", self.http.server_addr(), self.root)
    }

    /// Waits a moment for a request, and gives its path under the root.
    pub fn poll(&self) -> Result<Option<(Request, String)>> {
        let Some(request) = self.http.recv_timeout(Duration::from_millis(200)).context(|| "the server")?
        else {
            // In a burst of connections tiny_http can queue one with no thread to read it, for as long
            // as the others stay open. One more connection starts that thread.
            drop(self.http.server_addr().to_ip().map(TcpStream::connect));
            return Ok(None);
        };
        let path = request.url().strip_prefix(&self.root).and_then(|rest| rest.split('?').next());
        let Some(path) = path.map(str::to_owned) else {
            respond(request, text(ELSEWHERE, "html").with_status_code(404));
            return Ok(None);
        };
        Ok(Some((request, path)))
    }
}

/// Each on its own thread, since the page reads several downloads at once and at its own pace.
pub(crate) fn respond(request: Request, mut response: ResponseBox) {
    // Cross-origin isolation gives precise timers, and threads to the peers in benchmarks.
    response.add_header(header("Cross-Origin-Opener-Policy", "same-origin"));
    response.add_header(header("Cross-Origin-Embedder-Policy", "require-corp"));
    response.add_header(header("Cache-Control", "no-store"));
    thread::spawn(move || request.respond(response.with_chunked_threshold(usize::MAX)));
}

pub(crate) fn body(request: &mut Request) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    request.as_reader().read_to_end(&mut bytes).context(|| "the page's upload")?;
    Ok(bytes)
}

fn header(name: &str, value: &str) -> Header {
    Header::from_bytes(name, value).expect("our headers are ASCII")
}

pub(crate) fn content_type(extension: &str) -> Header {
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

pub(crate) fn text(contents: &str, extension: &str) -> ResponseBox {
    Response::from_data(contents).with_header(content_type(extension)).boxed()
}

pub(crate) fn bytes(contents: &Buffer) -> ResponseBox {
    Response::empty(200).with_data(Cursor::new(contents.shared()), Some(contents.len())).boxed()
}

pub(crate) fn not_found() -> ResponseBox {
    Response::empty(404).boxed()
}
