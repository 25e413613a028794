//! Text generation with `--kv-cache`.

use std::path::Path;

use serde_json::{Value, json};
use webnnc_ir::{DType, NamedTensors, Tensor, eval};

use crate::module::{assert_messages, evaluate};
use crate::state::compile;
use crate::support::*;

pub const VOCABULARY: usize = 50;

/// One layer of attention with learned positions, in the Hugging Face convention.
pub fn decoder() -> Onnx {
    let vector = |values: &[i64]| Tensor::vector(values.to_vec());
    let scalar = |value: i64| Tensor::new([], vec![value]);
    let mut model = Onnx::new(17)
        .input("input_ids", "int64[batch, length]")
        .input("attention_mask", "int64[batch, total]")
        .input("position_ids", "int64[batch, length]")
        .weight("words", random(&[VOCABULARY, 16], 1))
        .weight("places", random(&[200, 16], 2))
        .weight("head", random(&[16, VOCABULARY], 3))
        .weight("second", vector(&[1]))
        .weight("middle", vector(&[1, 2]))
        .weight("zero", scalar(0))
        .weight("one", scalar(1))
        .weight("hidden", Tensor::new([], vec![-1e30_f32]))
        .node("Gather", &["words", "input_ids"], "word")
        .node("Gather", &["places", "position_ids"], "place")
        .node("Add", &["word", "place"], "token")
        .node("Unsqueeze", &["token", "second"], "query");
    for (seed, part) in [(4, "key"), (5, "value")] {
        let [past, present, weights] =
            ["past_key_values.0.", "present.0.", "weights."].map(|prefix| format!("{prefix}{part}"));
        model = model
            .input(&past, "float32[batch, 1, past, 16]")
            .weight(&weights, random(&[16, 16], seed))
            .node("MatMul", &["query", &weights], part)
            .node_with("Concat", &[&past, part], &[&present], [int("axis", 2)])
            .output(&present);
    }
    model
        .node_with("Transpose", &["present.0.key"], &["keys"], [ints("perm", &[0, 1, 3, 2])])
        .node("MatMul", &["query", "keys"], "scores")
        .node_with("Shape", &["past_key_values.0.key"], &["past_length"], [int("start", 2), int("end", 3)])
        .node("Shape", &["scores"], "square")
        .node("Unsqueeze", &["attention_mask", "middle"], "row")
        .node("Expand", &["row", "square"], "rows")
        .node_with("Trilu", &["rows", "past_length"], &["causal"], [int("upper", 0)])
        .node("Equal", &["causal", "one"], "visible")
        .node("Where", &["visible", "scores", "hidden"], "masked")
        .node("Softmax", &["masked"], "weights")
        .node("MatMul", &["weights", "present.0.value"], "mixed")
        .node("Squeeze", &["mixed", "second"], "attended")
        .node("Add", &["attended", "token"], "residual")
        .node("MatMul", &["residual", "head"], "logits")
        .output("logits")
}

/// One layer of `GroupQueryAttention`, which takes its positions from the mask and fills a past from its start.
fn grouped_decoder() -> Onnx {
    let weights =
        [("words", [VOCABULARY, 64]), ("cos", [200, 8]), ("sin", [200, 8]), ("head", [32, VOCABULARY])];
    let model = (1..)
        .zip(weights)
        .fold(Onnx::new(17), |model, (seed, (name, shape))| model.weight(name, random(&shape, seed)));
    let [key, value] = ["past_key_values.0.key", "past_key_values.0.value"];
    model
        .input("input_ids", "int64[batch, length]")
        .input("attention_mask", "int64[batch, total]")
        .input(key, "float32[batch, 1, past, 16]")
        .input(value, "float32[batch, 1, past, 16]")
        .weight("one", Tensor::vector(vec![1_i64]))
        .node("ReduceSum", &["attention_mask", "one"], "seen")
        .node("Sub", &["seen", "one"], "last")
        .node_with("Cast", &["last"], &["seqlens_k"], [int("to", 6)])
        .node_with("Shape", &["attention_mask"], &["slots"], [int("start", 1)])
        .node_with("Cast", &["slots"], &["total"], [int("to", 6)])
        .node("Gather", &["words", "input_ids"], "packed")
        .node_with(
            "com.microsoft.GroupQueryAttention",
            &["packed", "", "", key, value, "seqlens_k", "total", "cos", "sin"],
            &["attended", "present.0.key", "present.0.value"],
            [int("num_heads", 2), int("kv_num_heads", 1), int("do_rotary", 1)],
        )
        .node("MatMul", &["attended", "head"], "logits")
        .output("logits")
        .output("present.0.key")
        .output("present.0.value")
}

