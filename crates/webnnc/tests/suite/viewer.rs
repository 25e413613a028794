//! The viewer, in a real browser that has no network.

#![cfg(unix)]

use std::fs;
use std::path::Path;

use serde_json::{Value as Json, json};
use webnnc_browser::Browser;
use webnnc_ir::{DType, Tensor};
use webnnc_viewer::{Picture, Placement};

use crate::support::{Onnx, assert_mentions, int, ints, random, webnnc, wrap_browser};

const HOSTILE: &str = "</script><img src=x onerror=parent.attacked=true><!--";

/// Runs `script` with `v`, the model's viewer as `pages/viewer.js` opens it.
fn in_viewer(model: &Onnx, script: &str) -> Json {
    in_viewer_with(model.save().path(), &[], script)
}

fn in_viewer_with(folder: &Path, flags: &[&str], script: &str) -> Json {
    let run = webnnc(folder, &[&["view", "model.onnx", "-o", "model.html"], flags].concat());
    assert_eq!(run.code, Some(0), "{run:?}");
    in_page(folder, script)
}

fn in_page(folder: &Path, script: &str) -> Json {
    fs::write(folder.join("viewer.js"), include_str!("pages/viewer.js")).unwrap();
    let offline = folder.join("offline");
    wrap_browser(&offline, r#"'--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1' "$@""#);
    let body = format!(
        "const {{ open }} = await import(base + 'viewer.js');
         const v = await open(base + 'model.html');
         {script}"
    );
    Browser::launch(&offline).unwrap().script(folder, &body, Json::Null).unwrap()
}

/// Thirty layers as a language model has them: each reads one mask, and has two caches of its own.
fn decoder() -> Onnx {
    let mut model =
        Onnx::new(17).input("x", "float32[batch, seq, 4]").input("mask", "float32[batch, seq, 1]");
    let mut last = "x".to_owned();
    for layer in 0..30 {
        let name = |own: &str| format!("/model/layers.{layer}/{own}");
        model = model.weight(&name("w"), random(&[4, 4], layer));
        model = model.node("MatMul", &[&last, &name("w")], &name("product"));
        model = model.node("Sub", &[&name("product"), "mask"], &name("masked"));
        last = name("masked");
        for cache in ["key", "value"] {
            let [past, present] = ["past", "present"].map(|time| format!("{time}.{layer}.{cache}"));
            let [joined, pooled, sum] =
                ["joined", "pooled", "sum"].map(|own| name(&format!("{cache}_{own}")));
            model = model.input(&past, "float32[batch, past, 4]").output(&present);
            model = model.node_with("Concat", &[&past, &last], &[&present], [int("axis", 1)]);
            model.graph.node.last_mut().unwrap().name = joined;
            model = model.node_with("ReduceMax", &[&present], &[&pooled], [ints("axes", &[1])]);
            model = model.node("Mul", &[&last, &pooled], &sum);
            last = sum;
        }
    }
    model.node("Softmax", &[&last], "y").output("y")
}

/// A chain of sines whose names give no scopes.
fn chain(length: usize) -> Onnx {
    let step =
        |model: Onnx, index: usize| model.node("Sin", &[&format!("t{index}")], &format!("t{}", index + 1));
    (0..length).fold(Onnx::new(17).input("t0", "float32[1]"), step).output(&format!("t{length}"))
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
fn a_stack_opens_as_a_column_with_its_first_member_in_view() {
    let seen = in_viewer(
        &decoder(),
        "const opened = (stack, first, members) => {
           v.click('.series', stack, 2);
           const boxes = v.all(members).map((box) => box.getBoundingClientRect());
           const middles = boxes.map(({ x, width }) => x + width / 2);
           const isDescending = boxes.slice(1).every((box, index) => box.top >= boxes[index].bottom);
           const seen = [boxes.length, Math.max(...middles) - Math.min(...middles) < 1, isDescending,
                         v.isInView(members, first), v.isInView('.selected .name')];
           v.press('f');
           seen.push(v.isInView('.item:not(.open) .name', first));
           v.press('c');
           return seen;
         };
         return [opened('layers', 'layers.0', '.group.scope'),
                 opened('present', 'present.0.key', '.level:last-child .output')];",
    );
    assert_eq!(seen[0], json!([30, true, true, true, true, true]));
    assert_eq!(seen[1], json!([60, true, true, true, true, true]));
}

#[test]
fn what_was_chosen_is_in_view_after_every_move() {
    let seen = in_viewer(
        &decoder(),
        "const lost = [];
         let seed = 1;
         const pick = (list) => list[(seed = (seed * 48271) % 2147483647) % list.length];
         const keys = ['ArrowDown', 'ArrowDown', 'ArrowUp', 'ArrowLeft', 'ArrowRight', 'Enter', 'Enter', 'Escape', ' '];
         for (const w of [v, await open(base + 'model.html', 420, 800)]) {
           const moves = [
             ...keys.map((key) => () => w.press(key)),
             () => w.search(`layers.${pick([0, 7, 29])}/masked`),
             () => pick(w.all('aside [data-goto]'))?.click(),
           ];
           for (let turn = 0; turn < 120; turn++) {
             pick(moves)();
             const [chosen] = w.all('.item.selected, .stub.selected');
             if (chosen && !w.isInView('.item.selected .name, .stub.selected')) lost.push(w.place());
           }
         }
         return lost;",
    );
    assert_eq!(seen, json!([]));
}

#[test]
fn every_reader_and_search_result_can_be_reached_and_says_where_it_is() {
    let seen = in_viewer(
        &decoder(),
        "v.click('.input', 'mask');
         v.click('aside .more', 'Show 22 more');
         const readers = v.all('aside .entry').map((entry) => [...entry.children].map((part) => part.textContent));
         v.click('aside .entry', 'layers.29');
         const lastReader = v.fact('Node');
         v.press('/');
         v.type('_sum');
         const count = v.texts('#results li')[0];
         ['ArrowUp', 'Enter'].forEach(v.press);
         return { readers, lastReader, count, lastResult: v.fact('Node') };",
    );
    let reader = |layer| json!(["sub", format!("layers.{layer}"), format!("/model/layers.{layer}/masked")]);
    assert_eq!(seen["readers"], Json::from_iter((0..30).map(reader)));
    assert_eq!(seen["lastReader"], "/model/layers.29/masked");
    assert_eq!(seen["count"], "60 found");
    assert_eq!(seen["lastResult"], "/model/layers.29/value_sum");
}

#[test]
fn every_blocked_node_can_be_reached() {
    let branch = |model: Onnx, index| {
        let name = format!("/head.{index}/odd");
        model.node("Mystery", &["x"], &name).output(&name)
    };
    let seen = in_viewer(
        &(0..12).fold(Onnx::new(17).input("x", "float32[1]"), branch),
        "v.click('aside .problem .more');
         const count = v.all('aside .problem .entry').length;
         v.click('aside .problem .entry', '/head.11/odd');
         return [count, v.texts('.item.selected title'), v.isInView('.item.selected')];",
    );
    assert_eq!(seen, json!([12, ["/head.11/odd"], true]));
}

#[test]
fn a_stub_for_several_tensors_offers_the_choice() {
    let seen = in_viewer(
        &decoder(),
        "v.click('.series', 'layers', 2);
         v.click('.stub', '3 tensors');
         const offered = v.texts('aside .entry small');
         v.click('aside .entry', 'past.1.value');
         const chosen = [v.texts('.item.selected .name'), v.isInView('.item.selected')];
         v.click('.stub', 'layers.4');
         return [offered, chosen, v.fact('Node')];",
    );
    assert_eq!(seen[0], json!(["mask", "past.1.key", "past.1.value"]));
    assert_eq!(seen[1], json!([["past.1.value"], true]));
    assert_eq!(seen[2], "/model/layers.4/key_joined");
}

#[test]
fn the_cost_of_unchecked_nodes_is_unknown() {
    let seen = in_viewer(
        &layers("Mystery"),
        "const whole = [v.fact('Compute'), v.fact('Not costed')];
         const compute = (layer) => (v.search(`layer.${layer}/product`), v.press('Escape'), v.fact('Compute'));
         return [whole, compute(2), compute(15), v.fact('Weights'), v.texts('.group:has(.hatch) .name')];",
    );
    // Mystery, six layers of two nodes, and the softmax. A layer is a 1 × 4 by 4 × 4 product, and 4 more.
    assert_eq!(seen[0], json!(["unknown", "14 nodes"]));
    assert_eq!((&seen[1], &seen[2]), (&json!("36 FLOP (share unknown)"), &json!("unknown")));
    assert_eq!(seen[3], "64 B (5.0%)");
    assert_eq!(seen[4], json!(["layer.13", "layer.14", "layer.16", "layer.17", "layer.18", "layer.19"]));
}

#[test]
fn keys_belong_to_the_graph_after_a_search_a_click_or_the_key_list() {
    let seen = in_viewer(
        &layers("Tanh"),
        "v.search('tanh');
         v.search('softmax');
         const second = v.place();
         v.press('ArrowUp');
         v.click('header button', '+');
         v.press('Enter');
         const entered = v.place();
         v.press('?');
         const lists = [v.all(':popover-open').length];
         v.press('Escape');
         return [second, entered, [...lists, v.all(':popover-open').length], v.place()];",
    );
    let gemm = json!(["body/layer", "layer.19", "gemm"]);
    assert_eq!(seen, json!([["softmax"], gemm, [1, 0], gemm]));
}

#[test]
fn arrows_follow_data_across_groups_and_reach_stubs() {
    let seen = in_viewer(
        &layers("Tanh"),
        "v.search('layer.14/product');
         const after = (key) => (v.press(key), v.place().slice(-2).join(' '));
         const across = ['ArrowUp', 'Enter', 'ArrowDown', 'ArrowDown', 'ArrowUp'].map(after);
         return [across, after('ArrowRight'), v.all('.stub.selected').length, after('Enter')];",
    );
    let across = ["body/layer layer.13", "layer.13 gemm", "layer.13 tanh", "layer.14 gemm", "layer.13 tanh"];
    assert_eq!(seen, json!([across, "layer.13 1 tensor", 1, "layer.14 gemm"]));
}

#[test]
fn a_graph_without_scopes_opens_on_its_inputs_a_few_parts_and_its_outputs() {
    let seen = in_viewer(
        &chain(4800),
        "const first = v.texts('.item .name');
         const inView = first.every((name) => v.isInView('.item', name));
         const detail = v.texts('.part .detail')[1];
         v.search('t4321');
         return [first, inView, detail, v.all('.item').length < 200, v.fact('Node'), v.isInView('.item.selected')];",
    );
    let parts = (0..6).map(|part| format!("nodes {}–{}", part * 800 + 1, part * 800 + 800));
    let first: Vec<_> = ["t0".into()].into_iter().chain(parts).chain(["t4800".into()]).collect();
    assert_eq!(seen, json!([first, true, "800 sin", true, "t4321", true]));
}

#[test]
fn an_address_brings_back_the_node_and_the_shading() {
    let seen = in_viewer(
        &decoder(),
        "v.search('layers.7/key_pooled');
         v.shadeBy('weights');
         const w = await open(v.page.location.href);
         const shared = [w.fact('Node'), w.isInView('.item.selected'),
                         w.one('header select').value, w.texts('#legend')];
         return [v.page.location.hash, shared, w.texts('.edge.selected')];",
    );
    assert_eq!(seen[0], "#node=/model/layers.7/key_pooled&shade=weights");
    assert_eq!(seen[1], json!(["/model/layers.7/key_pooled", true, "weights", ["more weights"]]));
    assert_eq!(seen[2], json!(["batch × (past + seq) × 4", "batch × 1 × 4"]));
}

#[test]
fn a_batch_is_costed_at_one_whatever_its_name() {
    let costed = |ty: &str| {
        let graph = Onnx::new(17).input("x", ty).node("Relu", &["x"], "y").output("y").import().unwrap();
        Picture::of_graph(&graph, "").steps.iter().filter_map(|step| step.flops).sum::<f64>()
    };
    assert_eq!(costed("float32[N, 3]"), 3.0);
    assert_eq!(costed("float32[B, N, 3]"), 128.0 * 3.0);
    assert_eq!(costed("float32[T, Batch, 3]"), 128.0 * 3.0);
    assert_eq!(costed("float32[seq_len, 3]"), 128.0 * 3.0);
}

#[test]
fn branches_and_bodies_are_groups_that_open() {
    // Both branches call their result `r`.
    let branch = |op: &str| Onnx::new(17).node(op, &["state"], "r").output("r");
    let branches = [branch("Sin").subgraph("then_branch"), branch("Cos").subgraph("else_branch")];
    let body = (Onnx::new(17).taking(&["trip", "going", "state"]).weight("w", random(&[4, 4], 1)))
        .node_with("If", &["flag"], &["chosen"], branches)
        .node("MatMul", &["chosen", "w"], "next")
        .output("going")
        .output("next");
    let model = (Onnx::new(17).input("x", "float32[1, 4]").input("flag", "bool[]"))
        .weight("trips", Tensor::scalar(DType::I64, 3))
        .node_with("Loop", &["trips", "", "x"], &["y"], [body.subgraph("body")])
        .output("y");
    let seen = in_viewer_with(
        model.save().path(),
        &["--stage", "source"],
        "v.press('c');
         const closed = v.texts('.item .name').sort();
         v.search('cos');
         const cos = [v.place(), v.texts('aside .entry strong')];
         v.search('matmul');
         return [closed, cos, v.fact('Compute'), v.fact('Weights')];",
    );
    assert_eq!(seen[0], json!(["Loop y", "flag", "x", "y"]));
    assert_eq!(seen[1], json!([["Loop y", "body", "If chosen", "else_branch", "Cos"], ["parameter", "If"]]));
    assert!(seen[2].as_str().unwrap().starts_with("96 FLOP"), "three trips of 2 × 4 × 4: {seen}");
    assert!(seen[3].as_str().unwrap().starts_with("64 B"), "{seen}");
}

#[test]
fn compiled_nodes_stay_in_their_branch_where_their_names_tell_it() {
    let place_of_cosine = |[then, otherwise]: [&str; 2]| {
        let branch = |op: &str, result: &str| Onnx::new(17).node(op, &["x"], result).output(result);
        let branches =
            [branch("Sin", then).subgraph("then_branch"), branch("Cos", otherwise).subgraph("else_branch")];
        let model = Onnx::new(17).input("x", "float32[4]").input("flag", "bool[]");
        in_viewer(
            &model.node_with("If", &["flag"], &["y"], branches).output("y"),
            "v.search('cos'); return v.place();",
        )
    };
    assert_eq!(place_of_cosine(["a", "b"]), json!(["If y", "else_branch", "cos"]));
    assert_eq!(place_of_cosine(["a", "a"]), json!(["cos"]));
}

#[test]
fn a_real_loop_and_its_branches_are_groups() {
    let branch = |op: &str| Onnx::new(17).node(op, &["state"], "r").output("r");
    let branches = [branch("Sin").subgraph("then_branch"), branch("Cos").subgraph("else_branch")];
    let body = Onnx::new(17).taking(&["trip", "going", "state"]);
    let body = body.node_with("If", &["flag"], &["next"], branches).output("going").output("next");
    let model = (Onnx::new(17).input("x", "float32[4]").input("flag", "bool[]").input("trips", "int64[]"))
        .node_with("Loop", &["trips", "", "x"], &["y"], [body.subgraph("body")])
        .output("y");
    let seen = in_viewer(&model, "v.search('cos'); return [v.place(), v.texts('aside .entry strong')];");
    assert_eq!(seen, json!([["Loop y", "body", "If next", "else_branch", "cos"], ["parameter", "if"]]));
}

#[test]
fn a_partitioned_model_shows_both_parts_joined() {
    let seen = in_viewer(
        &crate::programs::partitioned(),
        "const backend = (op) => (v.search(op), v.one('aside section', 'Back end').textContent);
         return [v.texts('.item .name').filter((name) => name.includes('carried')), backend('relu'), backend('neg')];",
    );
    let reason =
        r#"Back endWebAssemblyFrom the NonZero node "places" on: WebNN cannot take a size from values"#;
    assert_eq!(seen, json!([[], "Back endWebNN", reason]));
}

#[test]
fn back_ends_show_in_the_panel_and_as_a_shading() {
    let mut picture = Picture::of_graph(&layers("Tanh").import().unwrap(), "model");
    picture.backends = vec!["WebNN", "WebAssembly"];
    for step in picture.steps.iter_mut().filter(|step| step.is_operator()) {
        step.placement = Some(match step.op.as_str() {
            "tanh" => Placement { backend: 1, reason: "it is slow in WebNN".into() },
            _ => Placement { backend: 0, reason: String::new() },
        });
    }
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("model.html"), picture.to_html()).unwrap();
    let seen = in_page(
        folder.path(),
        "v.shadeBy('backend');
         const whole = [v.fact('WebNN'), v.fact('WebAssembly'), v.texts('.on-backend-0.on-backend-1 .name')];
         v.click('aside .card .entry');
         const fill = (op) => v.page.getComputedStyle(v.one('.item', op).querySelector('.body')).fill;
         return [whole, v.texts('.on-backend-1 .name'), fill('tanh') !== fill('matmul'),
                 v.one('aside section', 'Back end').textContent];",
    );
    assert_eq!(seen[0], json!(["40 nodes", "1 node", ["body/layer × 20"]]));
    assert_eq!((&seen[1], &seen[2]), (&json!(["tanh"]), &json!(true)));
    assert_eq!(seen[3], "Back endWebAssemblyit is slow in WebNN");
}

