//! `hf:` models, from a hub of our own on loopback.

use std::collections::VecDeque;
use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};

use serde_json::json;
use tempfile::TempDir;
use webnnc_onnx::proto::{EXTERNAL, EntryProto, Message};

use crate::support::*;

const REPOSITORY: &str = "home/hub/models--owner--tiny.v1";

/// One repository, `owner/tiny.v1`, as each revision has it.
#[derive(Default)]
struct Contents {
    /// The revision, name and bytes of each file.
    files: Vec<(&'static str, &'static str, Vec<u8>)>,
    token: Option<&'static str>,
    /// As a mirror may, it sends none of the hub's own headers, and only whole files.
    is_plain: bool,
    has_long_commits: bool,
    /// The other server that files are redirected to.
    store: Option<String>,
    /// What goes wrong with the coming requests, in order.
    faults: VecDeque<Fault>,
    /// The files that were sent, each with the byte that it started at if that was not 0.
    downloads: Vec<String>,
    /// Each request's head, in lower case.
    requests: Vec<String>,
    /// The connections that are left hanging.
    stalled: Vec<TcpStream>,
    is_stopped: bool,
}

#[derive(Clone, Copy)]
enum Fault {
    None,
    Status(u16),
    /// A 429, with a limit that is reset in a second.
    RateLimit,
    /// The connection is closed after so many bytes of the body.
    Drop(usize),
    Stall(usize),
}

/// A status, lines of headers, and a body.
type Answer = (u16, String, Vec<u8>);

impl Contents {
    fn serve(&mut self, mut stream: TcpStream) {
        let lines = BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
        let head = lines.collect::<Vec<_>>().join("\n");
        self.requests.push(head.to_lowercase());
        let fault = self.faults.pop_front().unwrap_or(Fault::None);
        let bare = |status| (status, String::new(), Vec::new());
        let (status, headers, body) = match fault {
            Fault::Status(status) => bare(status),
            Fault::RateLimit => {
                (429, "RateLimit: \"pages\";r=9;t=200, \"api\";r=0;t=1\r\n".into(), Vec::new())
            }
            _ => self.answer(&head).unwrap_or_else(|| bare(404)),
        };
        let length = body.len();
        let head =
            format!("HTTP/1.1 {status} \r\n{headers}Content-Length: {length}\r\nConnection: close\r\n\r\n");
        let sent = if let Fault::Drop(count) | Fault::Stall(count) = fault { count } else { length };
        // A client hangs up on a file that it has already.
        let _ = stream.write_all(&[head.as_bytes(), &body[..sent]].concat());
        self.stalled.extend(matches!(fault, Fault::Stall(_)).then_some(stream));
    }

    fn answer(&mut self, head: &str) -> Option<Answer> {
        let url = head.split(' ').nth(1)?;
        let header = |name: &str| head.lines().find_map(|line| line.strip_prefix(name));
        if self.token.is_some_and(|token| header("authorization: Bearer ") != Some(token)) {
            return Some((401, String::new(), Vec::new()));
        }
        let listed = url.strip_prefix("/api/models/owner/tiny.v1/revision/");
        let (revision, name) = match listed {
            Some(revision) => (revision, ""),
            None => url.strip_prefix("/owner/tiny.v1/resolve/")?.split_once('/')?,
        };
        let revision = revision.replace("%2F", "/");
        let files: Vec<_> = self.files.iter().filter(|file| file.0 == revision).collect();
        let digits = if self.has_long_commits { 64 } else { 40 };
        let commit = format!("{:0>digits$}", hash(&files.first().map(|_| &files)?));
        if listed.is_some() {
            let siblings: Vec<_> = files.iter().map(|file| json!({ "rfilename": file.1 })).collect();
            return Some((
                200,
                String::new(),
                json!({ "sha": commit, "siblings": siblings }).to_string().into(),
            ));
        }
        let bytes = &files.iter().find(|file| file.1 == name)?.2;
        if self.is_plain {
            return Some((200, String::new(), bytes.clone()));
        }
        let (etag, size) = (hash(bytes), bytes.len());
        let known =
            format!("X-Repo-Commit: {commit}\r\nX-Linked-ETag: \"{etag}\"\r\nX-Linked-Size: {size}\r\n");
        if let Some(store) = &self.store {
            return Some((302, format!("{known}Location: {store}{}\r\n", &url[1..]), Vec::new()));
        }
        let Some(start) = header("range: bytes=") else {
            self.downloads.push(name.into());
            return Some((200, known, bytes.clone()));
        };
        let start: usize = start.strip_suffix('-')?.parse().ok()?;
        self.downloads.push(format!("{name} from {start}"));
        let range = format!("Content-Range: bytes {start}-{}/{size}\r\n", size - 1);
        Some((206, known + &range, bytes[start..].into()))
    }
}

