//! A second site on loopback, which is not isolated, and which fails on request.
//!
//! In `/LABEL:503,drop,ok/lookup/FILE`, the list says how it answers each request for that path. The last answer
//! repeats.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::thread;

struct Site {
    folder: PathBuf,
    visits: Mutex<HashMap<String, usize>>,
}

/// Serves `folder` until the process ends, and gives its URL.
pub fn serve(folder: &Path) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/", listener.local_addr().unwrap());
    let site = Arc::new(Site { folder: folder.into(), visits: Mutex::default() });
    thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let site = site.clone();
            thread::spawn(move || site.answer(stream));
        }
    });
    url
}

impl Site {
    fn answer(&self, mut stream: TcpStream) -> io::Result<()> {
        let lines = BufReader::new(&stream).lines().map_while(Result::ok);
        let head: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
        let Some(path) = head.first().and_then(|line| line.split([' ', '?']).nth(1)) else { return Ok(()) };
        let (plan, name) = path[1..].split_once('/').unwrap_or_default();
        let visit =
            *self.visits.lock().unwrap().entry(path.into()).and_modify(|count| *count += 1).or_default();
        let fault = plan.split([':', ',']).take(visit + 2).last().unwrap_or_default();

        let file = std::fs::read(self.folder.join(name));
        let status = fault.parse().unwrap_or(if file.is_ok() { 200 } else { 404 });
        let mut body = file.unwrap_or_default();
        match fault {
            "html" => body = b"<!doctype html><title>Our site</title>".into(),
            "corrupt" => *body.last_mut().unwrap() ^= 1,
            "long" => body.push(0),
            _ => {}
        }
        let media = match name.rsplit('.').next() {
            _ if fault == "html" => "text/html",
            Some("html") => "text/html",
            Some("js") => "text/javascript",
            _ => "application/octet-stream",
        };
        // These let the tests' isolated page embed it and fetch from it.
        let sharing = "Access-Control-Allow-Origin: *\r\nCross-Origin-Resource-Policy: cross-origin\r\n\
            Cross-Origin-Embedder-Policy: require-corp";
        let lifetime = if fault == "corrupt" { "max-age=3600" } else { "no-store" };
        write!(stream, "HTTP/1.1 {status} -\r\nContent-Type: {media}\r\nContent-Length: {}\r\n", body.len())?;
        write!(stream, "Connection: close\r\nCache-Control: {lifetime}\r\n{sharing}\r\n\r\n")?;
        stream.write_all(&body[..if fault == "drop" { body.len() / 2 } else { body.len() }])
    }
}