/// A report of `verify`, with each run's nodes and their times.
fn report(runs: &[&[(&str, f64)]]) -> String {
    let entry =
        |&(node, ms): &(&str, f64)| json!({ "node": node, "operator": "sin", "kernel": "map", "ms": ms });
    let run =
        |times: &&[(&str, f64)]| json!({ "dims": {}, "profile": Json::from_iter(times.iter().map(entry)) });
    json!({ "version": 1, "runs": Json::from_iter(runs.iter().map(run)) }).to_string()
}

#[test]
fn a_profile_shades_by_mean_times() {
    let folder = chain(3).save();
    let runs = report(&[&[("t1", 1.0), ("t3", 3.0), ("gone", 1.0)], &[("t1", 1.0), ("t3", 5.0)]]);
    // PowerShell saves a command's output with a byte order mark.
    fs::write(folder.path().join("times.json"), format!("\u{feff}{runs}\r\n")).unwrap();
    let seen = in_viewer_with(
        folder.path(),
        &["--profile", "times.json"],
        "const whole = [v.one('header select').value, v.fact('Time'), v.fact('Time of nodes not shown')];
         const heats = v.all('.item.math').map((box) => box.style.getPropertyValue('--heat'));
         v.search('sin t3');
         return [whole, heats, v.fact('Time'), v.fact('Kernel')];",
    );
    assert_eq!(seen, json!([["time", "5 ms", "0.50 ms"], ["0.50", "0.00", "1.00"], "4 ms (80.0%)", "map"]));
}