fn hash(value: &impl std::hash::Hash) -> String {
    use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
    format!("{:040x}", BuildHasherDefault::<DefaultHasher>::new().hash_one(value))
}

struct Hub {
    contents: Arc<Mutex<Contents>>,
    endpoint: String,
    running: Option<(SocketAddr, JoinHandle<()>)>,
    /// Where commands run. Its `home` is their `HF_HOME`.
    folder: TempDir,
}

impl Hub {
    fn with(files: impl Into<Vec<(&'static str, &'static str, Vec<u8>)>>) -> Self {
        let contents = Arc::new(Mutex::new(Contents { files: files.into(), ..Contents::default() }));
        let (shared, listener) = (contents.clone(), TcpListener::bind("127.0.0.1:0").unwrap());
        let address = listener.local_addr().unwrap();
        let thread = thread::spawn(move || {
            for stream in listener.incoming().take_while(|_| !shared.lock().unwrap().is_stopped) {
                shared.lock().unwrap().serve(stream.unwrap());
            }
        });
        let endpoint = format!("http://{address}/");
        Self { contents, endpoint, running: Some((address, thread)), folder: tempfile::tempdir().unwrap() }
    }

    fn stop(&mut self) {
        if let Some((address, thread)) = self.running.take() {
            self.contents.lock().unwrap().is_stopped = true;
            TcpStream::connect(address).unwrap();
            thread.join().unwrap();
        }
    }

    fn run(&self, line: &str, variables: &[(&str, &str)]) -> Finished {
        let ours = [
            ("HF_ENDPOINT", self.endpoint.as_str()),
            ("HF_HOME", "home"),
            ("HF_HUB_CACHE", ""),
            ("HF_TOKEN", ""),
            ("HF_TOKEN_PATH", ""),
            ("HF_HUB_OFFLINE", ""),
            ("TRANSFORMERS_OFFLINE", ""),
            ("HF_HUB_DISABLE_IMPLICIT_TOKEN", ""),
            ("HF_HUB_DISABLE_SYMLINKS", ""),
            ("NO_PROXY", "127.0.0.1"),
        ];
        webnnc_with(&[&ours, variables].concat(), self.folder.path(), &line.split(' ').collect::<Vec<_>>())
    }

    /// Checks that the command writes to `output` what the local `model` compiles to.
    #[track_caller]
    fn assert_compiles(&self, line: &str, output: &str, model: &Onnx) -> Finished {
        self.assert_compiles_with(&[], line, output, model)
    }

