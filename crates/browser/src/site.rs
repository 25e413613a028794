//! Files in memory, served on loopback to a browser that the user opens.

use std::collections::HashMap;

use serde_json::Value as Json;
use tiny_http::Response;
use webnnc_ir::{Buffer, Result};

use crate::http::{Listener, body, bytes, content_type, not_found, respond, text};

/// By their path under the site's address, which itself shows `index.html`.
pub type Files = HashMap<String, Buffer>;

pub struct Site {
    listener: Listener,
    files: Files,
}

impl Site {
    /// Without a port, it takes any free one.
    pub fn start(port: Option<u16>, files: Files) -> Result<Self> {
        Ok(Self { listener: Listener::start(port)?, files })
    }

    pub fn url(&self) -> String {
        self.listener.url()
    }

    /// Serves until the process ends. `answer` is given whatever is posted to `upload`.
    pub fn serve(self, answer: &dyn Fn(&[u8]) -> Result<Json>) -> Result<()> {
        loop {
            let Some((mut request, path)) = self.listener.poll()? else { continue };
            let name = if path.is_empty() { "index.html" } else { &path };
            let response = match self.files.get(name) {
                Some(file) => {
                    bytes(file).with_header(content_type(name.rsplit('.').next().unwrap_or_default()))
                }
                None if name == "upload" => match body(&mut request).and_then(|upload| answer(&upload)) {
                    Ok(answer) => text(&answer.to_string(), "json"),
                    Err(error) => Response::from_string(error.message()).with_status_code(400).boxed(),
                },
                None => not_found(),
            };
            respond(request, response);
        }
    }
}