#[test]
fn a_file_that_is_not_this_models_profile_is_refused() {
    let folder = chain(3).save();
    for (contents, cause) in [
        ("ok \"y\"".to_owned(), "not a report of `verify`"),
        (json!({ "runs": [{ "dims": {} }] }).to_string(), "holds no profile"),
        (report(&[&[("other", 1.0)]]), "none of this profile's nodes, such as \"other\""),
    ] {
        fs::write(folder.path().join("times.json"), contents).unwrap();
        let run =
            webnnc(folder.path(), &["view", "model.onnx", "--profile", "times.json", "-o", "model.html"]);
        assert_mentions(&run.stderr, &["times.json", cause]);
        assert!(run.code != Some(0) && !folder.path().join("model.html").exists(), "{run:?}");
    }
}

#[test]
fn a_weight_that_is_read_both_ways_counts_once() {
    let model = Onnx::new(17)
        .input("ids", "int32[3]")
        .weight("table", random(&[500, 100], 0))
        .node("Gather", &["table", "ids"], "rows")
        .node("Transpose", &["table"], "head")
        .node("MatMul", &["rows", "head"], "y")
        .output("y");
    let seen = in_viewer_with(model.save().path(), &["--stage", "imported"], "return v.fact('Weights');");
    assert_eq!(seen, "200 kB");
}