    #[track_caller]
    fn assert_compiles_with(
        &self,
        variables: &[(&str, &str)],
        line: &str,
        output: &str,
        model: &Onnx,
    ) -> Finished {
        let (run, local) = (self.run(line, variables), model.save());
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

    fn blob(&self, file: &Vec<u8>) -> PathBuf {
        self.folder.path().join(REPOSITORY).join("blobs").join(hash(file))
    }

    fn fail(&self, faults: impl Into<VecDeque<Fault>>) {
        self.contents.lock().unwrap().faults = faults.into();
    }

    fn requests(&self) -> Vec<String> {
        std::mem::take(&mut self.contents.lock().unwrap().requests)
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

/// `linear(1)`, with its weight in a file of its own.
fn with_external_data() -> Hub {
    let mut model = linear(1);
    let weight = &mut model.graph.initializer[0];
    let data = std::mem::take(&mut weight.raw_data).to_vec();
    weight.data_location = EXTERNAL;
    weight.external_data.push(EntryProto { key: "location".into(), value: "./parts/w.bin".into() });
    Hub::with([
        ("main", "onnx/model.onnx", bytes(&model)),
        ("main", "onnx/parts/w.bin", data),
        ("main", "onnx/other.onnx_data", vec![0; 9]),
    ])
}

#[test]
fn external_data_comes_with_the_model() {
    let hub = with_external_data();
    hub.assert_compiles("compile hf:owner/tiny.v1", "tiny.v1", &linear(1));
    assert_eq!(hub.downloads(), ["onnx/model.onnx", "onnx/parts/w.bin"]);
}

#[test]
fn either_file_may_be_in_the_shared_store_but_nowhere_else() {
    let stored = |digits: &str| format!("hub/blobs/{digits}/{}", digits.repeat(32));
    let cases = [
        (vec![(1, stored("ab"))], true),
        (vec![(0, stored("ab"))], true),
        (vec![(0, stored("ab")), (1, stored("cd"))], true),
        (vec![(1, "token".into())], false),
        (vec![(1, "hub/blobs/ab/notes".into())], false),
        (vec![(1, stored("ab").replace("hub/", ""))], false),
        (vec![(1, format!("hub/models--other--private/blobs/{}", "ab".repeat(32)))], false),
    ];
    for (moves, is_accepted) in cases {
        let hub = with_external_data();
        hub.assert_compiles("compile hf:owner/tiny.v1", "tiny.v1", &linear(1));
        for (file, place) in moves {
            let blob = hub.blob(&hub.contents.lock().unwrap().files[file].2);
            let place = hub.folder.path().join("home").join(place);
            fs::create_dir_all(place.with_file_name("")).unwrap();
            fs::rename(&blob, &place).and_then(|()| symlink(place, blob)).unwrap();
        }
        if is_accepted {
            hub.assert_compiles("compile hf:owner/tiny.v1 -o again", "again", &linear(1));
        } else {
            let run = hub.run("compile hf:owner/tiny.v1", &[]);
            assert_mentions(&run.stderr, &["outside the model's folder"]);
        }
    }
}

#[test]
fn without_links_a_blob_that_was_there_stays_for_the_snapshots_that_use_it() {
    let model = bytes(&linear(1));
    let hub = Hub::with([
        ("main", "only.onnx", model.clone()),
        ("v2", "only.onnx", model.clone()),
        ("v3", "only.onnx", bytes(&linear(3))),
    ]);
    let no_links = [("HF_HUB_DISABLE_SYMLINKS", "1")];
    hub.assert_compiles("compile hf:owner/tiny.v1", "tiny.v1", &linear(1));
    hub.assert_compiles_with(&no_links, "compile hf:owner/tiny.v1@v2", "tiny.v1", &linear(1));
    hub.assert_compiles_with(&no_links, "compile hf:owner/tiny.v1@v3", "tiny.v1", &linear(3));
    assert_eq!([model, bytes(&linear(3))].map(|file| hub.blob(&file).exists()), [true, false]);
}

#[test]
fn a_commit_may_have_64_digits() {
    let mut hub = one_model();
    hub.contents.lock().unwrap().has_long_commits = true;
    hub.assert_compiles("compile hf:owner/tiny.v1", "tiny.v1", &linear(1));
    hub.stop();
    let commit = fs::read_to_string(hub.folder.path().join(REPOSITORY).join("refs/main")).unwrap();
    assert_eq!(commit.len(), 64);
    let run = hub.assert_compiles(
        &format!("compile hf:owner/tiny.v1/only.onnx@{commit} -o out"),
        "out",
        &linear(1),
    );
    assert_eq!(run.stderr, "");
}

#[test]
fn a_rate_limit_is_waited_out() {
    let hub = one_model();
    hub.fail([Fault::RateLimit]);
    let run = hub.assert_compiles("compile hf:owner/tiny.v1", "tiny.v1", &linear(1));
    assert_mentions(&run.stderr, &["a pause of 2 s"]);
}

#[test]
fn the_caches_path_may_name_the_home_folder_and_variables() {
    let hub = one_model();
    let home = hub.folder.path().join("user");
    let variables =
        [("HOME", home.to_str().unwrap()), ("DISK", "big"), ("HF_HOME", "~/$DISK/${DISK}ger/$UNSET")];
    hub.assert_compiles_with(&variables, "compile hf:owner/tiny.v1", "tiny.v1", &linear(1));
    assert!(home.join("big/bigger/$UNSET/hub/models--owner--tiny.v1").exists());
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

fn one_model() -> Hub {
    Hub::with([("main", "only.onnx", bytes(&linear(1)))])
}

#[test]
fn the_token_does_not_follow_a_redirect() {
    let (hub, store) = (one_model(), one_model());
    hub.contents.lock().unwrap().token = Some("sesame");
    hub.contents.lock().unwrap().store = Some(store.endpoint.clone());
    store.fail([Fault::Drop(100)]);
    hub.assert_compiles_with(&[("HF_TOKEN", "sesame")], "compile hf:owner/tiny.v1", "tiny.v1", &linear(1));
    assert_eq!(store.downloads(), ["only.onnx", "only.onnx from 100"]);
    assert!(store.requests().iter().all(|head| !head.contains("authorization")));
}

#[test]
fn a_download_goes_on_after_errors_drops_and_stalls() {
    let hub = one_model();
    let download = [Fault::Status(429), Fault::Drop(1000), Fault::Status(502), Fault::Stall(500)];
    hub.fail([&[Fault::Status(503), Fault::None][..], &download].concat());
    let impatient = [("HF_HUB_DOWNLOAD_TIMEOUT", "2")];
    hub.assert_compiles_with(&impatient, "compile hf:owner/tiny.v1", "tiny.v1", &linear(1));
    assert_eq!(hub.downloads(), ["only.onnx", "only.onnx from 1000", "only.onnx from 1500"]);

    let mirror = one_model();
    mirror.contents.lock().unwrap().is_plain = true;
    mirror.fail([Fault::None, Fault::Drop(1000)]);
    mirror.assert_compiles("compile hf:owner/tiny.v1", "tiny.v1", &linear(1));
}

#[test]
fn the_next_run_resumes_a_download_that_failed() {
    let hub = one_model();
    hub.fail([Fault::None, Fault::Drop(1000), Fault::Status(403)]);
    hub.assert_refuses("hf:owner/tiny.v1", &["cannot download only.onnx", "403"]);
    hub.assert_compiles("compile hf:owner/tiny.v1", "tiny.v1", &linear(1));
    assert_eq!(hub.downloads().last().unwrap(), "only.onnx from 1000");
}

#[test]
fn a_cached_model_serves_while_the_hub_is_in_trouble() {
    let hub = one_model();
    hub.assert_compiles("compile hf:owner/tiny.v1", "tiny.v1", &linear(1));
    for (fault, cause) in
        [(Fault::Status(503), "503"), (Fault::Status(429), "429"), (Fault::Stall(0), "timed out")]
    {
        hub.fail([fault]);
        let impatient = [("HF_HUB_ETAG_TIMEOUT", "2")];
        let run = hub.assert_compiles_with(&impatient, "compile hf:owner/tiny.v1", "tiny.v1", &linear(1));
        assert_mentions(&run.stderr, &["using the cached model only.onnx", cause]);
    }
}

#[test]
fn offline_nothing_is_asked_of_the_hub() {
    let (hub, offline) = (one_model(), [("HF_HUB_OFFLINE", "1")]);
    assert_mentions(
        &hub.run("compile hf:owner/tiny.v1", &offline).stderr,
        &["not in the cache", "HF_HUB_OFFLINE"],
    );
    assert_eq!(hub.requests(), [""; 0]);

    hub.assert_compiles("compile hf:owner/tiny.v1", "tiny.v1", &linear(1));
    hub.requests();
    let commit =
        fs::read_to_string(hub.folder.path().join("home/hub/models--owner--tiny.v1/refs/main")).unwrap();
    for model in ["".into(), "/only.onnx".into(), format!("@{commit}")] {
        hub.assert_compiles_with(
            &offline,
            &format!("compile hf:owner/tiny.v1{model} -o out"),
            "out",
            &linear(1),
        );
    }
    // A file of a commit cannot have changed.
    hub.assert_compiles(&format!("compile hf:owner/tiny.v1/only.onnx@{commit} -o out"), "out", &linear(1));
    assert_eq!(hub.requests(), [""; 0]);
}
