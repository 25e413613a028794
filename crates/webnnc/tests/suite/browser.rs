//! The driver of browsers.

use std::fs;

use serde_json::{Value as Json, json};
use webnnc_browser::{Browser, Request};
use webnnc_ir::{Bindings, Tensor};

use crate::support::*;

/// A module whose one output is the text of how it was loaded and run.
const ECHO: &str = "
export const load = async ({ backend, dims, context }) => ({
  async run({ x }) {
    const validates = WebAssembly.validate(Uint8Array.of(0, 97, 115, 109, 1, 0, 0, 0));
    const seen = { backend, dims, hasContext: !!context, shape: x.shape, validates, disposed: globalThis.disposed };
    const data = new TextEncoder().encode(JSON.stringify(seen));
    return { seen: { data, dataType: 'uint8', shape: [data.length] } };
  },
  dispose: () => globalThis.disposed = true,
});";

#[test]
fn firefox_runs_what_needs_no_webnn() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("model.js"), ECHO).unwrap();
    let (dims, inputs) =
        (Bindings::from([("n".into(), 2)]), tensors([("x", Tensor::vector(vec![1_f32; 2]))]));
    let plain = Request::new(folder.path(), &dims, &inputs);
    let mut firefox = firefox();
    assert_mentions(&firefox.run(plain).unwrap_err().to_string(), &["has no WebNN back end"]);

    let wasm = Request { backend: "wasm", ..plain };
    let mut seen = |request| -> Json {
        serde_json::from_slice(firefox.run(request).unwrap().outputs["seen"].bytes()).unwrap()
    };
    assert_eq!(
        seen(Request { with_shapes: true, plain_simd: true, ..wasm }),
        json!({ "backend": "wasm", "hasContext": false, "shape": [2], "validates": false })
    );
    assert_eq!(
        seen(wasm),
        json!({ "backend": "wasm", "dims": { "n": 2 }, "hasContext": false, "validates": true, "disposed": true })
    );
}

#[test]
#[cfg(unix)]
fn a_crashed_tab_fails_its_job_and_no_other() {
    let folder = tempfile::tempdir().unwrap();
    let cramped = folder.path().join("cramped");
    wrap_browser(&cramped, r#"--js-flags=--max-old-space-size=32 "$@""#);
    let mut browser = Browser::launch(&cramped).unwrap();
    let mut run = |script| browser.script(folder.path(), script, Json::Null);

    let busy = "for (const end = Date.now() + 2000; Date.now() < end; ); return 1;";
    assert_eq!(run(busy).unwrap(), 1, "a page that is only busy is left to finish");
    let greedy = "for (const kept = []; ; ) kept.push(Array.from({ length: 1e4 }, () => ({})));";
    assert_mentions(&run(greedy).unwrap_err().to_string(), &["tab crashed"]);
    assert_eq!(run("return 2;").unwrap(), 2);
}
