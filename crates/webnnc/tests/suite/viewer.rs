//! The viewer, in a real browser that has no network.

#![cfg(unix)]

use std::fs;

use serde_json::{Value as Json, json};
use webnnc_browser::Browser;

use crate::support::{Onnx, random, webnnc, wrap_browser};

const HOSTILE: &str = "</script><img src=x onerror=parent.attacked=true><!--";

/// Runs `script` with `v`, the model's viewer as `pages/viewer.js` opens it.
fn in_viewer(model: &Onnx, script: &str) -> Json {
    let folder = model.save();
    let run = webnnc(folder.path(), &["view", "model.onnx", "-o", "model.html"]);
    assert_eq!(run.code, Some(0), "{run:?}");
    fs::write(folder.path().join("viewer.js"), include_str!("pages/viewer.js")).unwrap();
    let offline = folder.path().join("offline");
    wrap_browser(&offline, r#"'--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1' "$@""#);
    let body =
        format!("const v = await (await import(base + 'viewer.js')).open(base + 'model.html'); {script}");
    Browser::launch(&offline).unwrap().script(folder.path(), &body, Json::Null).unwrap()
}

/// Twenty layers, each a product and a `Relu`, but for one operator in layer 13.
fn layers(odd_operator: &str) -> Onnx {
    let mut model = Onnx::new(17).input("x", "float32[batch, 4]");
    let mut last = "x".to_owned();
    for layer in 0..20 {
        let [weight, product, output] =
            ["w", "product", "output"].map(|name| format!("/body/layer.{layer}/{name}"));
        model = model.weight(&weight, random(&[4, 4], layer)).node("MatMul", &[&last, &weight], &product);
        model = model.node(if layer == 13 { odd_operator } else { "Relu" }, &[&product], &output);
        last = output;
    }
    model.node("Softmax", &[&last], "y").output("y")
}

#[test]
fn layers_start_folded_and_search_opens_the_way_to_a_node() {
    let seen = in_viewer(
        &layers("Tanh"),
        "const first = v.texts('.item .name');
         v.search('tanh');
         return { first, found: v.texts('.item.selected .name'), inView: v.isInView('.item.selected'),
                  edges: v.texts('.edge.selected'), panel: v.one('aside').textContent,
                  requests: v.page.performance.getEntriesByType('resource').length };",
    );
    assert_eq!(seen["first"], json!(["x", "body/layer × 20", "softmax", "y"]));
    assert_eq!(
        (&seen["found"], &seen["inView"], &seen["requests"]),
        (&json!(["tanh"]), &json!(true), &json!(0))
    );
    assert_eq!(seen["edges"], json!(["batch × 4", "batch × 4"]));
    assert!(seen["panel"].as_str().unwrap().contains("OperatorTanhNode/body/layer.13/output"), "{seen}");
}

#[test]
fn the_keyboard_moves_opens_zooms_and_switches_theme() {
    let seen = in_viewer(
        &layers("Tanh"),
        "const path = ['ArrowDown', 'ArrowDown', 'Enter', 'ArrowDown', 'Enter', 'ArrowDown', 'Escape']
           .map((key) => (v.press(key), v.one('aside h2').textContent));
         const look = () => [v.one('.input').getBoundingClientRect().width, v.page.getComputedStyle(v.one('body')).color];
         const before = look();
         ['+', 'd'].forEach(v.press);
         return { path, changed: look().map((now, index) => now !== before[index]) };",
    );
    assert_eq!(seen["path"], json!(["input", "body/layer", "layer.0", "layer.1", "gemm", "relu", "layer.1"]));
    assert_eq!(seen["changed"], json!([true, true]));
}

#[test]
fn a_blocked_model_shows_its_blocker_and_what_follows() {
    let seen = in_viewer(
        &layers("Mystery"),
        "v.one('aside .problem .link').click();
         return [v.texts('.blocked .name'), v.texts('.unchecked:not(.blocked) .name'), v.texts('.problem div')[0]];",
    );
    assert_eq!(seen[0], json!(["body/layer × 20", "layer.13", "Mystery"]));
    assert_eq!(seen[1], json!(["Softmax"]));
    assert!(seen[2].as_str().unwrap().contains("Mystery"), "{seen}");
}

#[test]
fn markup_in_a_name_shows_as_text() {
    let input = format!("in {HOSTILE}");
    let model = Onnx::new(17)
        .input(&input, &format!("float32[{HOSTILE}]"))
        .node("Relu", &[&input], HOSTILE)
        .output(HOSTILE);
    let seen = in_viewer(
        &model,
        "v.search('relu onerror');
         await new Promise((later) => setTimeout(later, 100));
         return [v.texts('aside .card .muted'), v.texts('img').length, 'attacked' in window];",
    );
    assert_eq!(seen, json!([[input, HOSTILE], 0, false]));
}

#[test]
fn a_long_graph_without_scopes_is_cut_into_parts() {
    let step =
        |model: Onnx, index: usize| model.node("Sin", &[&format!("t{index}")], &format!("t{}", index + 1));
    let model = (0..5000).fold(Onnx::new(17).input("t0", "float32[1]"), step).output("t5000");
    let seen = in_viewer(
        &model,
        "v.search('t4321'); return [v.texts('.item').length, v.texts('aside .row span')[3]];",
    );
    assert!(seen[0].as_u64().unwrap() < 200, "{seen}");
    assert_eq!(seen[1], "t4321");
}
