//! `hf:` models, from a hub of our own on loopback.

use std::fs;
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};

use serde_json::json;
use tempfile::TempDir;
use tiny_http::{Header, Request, Response, ResponseBox, Server};
use webnnc_onnx::proto::{EXTERNAL, EntryProto, Message};

use crate::support::*;

/// One repository, `owner/tiny.v1`, as each revision has it.
#[derive(Default)]
struct Contents {
    /// The revision, name and bytes of each file.
    files: Vec<(&'static str, &'static str, Vec<u8>)>,
    token: Option<&'static str>,
    /// As a mirror may, it sends none of the hub's own headers.
    is_plain: bool,
    downloads: Vec<String>,
}

impl Contents {
    fn answer(&mut self, request: &Request) -> Option<ResponseBox> {
        let header = |name| {
            request
                .headers()
                .iter()
                .find(|header| header.field.equiv(name))
                .map(|header| header.value.as_str())
        };
        if self.token.is_some_and(|token| header("Authorization") != Some(&format!("Bearer {token}"))) {
            return Some(Response::empty(401).boxed());
        }
        let listed = request.url().strip_prefix("/api/models/owner/tiny.v1/revision/");
        let (revision, name) = match listed {
            Some(revision) => (revision, ""),
            None => request.url().strip_prefix("/owner/tiny.v1/resolve/")?.split_once('/')?,
        };
        let revision = revision.replace("%2F", "/");
        let files: Vec<_> = self.files.iter().filter(|file| file.0 == revision).collect();
        let commit = hash(&files.first().map(|_| &files)?);
        if listed.is_some() {
            let siblings: Vec<_> = files.iter().map(|file| json!({ "rfilename": file.1 })).collect();
            return Some(
                Response::from_string(json!({ "sha": commit, "siblings": siblings }).to_string()).boxed(),
            );
        }
        let bytes = &files.iter().find(|file| file.1 == name)?.2;
        if self.is_plain {
            return Some(Response::from_data(bytes.clone()).boxed());
        }
        let (first, last) = header("Range")?.strip_prefix("bytes=")?.split_once('-')?;
        let (first, last) = (first.parse().ok()?, last.parse::<usize>().ok()?.min(bytes.len() - 1));
        let mut response = Response::from_data(&bytes[first..=last]).with_status_code(206);
        let range = format!("bytes {first}-{last}/{}", bytes.len());
        for (name, value) in [("X-Repo-Commit", commit), ("ETag", hash(bytes)), ("Content-Range", range)] {
            response.add_header(Header::from_bytes(name, value).unwrap());
        }
        self.downloads.extend((last > 0).then(|| name.to_owned()));
        Some(response.boxed())
    }
}

fn hash(value: &impl std::hash::Hash) -> String {
    use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
    format!("{:040x}", BuildHasherDefault::<DefaultHasher>::new().hash_one(value))
}

struct Hub {
    contents: Arc<Mutex<Contents>>,
    endpoint: String,
    running: Option<(Arc<Server>, JoinHandle<()>)>,
    /// Where commands run. Its `home` is their `HF_HOME`.
    folder: TempDir,
}

impl Hub {
    fn with(files: impl Into<Vec<(&'static str, &'static str, Vec<u8>)>>) -> Self {
        let contents = Arc::new(Mutex::new(Contents { files: files.into(), ..Contents::default() }));
        let server = Arc::new(Server::http("127.0.0.1:0").unwrap());
        let (shared, listener) = (contents.clone(), server.clone());
        let thread = thread::spawn(move || {
            for request in listener.incoming_requests() {
                let response = shared.lock().unwrap().answer(&request);
                request.respond(response.unwrap_or_else(|| Response::empty(404).boxed())).unwrap();
            }
        });
        let endpoint = format!("http://{}/", server.server_addr());
        Self { contents, endpoint, running: Some((server, thread)), folder: tempfile::tempdir().unwrap() }
    }

    fn stop(&mut self) {
        if let Some((server, thread)) = self.running.take() {
            server.unblock();
            thread.join().unwrap();
        }
    }

    fn run(&self, line: &str, variables: &[(&str, &str)]) -> Finished {
        let ours = [
            ("HF_ENDPOINT", self.endpoint.as_str()),
            ("HF_HOME", "home"),
            ("HF_HUB_CACHE", ""),
            ("HF_TOKEN", ""),
            ("NO_PROXY", "127.0.0.1"),
        ];
        webnnc_with(&[&ours, variables].concat(), self.folder.path(), &line.split(' ').collect::<Vec<_>>())
    }

    /// Checks that the command writes to `output` what the local `model` compiles to.
    #[track_caller]
    fn assert_compiles(&self, line: &str, output: &str, model: &Onnx) -> Finished {
        let (run, local) = (self.run(line, &[]), model.save());
        assert_eq!(run.code, Some(0), "{run:?}");
        webnnc(local.path(), &["compile", "model.onnx"]);
        assert_eq!(files(&self.folder.path().join(output)), files(&local.path().join("model")));
        run
    }

    #[track_caller]
    fn assert_refuses(&self, model: &str, phrases: &[&str]) {
        let run = self.run(&format!("compile {model} -o refused"), &[]);
        assert_eq!(run.code, Some(1), "{run:?}");
        assert_mentions(&run.stderr, &[&[model], phrases].concat());
        assert!(!self.folder.path().join("refused").exists());
    }

    fn downloads(&self) -> Vec<String> {
        self.contents.lock().unwrap().downloads.clone()
    }
}

impl Drop for Hub {
    fn drop(&mut self) {
        self.stop();
    }
}

fn linear(seed: u64) -> Onnx {
    let model = Onnx::new(17).input("x", "float32[1, 64]").weight("w", random(&[64, 32], seed));
    model.node("MatMul", &["x", "w"], "y").output("y")
}