/// As onnxruntime-genai writes a hybrid: a convolution with a state, and a window whose cache has an open width.
fn hybrid_decoder() -> Onnx {
    let [key, value] = ["past_key_values.1.key", "past_key_values.1.value"];
    let channels_first = || [ints("perm", &[0, 2, 1])];
    let window = [int("num_heads", 2), int("kv_num_heads", 1), int("local_window_size", 4)];
    Onnx::new(17)
        .input("input_ids", "int64[batch, length]")
        .input("attention_mask", "int64[batch, total]")
        .input("past.0.conv", "float32[batch, 64, 2]")
        .input(key, "float32[batch, 1, past, width]")
        .input(value, "float32[batch, 1, past, width]")
        .weight("words", random(&[VOCABULARY, 64], 1))
        .weight("taps", random(&[64, 1, 3], 2))
        .weight("head", random(&[32, VOCABULARY], 3))
        .weight("one", Tensor::vector(vec![1_i64]))
        .node("ReduceSum", &["attention_mask", "one"], "seen")
        .node("Sub", &["seen", "one"], "last")
        .node_with("Cast", &["last"], &["seqlens_k"], [int("to", 6)])
        .node_with("Shape", &["attention_mask"], &["slots"], [int("start", 1)])
        .node_with("Cast", &["slots"], &["total"], [int("to", 6)])
        .node("Gather", &["words", "input_ids"], "tokens")
        .node_with("Transpose", &["tokens"], &["signal"], channels_first())
        .node_with(
            "com.microsoft.CausalConvWithState",
            &["signal", "taps", "", "past.0.conv"],
            &["mixed", "present.0.conv"],
            [],
        )
        .node_with("Transpose", &["mixed"], &["packed"], channels_first())
        .node_with(
            "com.microsoft.GroupQueryAttention",
            &["packed", "", "", key, value, "seqlens_k", "total"],
            &["attended", "present.1.key", "present.1.value"],
            window,
        )
        .node("MatMul", &["attended", "head"], "logits")
        .output("logits")
        .output("present.0.conv")
        .output("present.1.key")
        .output("present.1.value")
}

