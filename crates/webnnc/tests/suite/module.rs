//! The JavaScript interface of a compiled module, in the browser.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};
use tempfile::TempDir;
use webnnc::Backend;
use webnnc::internal::{Pipeline, Source};
use webnnc_ir::Tensor;
use webnnc_module::ModuleOptions;
use webnnc_webnn::Target;

use crate::support::*;

/// Runs a script that sees `load`, and `failure`, which turns a rejection into its text.
pub fn evaluate(folder: &Path, script: &str) -> Value {
    let prelude = "const { load } = await import(`${base}model.js`);
        const failure = (promise) => promise.then(() => 'no error', String);";
    browser().script(folder, &format!("{prelude}\n{script}"), Value::Null).unwrap()
}

fn module(model: &Onnx) -> TempDir {
    compiled(&model.import().unwrap(), &Target::portable()).unwrap()
}

#[track_caller]
pub fn assert_messages(messages: &Value, expected: &[&[&str]]) {
    assert_eq!(messages.as_array().unwrap().len(), expected.len());
    for (message, phrases) in messages.as_array().unwrap().iter().zip(expected) {
        assert!(
            phrases.iter().all(|phrase| message.as_str().unwrap().contains(phrase)),
            "{message} lacks one of {phrases:?}"
        );
    }
}

/// Looks up rows of a table whose row `r` is 64 copies of `r`.
fn lookup() -> Onnx {
    let table = Tensor::new([100, 64], (0..6400).map(|index| (index / 64) as f32).collect());
    Onnx::new(17)
        .input("ids", "int64[n]")
        .input("unused", "bool[1]")
        .weight("table", table)
        .node("Gather", &["table", "ids"], "rows")
        .node("Neg", &["ids"], "negated")
        .output("rows")
        .output("negated")
}

/// [`lookup`] in weight files of 10,000 bytes.
fn sharded() -> (TempDir, Vec<String>) {
    let options = ModuleOptions { shard_bytes: 10_000, ..ModuleOptions::default() };
    let pipeline = Pipeline::new(Target::portable(), Backend::Both);
    let (folder, _) = written(&pipeline, Source::Graph(&lookup().import().unwrap()), &options).unwrap();
    let shards = files(folder.path())
        .into_iter()
        .map(|(name, _)| name)
        .filter(|name| name.ends_with(".bin"))
        .collect();
    (folder, shards)
}

#[test]
fn ports_have_their_declared_types_and_concurrent_runs_do_not_mix() {
    let script = "const model = await load({ dims: { n: 1 } });
        const runs = await Promise.all([7n, -1n, 42n].map((id) => model.run({ ids: BigInt64Array.of(id) })));
        return [model.inputs, runs.map(({ rows, negated }) =>
            [rows.data[63], rows.shape, negated.dataType, negated.data.constructor.name, `${negated.data}`])];";
    let inputs = json!({
        "ids": { "dataType": "int64", "shape": [1], "tensor": { "dataType": "int32", "shape": [1] } },
        "unused": { "dataType": "bool", "shape": [1], "tensor": null },
    });
    let run = |row: i32, negated: &str| json!([row, [1, 64], "int64", "BigInt64Array", negated]);
    assert_eq!(
        evaluate(module(&lookup()).path(), script),
        json!([inputs, [run(7, "-7"), run(99, "1"), run(42, "-42")]])
    );
}

#[test]
fn a_broken_guard_names_the_dimension_and_the_rule() {
    let model = Onnx::new(17)
        .input("x", "float32[length]")
        .weight("pairs", Tensor::vector(vec![-1_i64, 2]))
        .node("Reshape", &["x", "pairs"], "y")
        .output("y");
    let script = "return Promise.all([6, 7].map((length) => failure(load({ dims: { length } }))));";
    let rule = ["RangeError", "length = 7", "2 * floor(length / 2) == length", "Reshape"];
    assert_messages(&evaluate(module(&model).path(), script), &[&["no error"], &rule]);
}

#[test]
fn names_stay_text() {
    let hostile = ["__proto__", "</script>'\"`${1}\\\n*/", "constructor", "*/ é"];
    let model = Onnx::new(17).input(hostile[0], "float32[*/ é]").node("Neg", &[hostile[0]], hostile[1]).node(
        "Abs",
        &[hostile[0]],
        hostile[2],
    );
    let folder = module(&model.output(hostile[1]).output(hostile[2]).output(hostile[0]));
    let inputs = tensors([(hostile[0], Tensor::vector(vec![-2.0_f32]))]);
    let outputs =
        run_module(&mut browser(), folder.path(), &[(hostile[3].into(), 1)].into(), &inputs).unwrap();
    let one = |value: f32| Tensor::vector(vec![value]);
    assert_eq!(outputs, tensors([(hostile[1], one(2.0)), (hostile[2], one(2.0)), (hostile[0], one(-2.0))]));
}

