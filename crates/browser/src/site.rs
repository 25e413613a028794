//! Files in memory, served on loopback to a browser that the user opens.

use std::collections::HashMap;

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

    /// Serves until the process ends. `hear` is given whatever is posted to `verdict`.
    pub fn serve(self, hear: &dyn Fn(&[u8])) -> Result<()> {
        loop {
            let Some((mut request, path)) = self.listener.poll()? else { continue };
            let name = if path.is_empty() { "index.html" } else { &path };
            let response = match self.files.get(name) {
                Some(file) => {
                    bytes(file).with_header(content_type(name.rsplit('.').next().unwrap_or_default()))
                }
                None if name == "verdict" => {
                    body(&mut request).iter().for_each(|verdict| hear(verdict));
                    text("", "txt")
                }
                None => not_found(),
            };
            respond(request, response);
        }
    }
}