/// A merged decoder as Whisper's: it attends to an encoder's results, and has neither a mask nor positions.
fn merged_decoder() -> Onnx {
    let attend = |model: Onnx, query: &str, kind: &str| {
        let name = |part: &str| format!("{kind}.{part}");
        model
            .node_with("Transpose", &[&name("key")], &[&name("keys")], [ints("perm", &[0, 1, 3, 2])])
            .node("MatMul", &[query, &name("keys")], &name("scores"))
            .node("Add", &[&name("scores"), &name("bias")], &name("masked"))
            .node("Softmax", &[&name("masked")], &name("weights"))
            .node("MatMul", &[&name("weights"), &name("value")], &name("mixed"))
            .node("Add", &[&name("mixed"), query], kind)
    };
    let branch = |has_past: bool| {
        let mut model = Onnx::new(17)
            .node("Shape", &["past_key_values.0.decoder.key"], "past_shape")
            .node("Gather", &["past_shape", "two"], "start")
            .node("Shape", &["input_ids"], "shape")
            .node("Gather", &["shape", "one"], "count")
            .node("Add", &["start", "count"], "end")
            .node("Range", &["start", "end", "one"], "positions")
            .node("Range", &["zero", "end", "one"], "slots")
            .node("Unsqueeze", &["positions", "second"], "column")
            .node("Greater", &["slots", "column"], "is_later")
            .node("Where", &["is_later", "hidden", "encoder.bias"], "decoder.bias")
            .node("Gather", &["words", "input_ids"], "word")
            .node("Gather", &["places", "positions"], "place")
            .node("Add", &["word", "place"], "token")
            .node("Unsqueeze", &["token", "second"], "query")
            .node("Unsqueeze", &["encoder_hidden_states", "second"], "memory");
        for part in ["key", "value"] {
            let [own, crossing] = ["decoder", "encoder"].map(|kind| format!("{kind}.{part}"));
            let (past, weights) =
                (|cache: &str| format!("past_key_values.0.{cache}"), format!("weights.{part}"));
            model = model.node("MatMul", &["query", &weights], part);
            model = model.node_with("Concat", &[&past(&own), part], &[&own], [int("axis", 2)]);
            model = match has_past {
                true => model.node("Identity", &[&past(&crossing)], &crossing),
                false => model.node("MatMul", &["memory", &weights], &crossing),
            };
        }
        let model = attend(attend(model, "query", "decoder"), "decoder", "encoder")
            .node("Squeeze", &["encoder", "second"], "attended")
            .node("MatMul", &["attended", "head"], "scores")
            .output("scores");
        MERGED_CACHES.into_iter().fold(model, Onnx::output)
    };
    let mut model = Onnx::new(17)
        .input("input_ids", "int64[batch, length]")
        .input("encoder_hidden_states", "float32[batch, frames, 16]")
        .input("use_cache_branch", "bool[1]")
        .weight("second", Tensor::vector(vec![1_i64]))
        .weight("hidden", Tensor::new([], vec![-1e30_f32]))
        .weight("encoder.bias", Tensor::new([], vec![0_f32]));
    for (value, name) in (0_i64..).zip(["zero", "one", "two"]) {
        model = model.weight(name, Tensor::new([], vec![value]));
    }
    let tables = [("words", [VOCABULARY, 16]), ("places", [200, 16]), ("head", [16, VOCABULARY])];
    let projections = ["weights.key", "weights.value"].map(|name| (name, [16, 16]));
    for (seed, (name, shape)) in (1..).zip(tables.into_iter().chain(projections)) {
        model = model.weight(name, random(&shape, seed));
    }
    let mut outputs = vec!["logits".to_owned()];
    for cache in MERGED_CACHES {
        model = model
            .input(&format!("past_key_values.0.{cache}"), &format!("float32[batch, 1, {}, 16]", &cache[..7]));
        outputs.push(format!("present.0.{cache}"));
    }
    let outputs: Vec<&str> = outputs.iter().map(String::as_str).collect();
    let branches = [branch(true).subgraph("then_branch"), branch(false).subgraph("else_branch")];
    outputs
        .iter()
        .copied()
        .fold(model.node_with("If", &["use_cache_branch"], &outputs, branches), Onnx::output)
}

const MERGED_CACHES: [&str; 4] = ["decoder.key", "decoder.value", "encoder.key", "encoder.value"];

pub fn reference(model: &Onnx, prompt: &[i64], count: usize) -> Vec<i64> {
    reference_given(model, prompt, count, &NamedTensors::new())
}

/// Greedy generation with no cache at all: the evaluator reads the whole text for each token.
fn reference_given(model: &Onnx, prompt: &[i64], count: usize, given: &NamedTensors) -> Vec<i64> {
    let model = webnnc_onnx::Model::open(&model.save().path().join("model.onnx")).unwrap();
    let program = model.import_program(&Default::default()).unwrap();
    let mut ids = prompt.to_vec();
    for _ in 0..count {
        let length = ids.len();
        let row = |values: Vec<i64>| Tensor::new([1, length], values);
        let input = |name: &str| match name {
            "input_ids" => row(ids.clone()),
            "attention_mask" => row(vec![1; length]),
            "position_ids" => row((0..length as i64).collect()),
            "past.0.conv" => Tensor::new([1, 64, 2], vec![0_f32; 128]),
            "use_cache_branch" => Tensor::vector(vec![0_u8]).cast(DType::Bool),
            _ => given.get(name).cloned().unwrap_or_else(|| Tensor::new::<f32>([1, 1, 0, 16], Vec::new())),
        };
        let inputs = program.inputs.keys().map(|name| (name.clone(), input(name))).collect();
        let outputs = eval::run_cases(&program.cases, &inputs).unwrap();
        let last = outputs["logits"].elements::<f32>()[(length - 1) * VOCABULARY..].to_vec();
        ids.push((0..VOCABULARY).max_by(|&a, &b| last[a].total_cmp(&last[b])).unwrap() as i64);
    }
    ids.split_off(prompt.len())
}

