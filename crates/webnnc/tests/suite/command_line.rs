//! `compile` and `verify` as a user runs them.

use std::fs;

use webnnc_ir::Tensor;
use webnnc_onnx::proto::Message;
use webnnc_onnx::tensor_proto;

use crate::support::*;

fn linear() -> Onnx {
    Onnx::new(17)
        .input("x", "float32[batch, 64]")
        .weight("w", random(&[64, 32], 1))
        .node("MatMul", &["x", "w"], "y")
        .output("y")
}

#[test]
fn output_is_deterministic() {
    let folder = linear().save();
    for output in ["a", "b"] {
        assert_eq!(webnnc(folder.path(), &["compile", "model.onnx", "-o", output]).code, Some(0));
    }
    let written = files(&folder.path().join("a"));
    assert_eq!(written.len(), 12);
    assert_eq!(written, files(&folder.path().join("b")));
}

#[test]
fn a_dimensions_file_may_be_nested_and_saved_by_notepad() {
    let folder = linear().save();
    fs::write(
        folder.path().join("dims.json"),
        "\u{feff}{\"freeDimensionOverrides\":\r\n{\"batch\": 2, \"other\": 1}}\r\n",
    )
    .unwrap();
    webnnc(folder.path(), &["compile", "model.onnx", "-o", "file", "--override-dims-file", "dims.json"]);
    webnnc(folder.path(), &["compile", "model.onnx", "-o", "flag", "--override-dim", "batch=2"]);
    assert_eq!(files(&folder.path().join("file")), files(&folder.path().join("flag")));
}

#[test]
fn a_mistyped_dimension_is_an_error_that_lists_the_real_ones() {
    let folder = linear().save();
    let run = webnnc(folder.path(), &["compile", "model.onnx", "-o", "out", "--override-dim", "bacth=2"]);
    assert_eq!(run.code, Some(1));
    assert!(
        run.stderr.contains("model.onnx") && run.stderr.contains(r#"its dimensions are "batch""#),
        "{run:?}"
    );
    assert!(!folder.path().join("out").exists());
}

#[test]
fn verify_compares_with_the_evaluator_at_several_sizes() {
    let run =
        webnnc(linear().save().path(), &["verify", "model.onnx", "--dims", "batch=1", "--dims", "batch=5"]);
    assert_eq!(run.code, Some(0), "{run:?}");
    assert!(run.stdout.contains("float32[1, 32]") && run.stdout.contains("float32[5, 32]"), "{run:?}");
}

#[test]
fn verify_exits_with_1_on_a_mismatch_with_the_data() {
    let folder = Onnx::new(17).input("x", "float32[2]").node("Neg", &["x"], "y").output("y").save();
    let verify = |expected: Vec<f32>, flags: &[&str]| {
        for (file, values) in [("input_0.pb", vec![1.0_f32, 2.0]), ("output_0.pb", expected)] {
            fs::write(folder.path().join(file), tensor_proto("", &Tensor::vector(values)).encode_to_vec())
                .unwrap();
        }
        webnnc(folder.path(), &[&["verify", "model.onnx", "--data", "."], flags].concat())
    };
    assert_eq!(verify(vec![-1.0, -2.0], &[]).code, Some(0));
    let wrong = verify(vec![-1.0, -2.1], &[]);
    assert!(wrong.code == Some(1) && wrong.stdout.contains("1 of 2 elements differ"), "{wrong:?}");
    assert_eq!(verify(vec![-1.0, -2.1], &["--rtol", "0.1"]).code, Some(0));
}

#[cfg(unix)]
#[test]
fn verify_says_when_the_browser_has_no_webnn() {
    let folder = linear().save();
    crate::support::wrap_browser(&folder.path().join("without-webnn"), r#""$@" --enable-features=None"#);
    let verify = ["verify", "model.onnx", "--dims", "batch=1", "--browser", "./without-webnn"];
    let run = webnnc(folder.path(), &[&verify[..], &["--backend", "webnn"]].concat());
    assert!(run.code == Some(1) && run.stderr.contains("has no WebNN back end"), "{run:?}");

    let run = webnnc(folder.path(), &verify);
    assert!(run.code == Some(0) && run.stderr.contains("WebNN"), "{run:?}");
}

#[cfg(unix)]
#[test]
fn a_browser_that_quits_is_quoted_and_leaves_no_profile() {
    // Its helper writes to the profile after it has gone, as Chromium's do.
    let script = r#"
for flag; do case $flag in --user-data-dir=*) profile=${flag#*=};; esac; done
printf %s "$profile" > profile.txt
(sleep 1; mkdir -p "$profile/Default"; echo "no display" >&2) &
exit 3
"#;
    let folder = linear().save();
    write_script(&folder.path().join("quitter"), script);

    let run = webnnc(folder.path(), &["verify", "model.onnx", "--browser", "./quitter"]);
    assert_mentions(&run.stderr, &["the browser quit", "no display"]);
    let profile = fs::read_to_string(folder.path().join("profile.txt")).unwrap();
    assert!(profile.contains("webnnc-browser-") && !fs::exists(&profile).unwrap(), "{profile}");
}

#[test]
fn verify_shows_a_float16_overflow_that_the_cpu_back_end_hides() {
    let folder = Onnx::new(17)
        .input("x", "float32[1, 512]")
        .weight("w", Tensor::new([512, 4], vec![1000.0_f32; 2048]))
        .node("Abs", &["x"], "sizes")
        .node("MatMul", &["sizes", "w"], "y")
        .output("y")
        .save();
    let run = webnnc(folder.path(), &["verify", "model.onnx", "--precision", "f16", "--no-locate"]);
    assert!(
        run.code == Some(1) && run.stdout.contains("is inf, not") && run.stdout.contains("true float16"),
        "{run:?}"
    );
}
