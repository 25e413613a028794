//! Text generation with `--kv-cache`.

use serde_json::json;
use webnnc_ir::{NamedTensors, Tensor, eval};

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

/// Greedy generation with no cache at all: the evaluator reads the whole text for each token.
pub fn reference(model: &Onnx, prompt: &[i64], count: usize) -> Vec<i64> {
    let mut options = webnnc_onnx::ImportOptions::default();
    options.dims.insert("past".into(), 0);
    let graph =
        webnnc_onnx::Model::open(&model.save().path().join("model.onnx")).unwrap().import(&options).unwrap();
    let mut ids = prompt.to_vec();
    for _ in 0..count {
        let (length, empty) = (ids.len(), Tensor::new::<f32>([1, 1, 0, 16], Vec::new()));
        let row = |values: Vec<i64>| Tensor::new([1, length], values);
        let inputs: NamedTensors = tensors([
            ("input_ids", row(ids.clone())),
            ("attention_mask", row(vec![1; length])),
            ("position_ids", row((0..length as i64).collect())),
            ("past_key_values.0.key", empty.clone()),
            ("past_key_values.0.value", empty),
        ]);
        let outputs = eval::run(&graph, &inputs).unwrap();
        let last = outputs["logits"].elements::<f32>()[(length - 1) * VOCABULARY..].to_vec();
        ids.push((0..VOCABULARY).max_by(|&a, &b| last[a].total_cmp(&last[b])).unwrap() as i64);
    }
    ids.split_off(prompt.len())
}

const GENERATE: &str = "let builds = 0;
    const build = MLGraphBuilder.prototype.build;
    MLGraphBuilder.prototype.build = function (outputs) { builds++; return build.call(this, outputs); };
    const model = await load();
    const generate = (prompt, options) => Array.fromAsync(model.generate(prompt, options));";

#[test]
fn greedy_generation_matches_reading_the_whole_text() {
    let (short, long) = ([3, 1, 4], (0..165).map(|index| index * 7 % 50).collect::<Vec<i64>>());
    let script = format!(
        "{GENERATE} return [await generate({short:?}, {{ maxTokens: 20 }}), builds,
            await generate({long:?}, {{ maxTokens: 12 }}), await generate({short:?}, {{ maxTokens: 20 }}), builds];"
    );
    for model in [decoder(), grouped_decoder()] {
        let (short, long) = (reference(&model, &short, 20), reference(&model, &long, 12));
        let actual = evaluate(compile(&model, &["--kv-cache", "192"]).path(), &script);
        assert_eq!(actual, json!([short, 1, long, short, 2]));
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
        let script = format!("{GENERATE} return generate([3, 1, 4], {{ maxTokens: 20 }});");
        assert_eq!(evaluate(&folder.path().join("out"), &script), json!(reference(&model, &[3, 1, 4], 20)));
    }
}

#[test]
fn a_cache_that_is_filled_in_another_way_is_refused() {
    // This layer puts the newest token first, and clears the slots that the mask leaves out.
    let model = decoder()
        .input("past_key_values.1.key", "float32[batch, 1, past, 16]")
        .node_with("Concat", &["key", "past_key_values.1.key"], &["newest_first"], [int("axis", 2)])
        .node_with("Cast", &["row"], &["kept"], [int("to", 1)])
        .node_with("Transpose", &["kept"], &["column"], [ints("perm", &[0, 1, 3, 2])])
        .node("Mul", &["newest_first", "column"], "present.1.key")
        .output("present.1.key");
    let run = webnnc(model.save().path(), &["compile", "model.onnx", "-o", "out", "--kv-cache", "8"]);
    assert_eq!(run.code, Some(1));
    assert_mentions(&run.stderr, &["present.1.key", "neither after"]);
}

#[test]
fn sampling_follows_its_seed_and_limits() {
    let greedy = reference(&decoder(), &[7], 10);
    let script = format!(
        "{GENERATE} const sample = async (options) => `${{await generate([7], {{ maxTokens: 10, temperature: 5, ...options }})}}`;
        const [first, greedy] = [await sample({{ seed: 1 }}), '{}'];
        return [first === await sample({{ seed: 1 }}), first !== await sample({{ seed: 2 }}), first !== greedy,
            greedy === await sample({{ topK: 1 }}), greedy === await sample({{ topP: 1e-6 }}),
            (await generate([7], {{ stopTokens: [{}] }})).length === 0];",
        itertools::join(&greedy, ","),
        greedy[0]
    );
    assert_eq!(
        evaluate(compile(&decoder(), &["--kv-cache", "16"]).path(), &script),
        json!([true; 6].to_vec())
    );
}

#[test]
fn generation_fails_clearly() {
    let script = format!(
        "{GENERATE} return [await failure(generate([1, 2], {{ maxTokens: 7 }})), await failure(generate([1, 2], {{ maxTokens: 8 }})),
            await failure(generate([])), await failure(generate([50])), await failure(generate([1], {{ signal: AbortSignal.abort() }}))];"
    );
    let expected: &[&[&str]] = &[
        &["no error"],
        &["cache of 8 tokens is full"],
        &["at least one token"],
        &["holds 50"],
        &["AbortError"],
    ];
    assert_messages(&evaluate(compile(&decoder(), &["--kv-cache", "8"]).path(), &script), expected);

    let run = webnnc(decoder().save().path(), &["compile", "model.onnx", "-o", "out", "--kv-cache", "201"]);
    assert!(run.code == Some(1) && run.stderr.contains("only 200 positions"), "{run:?}");
}