#[test]
fn a_name_pulls_in_no_part_of_the_runtime() {
    let script_with = |name: &str| {
        let model = Onnx::new(17).input(name, "float32[2]").node("Neg", &[name], "y").output("y");
        fs::read_to_string(module(&model).path().join("model.js")).unwrap().replace(name, "")
    };
    assert_eq!(script_with("/Generator/dequantizer(x)"), script_with("/Something/else"));
}

#[test]
fn float16_comes_as_values_or_bits_and_dispatch_takes_tensors() {
    let model = Onnx::new(17).input("x", "float16[2]").node("Neg", &["x"], "y").output("y");
    let script = "const context = await navigator.ml.createContext();
        const model = await load({ context });
        const runs = [Float16Array.of(1, 2), Uint16Array.of(0x3c00, 0x4000)].map((x) => model.run({ x }));
        const x = await context.createTensor({ ...model.inputs.x.tensor, writable: true });
        const y = await context.createTensor({ ...model.outputs.y.tensor, readable: true });
        context.writeTensor(x, Float16Array.of(3, 4));
        model.dispatch({ x }, { y });
        return [...(await Promise.all(runs)).map((run) => [...run.y.data]), [...new Float16Array(await context.readTensor(y))]];";
    assert_eq!(evaluate(module(&model).path(), script), json!([[-1, -2], [-1, -2], [-3, -4]]));
}

#[test]
fn it_works_in_a_worker() {
    let folder = module(&lookup());
    let worker = "import { load } from './model.js';
        const model = await load({ dims: { n: 1 } });
        postMessage((await model.run({ ids: BigInt64Array.of(5n) })).rows.data[0]);";
    fs::write(folder.path().join("worker.js"), worker).unwrap();
    let script = "return new Promise((resolve, reject) => Object.assign(new Worker(`${base}worker.js`, { type: 'module' }),
        { onmessage: (event) => resolve(event.data), onerror: (event) => reject(event.message) }));";
    assert_eq!(evaluate(folder.path(), script), json!(5));
}

#[test]
fn weights_stream_from_shards_with_progress_and_a_base_url() {
    let (folder, shards) = sharded();
    assert_eq!(shards.len(), 3);
    fs::create_dir(folder.path().join("cdn")).unwrap();
    shards
        .iter()
        .for_each(|name| fs::rename(folder.path().join(name), folder.path().join("cdn").join(name)).unwrap());
    let script = "let last;
        const model = await load({ dims: { n: 3 }, baseUrl: `${base}cdn`, onProgress: (progress) => last = progress });
        const { rows } = await model.run({ ids: BigInt64Array.of(0n, 39n, 99n) });
        const aborted = await failure(load({ dims: { n: 3 }, baseUrl: `${base}cdn/`, signal: AbortSignal.abort() }));
        return [last, [...new Set(rows.data)], aborted.split(':')[0]];";
    assert_eq!(
        evaluate(folder.path(), script),
        json!([{ "loaded": 25_600, "total": 25_600 }, [0, 39, 99], "AbortError"])
    );
}

#[test]
fn a_short_or_missing_shard_is_an_error_that_names_it() {
    let (folder, shards) = sharded();
    let (path, script) =
        (folder.path().join(&shards[1]), "return [await failure(load({ dims: { n: 1 } }))];");
    fs::write(&path, [0; 100]).unwrap();
    assert_messages(&evaluate(folder.path(), script), &[&[&shards[1], "ends after 100"]]);
    fs::remove_file(&path).unwrap();
    assert_messages(&evaluate(folder.path(), script), &[&[&shards[1], "404"]]);
}

#[test]
fn resizing_and_cached_return_visits_download_nothing() {
    let script = "let downloads = 0;
        const original = fetch;
        globalThis.fetch = (url, options) => (downloads += `${url}`.endsWith('.bin'), original(url, options));
        const model = await load({ backend: 'webnn', dims: { n: 1 }, cache: true });
        const pending = model.run({ ids: BigInt64Array.of(3n) });
        const counts = [downloads];
        await model.resize({ n: 2 });
        const refused = await failure(model.resize({ n: -1 }));
        const { rows } = await model.run({ ids: BigInt64Array.of(8n, 9n) });
        counts.push(downloads);
        while ((await (await caches.open('webnnc')).keys()).length < 3);
        await load({ backend: 'webnn', dims: { n: 1 }, cache: true });
        counts.push(downloads);
        const frugal = await load({ backend: 'webnn', dims: { n: 1 }, keepWeights: false });
        await frugal.resize({ n: 2 });
        return [[...counts, downloads], (await pending).rows.data[0], [...new Set(rows.data)], model.dims, refused.split(':')[0]];";
    assert_eq!(
        evaluate(sharded().0.path(), script),
        json!([[3, 3, 3, 9], 3, [8, 9], { "n": 2 }, "RangeError"])
    );
}