const GENERATE: &str = "const model = await load({ backend, ...options });
    const generate = (prompt, options) => Array.fromAsync(model.generate(prompt, options));";

/// Runs a script that sees `model` and `generate` on each back end, loaded with these options.
#[track_caller]
fn on_each_back_end(folder: &Path, options: &str, script: &str) -> [Value; 3] {
    let script = format!(
        "const options = {options};
        const results = [];
        for (const backend of ['webnn', 'webgpu', 'wasm']) results.push(await (async () => {{ {GENERATE} {script} }})());
        return results;"
    );
    serde_json::from_value(evaluate(folder, &script)).unwrap()
}

#[track_caller]
fn assert_all_give(folder: &Path, script: &str, expected: Value) {
    assert_eq!(on_each_back_end(folder, "{}", script), [(); 3].map(|()| expected.clone()));
}

#[test]
fn greedy_generation_matches_reading_the_whole_text() {
    let (short, long) = ([3, 1, 4], (0..165).map(|index| index * 7 % 50).collect::<Vec<i64>>());
    let script = format!(
        "globalThis.fetch = () => Promise.reject(new Error('nothing is fetched after load'));
        const texts = [await generate({short:?}, {{ maxTokens: 20 }}), await generate({long:?}, {{ maxTokens: 12 }}),
            await generate({short:?}, {{ maxTokens: 20 }})];
        globalThis.fetch = options.fetch;
        return texts;"
    );
    for model in [decoder(), grouped_decoder()] {
        let (short, long) = (reference(&model, &short, 20), reference(&model, &long, 12));
        let (folder, expected) = (compile(&model, &["--kv-cache", "192"]), json!([short, long, short]));
        for options in ["{ fetch }", "{ fetch, promptChunk: 16 }"] {
            assert_eq!(on_each_back_end(folder.path(), options, &script), [(); 3].map(|()| expected.clone()));
        }
    }
}

#[test]
fn a_hybrid_decoder_carries_its_state_and_starts_each_new_text_afresh() {
    let model = hybrid_decoder();
    let first = [3, 1, 4, 1, 5, 9, 2];
    let longer = [&first[..], &reference(&model, &first, 6), &[8, 9]].concat();
    let prompts = [&first[..], &longer, &first[..4]];
    let script = format!(
        "const options = {{ promptChunk: 3 }};
        const texts = [];
        for (const backend of ['webgpu', 'wasm']) {{
            {GENERATE}
            for (const prompt of {prompts:?}) texts.push(await generate(prompt, {{ maxTokens: 6 }}));
        }}
        return texts;"
    );
    let expected =
        [prompts; 2].concat().iter().map(|prompt| reference(&model, prompt, 6)).collect::<Vec<_>>();
    assert_eq!(evaluate(compile(&model, &["--kv-cache", "32"]).path(), &script), json!(expected));
}

#[test]
fn what_overflows_webassembly_is_said_when_compiling_and_refused_before_any_download() {
    let folder = hybrid_decoder().save();
    let too_large = ["compile", "model.onnx", "-o", ".", "--kv-cache", "40000000"];
    let alone = webnnc(folder.path(), &[&too_large[..], &["--backend", "wasm"]].concat());
    assert_eq!(alone.code, Some(1));
    assert_mentions(&alone.stderr, &["5.1 GB", "--compress"]);

    let all = webnnc(folder.path(), &too_large);
    assert_eq!(all.code, Some(0), "{all:?}");
    assert_mentions(&(all.stdout + &all.stderr), &["WebAssembly cannot hold the model", "5.1 GB"]);
    let script = "const { fetch } = globalThis;
        globalThis.fetch = () => Promise.reject(new Error('it has fetched something'));
        const message = await load({ backend: 'wasm' }).catch(({ message }) => message);
        globalThis.fetch = fetch;
        return message;";
    assert_mentions(evaluate(folder.path(), script).as_str().unwrap(), &["5.1 GB"]);
}