#[test]
fn a_tied_weight_that_the_file_holds_twice_counts_as_compile_writes_it() {
    let element = |row: usize, column: usize| (100 * row + column) as f32;
    let table = (0..50_000).map(|index| element(index / 100, index % 100)).collect::<Vec<_>>();
    let head = (0..50_000).map(|index| element(index % 500, index / 500)).collect::<Vec<_>>();
    let mut untied = head.clone();
    untied[777] = 0.5;
    for (head, size) in [(head, "200 kB"), (untied, "400 kB")] {
        let model = Onnx::new(17)
            .input("ids", "int32[3]")
            .weight("table", Tensor::new([500, 100], table.clone()))
            .weight("head", Tensor::new([100, 500], head))
            .node("Gather", &["table", "ids"], "rows")
            .node("MatMul", &["rows", "head"], "y")
            .output("y");
        assert_eq!(in_viewer_with(model.save().path(), &[], "return v.fact('Weights');"), size);
    }
}

#[test]
fn search_finds_a_node_in_the_one_that_it_was_fused_into() {
    let scalar = |value: f32| Tensor::new([], vec![value]);
    let model = Onnx::new(17)
        .input("x", "float32[4]")
        .weight("root", scalar(std::f32::consts::SQRT_2))
        .weight("one", scalar(1.0))
        .weight("half", scalar(0.5))
        .node("Div", &["x", "root"], "scaled")
        .node("Erf", &["scaled"], "area")
        .node("Add", &["area", "one"], "raised")
        .node("Mul", &["x", "raised"], "doubled")
        .node("Mul", &["doubled", "half"], "y")
        .output("y");
    assert_eq!(
        in_viewer(&model, "v.search('erf'); return [v.place(), v.fact('Erf')];"),
        json!([["gelu"], "area"])
    );
}

