//! The pages in `examples/`, type-checked, built for production, and used as a visitor would.

use std::fs;
use std::path::Path;
use std::process::Command;

use itertools::Itertools;
use serde_json::{Map, Value as Json, json};
use tempfile::TempDir;
use webnnc_ir::Tensor;

use crate::generation::{VOCABULARY, decoder, reference};
use crate::support::*;

/// Opens the page without WebNN, and then with it. `act` is the visitor, who may use `page` and `submit`.
const VISIT: &str = "
    const frame = document.body.appendChild(document.createElement('iframe'));
    const settled = async () => {
        while (!['ready', 'failed'].includes(frame.contentDocument.body?.dataset.state)) {
            await new Promise((resolve) => setTimeout(resolve, 20));
        }
        return frame.contentDocument;
    };
    const open = async (source) => {
        await new Promise((onload) => Object.assign(frame, { onload }, source));
        return settled();
    };
    const html = await (await fetch(`${base}index.html`)).text();
    const srcdoc = html.replace('<head>', `<head><base href='${base}'><script>delete Navigator.prototype.ml</script>`);
    const advice = (await open({ srcdoc })).querySelector('output').textContent;

    const page = await open({ srcdoc: html.replace('<head>', `<head><base href='${base}'>`) });
    const [input, status] = [page.querySelector('input'), page.querySelector('output')];
    const submit = (text) => {
        input.value = text;
        page.querySelector('button').click();
    };
    for (const step of [() => {}, act]) {
        await step();
        if ((await settled()).body.dataset.state !== 'ready') throw new Error(status.textContent);
    }
    const scores = [...page.querySelectorAll('li')].map((row) => [row.textContent, row.dataset.score]);
    const [progress, text] = [page.querySelector('progress').value, page.querySelector('article')?.textContent];
    frame.remove();
    return { advice, progress, scores, text };";

/// What the page shows after the statements in `act`.
fn visit(example: &str, model: Option<&TempDir>, act: &str) -> Json {
    // A copy leaves alone the models that a developer has compiled, and inside `examples/` it finds the packages.
    let examples = workspace().join("examples");
    let copy = tempfile::Builder::new().prefix(".test-").tempdir_in(&examples).unwrap();
    for folder in ["", "shared", example] {
        copy_files(&examples.join(folder), &copy.path().join(folder));
    }
    let run = finish(
        Command::new("node")
            .current_dir(copy.path())
            .env("WEBNNC", env!("CARGO_BIN_EXE_webnnc"))
            .args(["run.js", "build", example])
            .args(model.map(|folder| folder.path().join("model.onnx"))),
    );
    assert_eq!(run.code, Some(0), "{run:?}");
    let script = format!("const act = async () => {{ {act} }};{VISIT}");
    let shown = browser().script(&copy.path().join(example).join("dist"), &script, Json::Null).unwrap();
    assert_mentions(shown["advice"].as_str().unwrap(), &["no WebNN", "chrome://flags"]);
    assert_eq!(shown["progress"], 1);
    shown
}

fn copy_files(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for file in fs::read_dir(from).unwrap().map(|entry| entry.unwrap().path()).filter(|path| path.is_file()) {
        fs::copy(&file, to.join(file.file_name().unwrap())).unwrap();
    }
}

fn saved_with(model: &Onnx, companions: [(&str, Json); 2]) -> TempDir {
    let folder = model.save();
    for (name, contents) in companions {
        fs::write(folder.path().join(name), contents.to_string()).unwrap();
    }
    folder
}

/// On the real model, from the hub.
#[test]
#[cfg(feature = "hub")]
fn semantic_search_finds_an_article_that_shares_no_word_with_the_question() {
    let shown = visit("semantic-search", None, "submit('I want my money back');");
    assert_eq!(shown["scores"][0][0], "Return an item and get a refund");
}

#[test]
fn image_classification_normalises_each_channel() {
    // Of its 1000 logits, the first three are the channels' means and the rest are 0.
    let channel_means = Onnx::new(17)
        .input("pixel_values", "float32[batch_size, 3, height, width]")
        .weight("head", Tensor::new([3, 1000], (0..3000).map(|at| f32::from(at % 1001 == 0)).collect()))
        .node("GlobalAveragePool", &["pixel_values"], "pooled")
        .node("Flatten", &["pooled"], "means")
        .node("MatMul", &["means", "head"], "logits")
        .output("logits");
    let model = saved_with(
        &channel_means,
        [
            ("config.json", json!({ "id2label": { "0": "red", "1": "green", "2": "<b>blue</b>" } })),
            ("preprocessor_config.json", json!({ "image_mean": [-3, -7, 0], "image_std": [0.5, 1, 0.125] })),
        ],
    );
    let choose_blue_photo = "
        const context = new OffscreenCanvas(300, 200).getContext('2d'), chosen = new DataTransfer();
        Object.assign(context, { fillStyle: 'blue' }).fillRect(0, 0, 300, 200);
        chosen.items.add(new File([await context.canvas.convertToBlob()], 'photo.png'));
        Object.assign(input, { files: chosen.files }).dispatchEvent(new Event('change'));";
    let shown = visit("image-classification", Some(&model), choose_blue_photo);
    // The softmax of 8, 7, 6 and 997 zeros.
    let expected = [["<b>blue</b>", "0.54"], ["green", "0.20"], ["red", "0.07"]].map(|row| json!(row));
    assert_eq!(shown["scores"].as_array().unwrap()[..3], expected);
}

#[test]
fn text_generation_continues_the_prompt_up_to_its_stop_token() {
    let word = |id: &i64| format!("w{id}");
    let expected = reference(&decoder(), &[3, 1, 4], 12);
    let stop = expected.iter().unique().collect_vec().pop().unwrap();
    let vocab: Map<_, _> = (0..VOCABULARY as i64).map(|id| (word(&id), id.into())).collect();
    let tokenizer = json!({
        "model": { "type": "WordPiece", "vocab": vocab, "unk_token": "w0", "continuing_subword_prefix": "##" },
        "pre_tokenizer": { "type": "WhitespaceSplit" },
        "decoder": { "type": "WordPiece", "prefix": "##" },
        "normalizer": null,
        "post_processor": null,
        "added_tokens": [],
    });
    // The same seed gives the same first positions, and then enough for the example's cache.
    let mut longer = decoder();
    longer.graph.initializer.retain(|weight| weight.name != "places");
    let longer = longer.weight("places", random(&[512, 16], 2));
    let config = json!({ "eos_token": word(stop) });
    let model = saved_with(&longer, [("tokenizer.json", tokenizer), ("tokenizer_config.json", config)]);
    let text = expected.iter().take_while(|&id| id != stop).map(word).join(" ");
    assert!(!text.is_empty());
    assert_eq!(visit("text-generation", Some(&model), "submit('w3 w1 w4');")["text"], text);
}