#[test]
fn a_merged_decoder_takes_the_results_of_an_encoder() {
    let (model, memories) = (merged_decoder(), [random(&[1, 7, 16], 8), random(&[1, 3, 16], 9)]);
    let (mut calls, mut expected) = (Vec::new(), Vec::new());
    for memory in [&memories[0], &memories[1], &memories[1], &memories[0]] {
        let given = tensors([("encoder_hidden_states", memory.clone())]);
        expected.push(reference_given(&model, &[3, 1, 4], 12, &given));
        calls.push(json!([memory.elements::<f32>().to_vec(), memory.shape()]));
    }
    assert_ne!(expected[0], expected[1]);
    let script = format!(
        "const texts = [];
        for (const [values, shape] of {}) {{
            const inputs = {{ encoder_hidden_states: {{ data: Float32Array.from(values), shape }} }};
            texts.push(await generate([3, 1, 4], {{ inputs, maxTokens: 12 }}));
        }}
        return [texts, /encoder_hidden_states/.test(await failure(generate([3])))];",
        json!(calls)
    );
    assert_all_give(compile(&model, &["--kv-cache", "32"]).path(), &script, json!([expected, true]));
}

#[test]
fn an_encoders_kept_result_goes_into_a_decoder() {
    let memory = random(&[1, 7, 16], 8);
    let given = tensors([("encoder_hidden_states", memory.clone())]);
    let expected = reference_given(&merged_decoder(), &[3, 1, 4], 12, &given);
    let folder = compile(&merged_decoder(), &["--kv-cache", "32"]);
    let encoder = Onnx::new(17).input("x", "float32[1, 7, 16]").node("Neg", &["x"], "y").output("y");
    let run = webnnc(
        encoder.save().path(),
        &["compile", "model.onnx", "-o", &format!("{}/encoder", folder.path().display())],
    );
    assert_eq!(run.code, Some(0), "{run:?}");
    let script = format!(
        "const encoder = await (await import(`${{base}}encoder/model.js`)).load({{ backend, gpuDevice: model.gpuDevice }});
        const textFor = async (x) => {{
            const {{ y }} = await encoder.run({{ x }}, {{ keep: ['y'] }});
            if (backend === 'webgpu') y.read = () => {{ throw new Error('It has left the GPU'); }};
            return generate([3, 1, 4], {{ inputs: {{ encoder_hidden_states: y }}, maxTokens: 12 }}).finally(y.dispose);
        }};
        await textFor(new Float32Array(112));
        return textFor(Float32Array.from({:?}, (value) => -value));",
        memory.elements::<f32>()
    );
    assert_all_give(folder.path(), &script, json!(expected));
}

#[test]
fn a_reset_a_resize_or_an_abort_leaves_later_texts_right() {
    let prompt: Vec<i64> = (0..30).map(|index| index * 7 % 50).collect();
    let script = format!(
        "const text = (options) => generate({prompt:?}, {{ maxTokens: 6, ...options }});
        const texts = [await text()];
        model.reset();
        texts.push(await text());
        await model.resize({{ tokens: 4 }});
        texts.push(await text({{ logits: () => model.reset() }}));
        const stop = new AbortController();
        const stopped = failure(text({{ signal: stop.signal }}));
        setTimeout(() => stop.abort());
        await stopped;
        return [...texts, await text()];"
    );
    for model in [decoder(), grouped_decoder()] {
        let expected = vec![reference(&model, &prompt, 6); 4];
        assert_all_give(compile(&model, &["--kv-cache", "64"]).path(), &script, json!(expected));
    }
}

#[test]
fn a_bad_option_is_an_error_and_an_unknown_one_gets_a_warning() {
    let script = "const messages = [];
        const { warn } = console;
        console.warn = (message) => messages.push(message);
        await generate([1], { max_new_tokens: 2, top_k: 1, maxTokens: 1 });
        console.warn = warn;
        const bad = [{ stopTokens: 260 }, { stopTokens: [260] }, { stopTokens: [undefined] }, { maxTokens: NaN },
            { temperature: '1' }, { logits: (values) => (values[3] = NaN) }, { logits: (values) => values.fill(-Infinity) },
            { suppressTokens: Array(50).keys(), temperature: 1 }];
        for (const options of bad) messages.push(await failure(generate([1], { maxTokens: 1, ...options })));
        return [...messages, await failure(model.run({}))];";
    let expected: &[&[&str]] = &[
        &["\"max_new_tokens\"", "nearest known one is \"maxTokens\""],
        &["\"top_k\"", "nearest known one is \"topK\""],
        &["stopTokens must be a list", "260"],
        &["stopTokens holds 260", "from 0 to 49"],
        &["stopTokens holds undefined"],
        &["RangeError", "maxTokens must be"],
        &["TypeError", "temperature must be a number"],
        &["token 3 is NaN"],
        &["Every token is masked"],
        &["Every token is masked"],
        &["only by generate()"],
    ];
    for messages in on_each_back_end(compile(&decoder(), &["--kv-cache", "8"]).path(), "{}", script) {
        assert_messages(&messages, expected);
    }
}