#[test]
fn a_blocked_page_gives_the_cut_and_marks_a_blocked_input() {
    let cut = in_viewer(&layers("Frobnicate"), "return v.one('aside section', 'Blockers').textContent;");
    assert_mentions(cut.as_str().unwrap(), &["--outputs /body/layer.13/product"]);

    let mut model = Onnx::new(17).input("words", "float32[2]").node("Identity", &["words"], "y").output("y");
    let declared = model.graph.input[0].r#type.as_mut().and_then(|ty| ty.tensor_type.as_mut());
    declared.unwrap().shape = None;
    assert_eq!(in_viewer(&model, "return v.texts('.item.blocked .name');"), json!(["words"]));
}

#[test]
fn zoom_back_and_reload_keep_what_the_user_had() {
    let seen = in_viewer(
        &decoder(),
        "const sizes = [v.fact('Costed at 1'), v.fact('Costed at 128')];
         v.search('softmax');
         for (const key of '++++') v.press(key);
         const staysInView = v.isInView('.item.selected');

         v.search('mask');
         v.click('aside .more');
         const readers = v.all('aside .entry').length;
         v.all('aside .entry').at(-1).click();
         await new Promise((done) => (v.page.addEventListener('hashchange', done), v.page.history.back()));
         const staysUnfolded = readers > 20 && v.all('aside .entry').length === readers;

         v.press('d');
         const theme = (viewer) => viewer.page.document.documentElement.style.colorScheme;
         return [sizes, staysInView, staysUnfolded, theme(v), theme(await open(base + 'model.html'))];",
    );
    assert_eq!(seen, json!([["batch", "seq, past"], true, true, "dark", "dark"]));
}