fn bytes(model: &Onnx) -> Vec<u8> {
    model.proto().encode_to_vec()
}

#[test]
fn the_default_file_is_downloaded_once_and_follows_its_branch() {
    let mut hub = Hub::with([("main", "onnx/model.onnx", bytes(&linear(1))), ("main", "b.onnx", vec![0; 9])]);
    let run = hub.assert_compiles("compile hf:owner/tiny.v1", "tiny.v1", &linear(1));
    assert_eq!(run.stderr, "", "a pipe gets no progress bar");
    hub.assert_compiles("compile hf:owner/tiny.v1 -o again", "again", &linear(1));
    assert_eq!(hub.downloads(), ["onnx/model.onnx"]);
    assert!(hub.folder.path().join("home/hub/models--owner--tiny.v1/refs/main").exists());

    hub.contents.lock().unwrap().files[0].2 = bytes(&linear(2));
    hub.assert_compiles("compile hf:owner/tiny.v1", "tiny.v1", &linear(2));

    hub.stop();
    let offline = hub.assert_compiles("compile hf:owner/tiny.v1 -o offline", "offline", &linear(2));
    assert_mentions(&offline.stderr, &["using the cached model"]);
    hub.assert_refuses("hf:owner/tiny.v1/b.onnx", &["cannot reach the hub", "HF_ENDPOINT"]);
}

#[test]
fn a_file_and_a_revision_can_be_named_and_a_wrong_name_lists_the_choices() {
    let hub = Hub::with([
        ("main", "a/encoder.onnx", bytes(&linear(1))),
        ("main", "decoder.onnx", bytes(&linear(2))),
        ("refs/pr/1", "only.onnx", bytes(&linear(3))),
        ("torch", "model.safetensors", vec![0; 9]),
    ]);
    hub.assert_compiles("compile hf:owner/tiny.v1/a/encoder.onnx", "tiny.v1-encoder", &linear(1));
    hub.assert_compiles("compile hf:owner/tiny.v1@refs/pr/1", "tiny.v1", &linear(3));
    hub.assert_refuses("hf:owner/tiny.v1", &["several models", "a/encoder.onnx", "decoder.onnx"]);
    hub.assert_refuses("hf:owner/tiny.v1/decodr.onnx", &["has no file", "decoder.onnx"]);
    hub.assert_refuses("hf:owner/tiny.v1@torch", &["no .onnx file"]);
    hub.assert_refuses("hf:owner/tiny.v1@v9", &["404", "revision"]);
    for malformed in ["hf:tiny", "hf:owner/", "hf:owner/tiny.v1@", "hf:owner/tiny.v1/../x.onnx"] {
        hub.assert_refuses(malformed, &["hf:OWNER/REPO"]);
    }
}

#[test]
fn a_mirror_without_etags_fills_the_cache_too() {
    let mut hub = Hub::with([("main", "onnx/model.onnx", bytes(&linear(1)))]);
    hub.contents.lock().unwrap().is_plain = true;
    hub.assert_compiles("compile hf:owner/tiny.v1", "tiny.v1", &linear(1));
    hub.stop();
    hub.assert_compiles("compile hf:owner/tiny.v1 -o offline", "offline", &linear(1));
}

#[test]
fn external_data_comes_with_the_model() {
    let mut model = linear(1);
    let weight = &mut model.graph.initializer[0];
    let data = std::mem::take(&mut weight.raw_data).to_vec();
    weight.data_location = EXTERNAL;
    weight.external_data.push(EntryProto { key: "location".into(), value: "./parts/w.bin".into() });
    let hub = Hub::with([
        ("main", "onnx/model.onnx", bytes(&model)),
        ("main", "onnx/parts/w.bin", data),
        ("main", "onnx/other.onnx_data", vec![0; 9]),
    ]);
    hub.assert_compiles("compile hf:owner/tiny.v1", "tiny.v1", &linear(1));
    assert_eq!(hub.downloads(), ["onnx/model.onnx", "onnx/parts/w.bin"]);
}

#[test]
fn the_token_and_the_cache_come_from_the_environment() {
    let hub = Hub::with([("main", "model.onnx", bytes(&linear(1)))]);
    hub.contents.lock().unwrap().token = Some("sesame");
    hub.assert_refuses("hf:owner/tiny.v1", &["401", "HF_TOKEN"]);
    let run = hub.run("compile hf:owner/tiny.v1", &[("HF_TOKEN", "sesame"), ("HF_HUB_CACHE", "elsewhere")]);
    assert_eq!(run.code, Some(0), "{run:?}");
    assert!(hub.folder.path().join("elsewhere/models--owner--tiny.v1").exists());

    fs::create_dir(hub.folder.path().join("home")).unwrap();
    fs::write(hub.folder.path().join("home/token"), "sesame\n").unwrap();
    hub.assert_compiles("compile hf:owner/tiny.v1", "tiny.v1", &linear(1));
}

#[test]
fn every_command_that_takes_a_model_takes_one_from_the_hub() {
    let hub = Hub::with([("main", "model.onnx", bytes(&linear(1)))]);
    let input = webnnc_onnx::tensor_proto("x", &random(&[1, 64], 2));
    fs::write(hub.folder.path().join("x.pb"), input.encode_to_vec()).unwrap();
    for command in
        ["verify", "inspect", "view -o view.html", "run --input x.pb -o out", "convert-onnx --input"]
    {
        let run = hub.run(&format!("{command} hf:owner/tiny.v1"), &[]);
        assert_eq!(run.code, Some(0), "{command}: {run:?}");
    }
    assert!(["out/y.npy", "tiny.v1.webnn"].iter().all(|name| hub.folder.path().join(name).exists()));
}