#[test]
fn a_call_reads_only_what_it_does_not_share_with_the_last() {
    let first: Vec<i64> = (0..30).map(|index| index * 7 % 50).collect();
    for model in [decoder(), grouped_decoder()] {
        let answer = reference(&model, &first, 5);
        let (next, edited) = ([&first[..], &answer, &[8, 9]].concat(), [&first[..20], &[2, 2, 2]].concat());
        let script = format!(
            "let read = 0;
            const [{{ dispatch }}, {{ postMessage }}] = [MLContext.prototype, Worker.prototype];
            MLContext.prototype.dispatch = function (...given) {{ read++; dispatch.apply(this, given); }};
            Worker.prototype.postMessage = function (...given) {{
                read += given[0][1]?.ids?.length ?? 0;
                postMessage.apply(this, given);
            }};
            // WebGPU uploads the ids that it has not chosen itself.
            const {{ from }} = Int32Array;
            if (backend === 'webgpu') Int32Array.from = (ids) => ((read += ids.length), from.call(Int32Array, ids));
            const turns = [];
            for (const prompt of [{first:?}, {next:?}, {edited:?}]) {{
                read = 0;
                // The slack is for the step in which WebNN forgets tokens.
                turns.push([await generate(prompt, {{ maxTokens: 5 }}), read <= 8 ? 'reused' : read]);
            }}
            delete Int32Array.from;
            // It chooses four of the first call's tokens.
            if (backend === 'webgpu') turns[0][1] += 4;
            return turns;"
        );
        let [next, edited] = [next, edited].map(|prompt| json!([reference(&model, &prompt, 5), "reused"]));
        assert_all_give(
            compile(&model, &["--kv-cache", "64"]).path(),
            &script,
            json!([[answer, 34], next, edited]),
        );
    }
}

#[test]
fn a_converted_decoder_generates_what_the_original_does() {
    // With `position_ids`, nothing but its nodes tells this model from one with plain attention.
    let grouped = grouped_decoder().input("position_ids", "int64[batch, length]");
    for model in [grouped, decoder()] {
        let folder = model.save();
        let convert = ["convert-onnx", "--input", "model.onnx", "--experimental-dynamic-inputs"];
        for arguments in [&convert[..], &["compile", "model.webnn", "-o", "out", "--kv-cache", "32"]] {
            let run = webnnc(folder.path(), arguments);
            assert_eq!(run.code, Some(0), "{run:?}");
        }
        let script = "return generate([3, 1, 4], { maxTokens: 20 });";
        assert_all_give(&folder.path().join("out"), script, json!(reference(&model, &[3, 1, 4], 20)));
    }
}

#[test]
fn webnn_refuses_a_cache_that_is_filled_in_another_way() {
    // This layer puts the newest token first, and clears the slots that the mask leaves out.
    let model = decoder()
        .input("past_key_values.1.key", "float32[batch, 1, past, 16]")
        .node_with("Concat", &["key", "past_key_values.1.key"], &["newest_first"], [int("axis", 2)])
        .node_with("Cast", &["row"], &["kept"], [int("to", 1)])
        .node_with("Transpose", &["kept"], &["column"], [ints("perm", &[0, 1, 3, 2])])
        .node("Mul", &["newest_first", "column"], "present.1.key")
        .output("present.1.key");
    let run =
        webnnc(model.save().path(), &["compile", "model.onnx", "--kv-cache", "8", "--backend", "webnn"]);
    assert_eq!(run.code, Some(1));
    assert_mentions(&run.stderr, &["present.1.key", "neither after"]);
}

