//! Hand-written graphs in the browser, through `emit-js` and through `compile`.

use std::fs;

use serde_json::{Value, json};

use crate::graph_commands::{succeed, with_graph};
use crate::module::assert_messages;
use crate::support::*;

/// `y = x * dequantize([1, -1, 7]) + 0.5`, under names that JavaScript must not take for code.
const GRAPH: &str = r#"webnn_graph "g" v3 {
  inputs { "__proto__": f32[dyn("n", 2), 3]; }
  consts { q: i4[3] @bytes([241, 7]); one: f32[] @scalar(1); half: f32[1, 3] @scalar(0.5); }
  nodes { w = dequantizeLinear(q, one); product = mul("__proto__", w); "</script>\"" = add(product, half); }
  outputs { "</script>\""; }
}"#;

/// Runs a script that sees the module's exports, the weights and a context.
fn evaluate(script: &str) -> Value {
    let folder = with_graph(GRAPH);
    let folder = folder.path();
    succeed(
        folder,
        "extract-weights --input g.webnn --output-dir . --weights w.bin --manifest m.json --output-graph g.json",
    );
    fs::write(folder.join("graph.js"), succeed(folder, "emit-js g.json").stdout).unwrap();
    let prelude = "const { buildGraph, WeightsFile } = await import(`${base}graph.js`);
        const weights = await WeightsFile.load(`${base}w.bin`, `${base}m.json`);
        const context = await navigator.ml.createContext();";
    browser().script(folder, &format!("{prelude}\n{script}"), Value::Null).unwrap()
}

#[test]
fn build_graph_gives_a_graph_that_runs() {
    let script = r#"
        const run = async (rows, dims) => {
          const graph = await buildGraph(context, weights, dims);
          const tensor = (usage) => context.createTensor({ dataType: 'float32', shape: [rows, 3], [usage]: true });
          const [x, y] = [await tensor('writable'), await tensor('readable')];
          context.writeTensor(x, new Float32Array(rows * 3).fill(2));
          context.dispatch(graph, { ['__proto__']: x }, { '</script>"': y });
          return new Float32Array(await context.readTensor(y)).join();
        };
        return [await run(1, { n: 1 }), await run(2), weights.getTensorNames(), [...new Uint8Array(weights.getData('q'))]];"#;
    assert_eq!(evaluate(script), json!(["2.5,-1.5,14.5", "2.5,-1.5,14.5,2.5,-1.5,14.5", ["q"], [241, 7]]));
}

#[test]
fn wrong_weights_and_sizes_are_named() {
    let script = "
        const other = { tensors: { q: { ...weights.getSlice('q'), dataType: 'uint4' } } };
        return Promise.all([
          buildGraph(context),
          buildGraph(context, new WeightsFile(weights.buffer, { tensors: {} })),
          buildGraph(context, new WeightsFile(weights.buffer, other)),
          buildGraph(context, new WeightsFile(weights.buffer.slice(0, 9), weights.manifest)),
          buildGraph(context, weights, { n: 3 }),
          WeightsFile.load(`${base}g.json`, `${base}m.json`),
        ].map((promise) => promise.then(() => 'no error', String)));";
    let expected: &[&[&str]] = &[
        &["needs a WeightsFile"],
        &["no tensor \"q\""],
        &["is uint4[3]", "declares int4[3]"],
        &["end inside"],
        &["n = 3", "n <= 2"],
        &["g.json is not the file"],
    ];
    assert_messages(&evaluate(script), expected);
}

/// The graph's 140 layers each dequantize 4 MiB.
#[test]
fn weights_that_would_crash_the_page_are_expanded_beforehand() {
    let layer = |index: usize| {
        format!(
            "w{index} = dequantizeLinear(q, scale); m{index} = reshape(w{index}, newShape=[1024, 1024]);
             x{} = gemm(x{index}, m{index}, bTranspose=true);",
            index + 1
        )
    };
    let graph = format!(
        r#"webnn_graph "g" v1 {{
          inputs {{ x0: f32[1, 1024]; }}
          consts {{ q: i8[32768, 32] @weights("q"); scale: f32[32768, 1] @weights("scale"); }}
          nodes {{ {} }}
          outputs {{ x140; }}
        }}"#,
        (0..140).map(layer).collect::<String>()
    );
    let folder = with_graph(&graph);
    fs::write(folder.path().join("graph.js"), succeed(folder.path(), "emit-js g.webnn").stdout).unwrap();
    // Each layer keeps the first element, and adds it to the second.
    let script = "
        const { buildGraph, WeightsFile } = await import(`${base}graph.js`);
        const buffer = new ArrayBuffer(2 ** 20 + 4 * 32768);
        Object.assign(new Int8Array(buffer), { 0: 2, 1024: 2, 1025: 2 });
        new Float32Array(buffer, 2 ** 20).fill(0.5);
        const tensors = { q: { byteOffset: 0, byteLength: 2 ** 20 }, scale: { byteOffset: 2 ** 20, byteLength: 4 * 32768 } };
        const context = await navigator.ml.createContext();
        const graph = await buildGraph(context, new WeightsFile(buffer, { tensors }));
        const tensor = (usage) => context.createTensor({ dataType: 'float32', shape: [1, 1024], [usage]: true });
        const [x0, x140] = [await tensor('writable'), await tensor('readable')];
        context.writeTensor(x0, new Float32Array(1024).fill(1));
        context.dispatch(graph, { x0 }, { x140 });
        return [...new Float32Array(await context.readTensor(x140), 0, 3)];";
    assert_eq!(browser().script(folder.path(), script, Value::Null).unwrap(), json!([1, 141, 0]));
}

#[test]
fn every_kind_of_operator_keeps_its_webnn_meaning() {
    for graph in ["crates/format/tests/graphs/operators.webnn", "crates/webnnc/tests/suite/corners.webnn"] {
        succeed(workspace(), &format!("verify {graph}"));
    }
}
