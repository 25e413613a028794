//! `webnnc try`.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::Duration;

use serde_json::Value as Json;
use webnnc_browser::Browser;
use webnnc_ir::Tensor;
use webnnc_onnx::proto::Message;
use webnnc_onnx::tensor_proto;

use crate::support::*;

const HUNG: Duration = Duration::from_secs(120);

/// The command while it runs, with a folder of temporary files of its own.
struct Served {
    child: Child,
    lines: Receiver<String>,
    url: String,
}

impl Served {
    fn start(folder: &Path, arguments: &[&str]) -> Self {
        fs::create_dir(folder.join("temporary")).unwrap();
        let mut command = Command::new(env!("CARGO_BIN_EXE_webnnc"));
        command.current_dir(folder).env("TMPDIR", folder.join("temporary")).stdout(Stdio::piped());
        let mut child = command.args(["try", "model.onnx", "--no-open"]).args(arguments).spawn().unwrap();
        let (stdout, (sender, lines)) = (BufReader::new(child.stdout.take().unwrap()), mpsc::channel());
        thread::spawn(move || stdout.lines().map_while(Result::ok).try_for_each(|line| sender.send(line)));
        let url = lines.recv().unwrap().strip_prefix("serving ").unwrap().to_owned();
        Self { child, lines, url }
    }

    /// Opens the page, and gives the command's next verdicts.
    fn verdicts(&self, mut browser: Browser, count: usize) -> Vec<String> {
        let script = "setTimeout(() => location.assign(argument), 100);";
        // A page that leaves before its answer is through looks like a crash. The verdicts show that it arrived.
        let _ = browser.script(Path::new(""), script, Json::from(&*self.url));
        let verdict = |line: String| line.split(':').next().unwrap().to_owned();
        (0..count).map(|_| self.lines.recv_timeout(HUNG).unwrap()).map(verdict).collect()
    }
}

impl Drop for Served {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).unwrap();
    }
}

#[test]
fn it_needs_no_sizes_and_runs_on_each_back_end_that_the_browser_has() {
    let model = Onnx::new(17).input("x", "float32[batch, length, width]").weight("w", random(&[40, 8], 1));
    let folder = model.node("MatMul", &["x", "w"], "y").output("y").save();
    let served = Served::start(folder.path(), &[]);
    assert!(served.url.starts_with("http://127.0.0.1:"), "{}", served.url);
    assert_eq!(
        served.verdicts(browser(), 3),
        ["webnn", "webgpu", "wasm"].map(|name| format!(r#"ok    "y" on {name}"#))
    );
    let firefox = firefox();
    assert_eq!(served.verdicts(firefox, 1), [r#"ok    "y" on wasm"#]);
    assert_eq!(files(&folder.path().join("temporary")), []);
}

#[test]
fn outputs_are_judged_by_the_given_data() {
    let model = Onnx::new(17).input("x", "float32[n]").node("Neg", &["x"], "y").node("Abs", &["x"], "z");
    let folder = model.output("y").output("z").save();
    for (file, name, value) in [("input_0", "x", 2.0_f32), ("output_0", "y", -2.0), ("output_1", "z", 3.0)] {
        let proto = tensor_proto(name, &Tensor::vector(vec![value]));
        fs::write(folder.path().join(file).with_extension("pb"), proto.encode_to_vec()).unwrap();
    }
    let verdicts = Served::start(folder.path(), &["--data", "."]).verdicts(browser(), 2);
    assert_eq!(verdicts, [r#"ok    "y" on webnn"#, r#"WRONG "z" on webnn"#]);
}

#[test]
fn the_bare_address_says_where_the_page_is() {
    let folder = Onnx::new(17).input("x", "float32[2]").node("Neg", &["x"], "y").output("y").save();
    let served = Served::start(folder.path(), &[]);
    let [_, _, host, secret, ..] = served.url.split('/').collect::<Vec<_>>()[..] else {
        panic!("{}", served.url)
    };
    let mut connection = TcpStream::connect(host).unwrap();
    connection.write_all(b"GET / HTTP/1.0\r\n\r\n").unwrap();
    let mut answer = String::new();
    connection.read_to_string(&mut answer).unwrap();
    assert!(answer.contains("the whole address that webnnc printed") && !answer.contains(secret), "{answer}");
}

/// The texts of the snippet and of the report, from the page as static files.
fn written_page(model: &Onnx, file: &str, flags: &[&str]) -> [String; 2] {
    let folder = model.save();
    fs::rename(folder.path().join("model.onnx"), folder.path().join(file)).unwrap();
    let arguments = [&["try", file, "-o", "site"], flags].concat();
    let run = webnnc(folder.path(), &arguments);
    assert_eq!(run.code, Some(0), "{run:?}");
    assert_mentions(&webnnc(folder.path(), &arguments).stderr, &["site is not empty"]);

    let script = "const frame = document.body.appendChild(document.createElement('iframe'));
        frame.src = base + 'index.html';
        while (frame.contentDocument.body?.dataset.state !== 'done') await new Promise((go) => setTimeout(go, 50));
        return ['script', 'report'].map((id) => frame.contentDocument.getElementById(id).textContent);";
    let mut browser = browser();
    browser.deadline = HUNG;
    serde_json::from_value(browser.script(&folder.path().join("site"), script, Json::Null).unwrap()).unwrap()
}

#[test]
fn static_files_name_none_of_the_users_folders() {
    let folder = Onnx::new(17).input("x", "float32[n]").node("Neg", &["x"], "y").output("y").save();
    let inside = |name: &str| folder.path().join(name).display().to_string();
    fs::write(inside("model.dims.json"), r#"{"n": 2}"#).unwrap();
    let data = folder.path().join("test_data_set_0");
    fs::create_dir(&data).unwrap();
    for (file, values) in [("input_0.pb", vec![1.0_f32, 2.0]), ("output_0.pb", vec![-1.0, -2.0])] {
        fs::write(data.join(file), tensor_proto("", &Tensor::vector(values)).encode_to_vec()).unwrap();
    }
    let run = webnnc(folder.path(), &["try", &inside("model.onnx"), "--data", &inside(""), "-o", "site"]);
    assert_eq!(run.code, Some(0), "{run:?}");
    let plan = fs::read_to_string(inside("site/plan.json")).unwrap();
    let private = folder.path().file_name().unwrap().to_str().unwrap();
    assert!(plan.contains("model.onnx") && !plan.contains(private), "{plan}");
}

#[test]
fn as_static_files_it_judges_by_itself_and_writes_a_report() {
    let model = Onnx::new(17).input("x", "float16[n]").node("RandomUniformLike", &["x"], "noise");
    let [snippet, report] =
        written_page(&model.node("Add", &["x", "noise"], "y").output("y"), "take #2.onnx", &[]);
    assert_mentions(&snippet, &["from './take -2/model.js'"]);
    let facts =
        ["take #2.onnx", "Chrome/", "The page is isolated", "Threads: ", "Adapter: ", "It is software"];
    assert_mentions(&report, &facts);
    assert_mentions(&report, &["WebGPU: ✓ Outputs agree", "WebAssembly: ✓ Outputs agree"]);
}

#[test]
fn the_page_too_judges_rounding_step_by_step() {
    let [_, report] = written_page(&crate::seeded::rounding_layers(), "layers.onnx", &["--backend", "wasm"]);
    assert_mentions(&report, &["WebAssembly: ✓ Outputs agree", "each step was judged on the same operands"]);
}