#[test]
fn sampling_follows_its_seed_and_limits() {
    let greedy = reference(&decoder(), &[7], 10);
    let script = format!(
        "const sample = async (options) => `${{await generate([7], {{ maxTokens: 10, temperature: 5, ...options }})}}`;
        const [first, greedy] = [await sample({{ seed: 1 }}), '{}'];
        return [first === await sample({{ seed: 1 }}), first !== await sample({{ seed: 2 }}), first !== greedy,
            greedy === await sample({{ topK: 1 }}), greedy === await sample({{ topP: 1e-6 }}),
            (await generate([7], {{ stopTokens: [{}] }})).length === 0];",
        itertools::join(&greedy, ","),
        greedy[0]
    );
    assert_all_give(compile(&decoder(), &["--kv-cache", "16"]).path(), &script, json!([true; 6].to_vec()));
}

#[test]
fn the_options_mean_what_they_do_to_hugging_face() {
    let script = "const logitsOf = async (options) => {
            let seen;
            await generate([3, 1, 4, 1], { ...options, maxTokens: 1, logits: (values) => { seen = [...values]; } });
            return seen;
        };
        const [plain, changed] = [await logitsOf(), await logitsOf({ repetitionPenalty: 2, suppressTokens: [9] })];
        const penalized = (logit, id) => ([1, 3, 4].includes(id) ? (logit < 0 ? logit * 2 : logit / 2) : logit);
        const isRight = (logit, id) => (id === 9 ? changed[id] === -Infinity : Math.abs(changed[id] - penalized(logit, id)) < 1e-4);

        const logits = (values) => values.fill(-Infinity).set([0.5, 0.3, 0.15, 0.05].map(Math.log));
        const drawn = async (options) => [...new Set(await generate([7], { ...options, logits, seed: 1, maxTokens: 180 }))].sort();
        const sampling = { temperature: 3, minP: 0.1, repetitionPenalty: 1.5, suppressTokens: [0, 1], seed: 5, maxTokens: 30 };
        return [plain.every(isRight), await drawn({ temperature: 1 }), await drawn({ minP: 0.25 }), await drawn({ topP: 0.7 }),
            await drawn({ topK: 3, topP: 0.52 }), await drawn({ minP: 0.25, temperature: 0.5 }),
            `${await generate([7], sampling)}` === `${await generate([7], { ...sampling, logits() {} })}`];";
    // The top three are 0.526, 0.316 and 0.158 of their sum. At half the temperature, the ratios are squared.
    let expected = json!([true, [0, 1, 2, 3], [0, 1, 2], [0, 1], [0], [0, 1], true]);
    assert_all_give(compile(&decoder(), &["--kv-cache", "192"]).path(), script, expected);
}

#[test]
fn generation_fails_clearly() {
    let script = "return [await failure(generate([1, 2], { maxTokens: 7 })), await failure(generate([1, 2], { maxTokens: 8 })),
        await failure(generate([])), await failure(generate([50])), await failure(generate([1], { signal: AbortSignal.abort() }))];";
    let expected: &[&[&str]] = &[
        &["no error"],
        &["cache of 8 tokens is full"],
        &["at least one token"],
        &["holds 50"],
        &["AbortError"],
    ];
    for messages in on_each_back_end(compile(&decoder(), &["--kv-cache", "8"]).path(), "{}", script) {
        assert_messages(&messages, expected);
    }

    let run = webnnc(decoder().save().path(), &["compile", "model.onnx", "-o", "out", "--kv-cache", "201"]);
    assert!(run.code == Some(1) && run.stderr.contains("only 200 positions"), "{run:?}");
}

#[test]
fn webassembly_goes_on_with_a_text_when_the_gpu_is_lost() {
    let script = "const gpuDevice = await (await navigator.gpu.requestAdapter()).requestDevice();
        const model = await load({ gpuDevice });
        const [backends, ids] = [[model.backend], []];
        for await (const id of model.generate([3, 1, 4], { maxTokens: 12 })) if (ids.push(id) === 5) gpuDevice.destroy();
        return [[...backends, model.backend], ids];";
    let answer = evaluate(compile(&decoder(), &["--kv-cache", "32"]).path(), script);
    assert_eq!(answer, json!([["webgpu", "wasm"], reference(&decoder(), &[3, 1, 4], 12)]));
}
