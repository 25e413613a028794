//! Wrong files get an error that shows where, and what to do.

use crate::{assert_fails, graph_text, lower, parse};

const INPUTS: &str = "pixels: f32[2, 3]; i: i32[2]; d: f32[dyn(\"batch\", 8)];";
const OPERATORS: &str = include_str!("operators.webnn");

const JSON: &str = r#"{
  "format": "webnn-graph-json", "version": 1,
  "inputs": {"x": {"dataType": "float32", "shape": [2]}},
  "nodes": [{"id": "n", "op": "relu", "inputs": ["x"]}],
  "outputs": {"y": "n"}
}"#;

#[test]
fn an_error_shows_its_line_with_a_caret() {
    let error = lower(&graph_text(INPUTS, "", "  y = rellu(pixels);")).unwrap_err();
    let expected = "\
unknown operator `rellu`
 --> g.webnn:5:7
  |
5 |   y = rellu(pixels);
  |       ^^^^^
  help: did you mean `relu`?";
    assert_eq!(error.to_string(), expected);
}

#[test]
fn wrong_statements() {
    for (nodes, expected) in [
        ("y = relu(pixel);", "did you mean `pixels`?"),
        ("y = relu(z); z = relu(pixels);", "`z` is used before it is defined"),
        ("y = relu(y);", "`y` is used before it is defined"),
        ("y = relu(pixels); y = abs(pixels);", "`y` is defined twice"),
        ("y = reduceSum(pixels, keepDimension=true);", "did you mean `keepDimensions`?"),
        ("y = softmax(pixels, axis=1, axis=0);", "`axis` is given twice"),
        ("y = softmax(pixels);", "`axis` is missing"),
        ("y = softmax(pixels, axis=-3);", "-3 is out of range for rank 2"),
        ("y = softmax(pixels, axis=\"last\");", "expected an integer\n --> g.webnn:5:26"),
        ("y = matmul(pixels, pixels);", "cannot multiply float32[2, 3] by float32[2, 3]"),
        ("y = add(pixels, i);", "int32"),
        ("y = add(pixels);", "`b` is missing"),
        ("y = add(pixels, 1);", "@scalar"),
        ("y = relu(pixels, pixels);", "too many operands: relu takes (input)"),
        ("y = relu(abs(pixels));", "calls cannot be nested"),
        ("y = gemm(pixels, pixels, i, c=d);", "`c` is given both by position and by name"),
        ("y = reshape(pixels, newShape=[4, -1]);", "does not divide"),
        ("y = reshape(pixels, newShape=[-2, -3]);", "negative size"),
        ("y = reshape(d, newShape=[{name: \"bach\", maxSize: 8}]);", "did you mean `batch`?"),
        ("y = reshape(d, newShape=[dim(\"batch\")]);", "a formula needs version 3"),
        ("y = cast(pixels, to=\"bool\");", "WebNN has no type bool"),
        ("[y, z] = relu(pixels);", "1 result"),
        ("[y, z] = split(pixels, splits=2, axis=1);", "2 does not divide 3"),
        ("y = gather(pixels, i, batchDimensions=1);", "must be 0"),
        ("y = relu(pixels); // the result", "a comment starts with `#`"),
        ("z = relu(pixels);", "unknown operand `y`"),
        ("y = relu(pixels)", "expected `;`\n --> g.webnn:5:17"),
        ("y = relu(pixels, label=\"open);", "this string is not closed"),
    ] {
        assert_fails(lower(&graph_text(INPUTS, "", nodes)), expected);
    }
}

#[test]
fn wrong_declarations() {
    for (consts, expected) in [
        ("c: float32[1] @scalar(0);", "did you mean `f32`?"),
        ("c: f32[1] @scaler(0);", "did you mean `@scalar`?"),
        ("c: f32[2] @bytes([0, 0, 0, 0]);", "takes 8 bytes, but has 4"),
        ("c: u8[1] @bytes([256]);", "a byte, from 0 to 255"),
        ("c: u8[1] @scalar(256);", "uint8 cannot hold 256"),
        ("c: i32[1] @scalar(0.5);", "int32 cannot hold 0.5"),
        ("c: f32[0] @scalar(0);", "sizes must be at least 1"),
        ("c: f32[65536, 65536] @scalar(0);", "past WebNN's limit"),
        ("c: f32[-1] @scalar(0);", "expected a size"),
        ("c: f32[dyn(\"batch\", 8)];", "a constant cannot have a dynamic dimension"),
        ("c: f32[1]; i: f32[1];", "`i` is defined twice"),
    ] {
        assert_fails(lower(&graph_text(INPUTS, consts, "y = c;")), expected);
    }
}

#[test]
fn only_validation_minds_unused_constants() {
    let file =
        parse(&graph_text(INPUTS, "c: f32[2] @bytes([1]); none: i64[0] @bytes([]);", "y = i;")).unwrap();
    assert_eq!(file.lower(None).unwrap().graph.outputs().len(), 1);
    assert_fails(file.validate(None), "takes 8 bytes, but has 1");
}

#[test]
fn one_run_reports_each_cause_once() {
    let nodes = "a = rellu(pixels);\nb = abs(a);\nc = abs(pixel);\ny = add(b, c);";
    let message = lower(&graph_text(INPUTS, "", nodes)).unwrap_err().to_string();
    assert_eq!(message.matches("-->").count(), 2, "{message}");
}

#[test]
fn json_errors_show_their_line_too() {
    assert_eq!(lower(JSON).unwrap().outputs()[0].name, "y");
    for (right, wrong, expected) in [
        ("relu", "Relu", "g.webnn:4:31"),
        ("float32", "float23", "did you mean `float32`?"),
        ("\"version\": 1", "\"version\": 4", "this webnnc reads 1 to 3"),
        ("\"inputs\": [", "\"option\": {}, \"inputs\": [", "did you mean `options`?"),
        ("\"y\": \"n\"", "\"y\": \"n\", \"y\": \"x\"", "appears twice"),
        ("{\"y\": \"n\"}", "{}", "no outputs"),
        ("webnn-graph-json", "wg-weights-manifest", "this is not GraphJson"),
    ] {
        assert_fails(lower(&JSON.replace(right, wrong)), expected);
    }
}

#[test]
fn deep_nesting_is_refused() {
    for opening in ["[", "{\"a\": ", "dyn("] {
        let nodes = format!("y = relu(pixels, metadata={});", opening.repeat(100_000));
        let message = lower(&graph_text(INPUTS, "", &nodes)).unwrap_err().to_string();
        assert!(message.contains("nested more than") && message.len() < 1000, "{message}");
    }
    assert_fails(parse(&"{\"a\": ".repeat(100_000)), "nested more than");
    let formula = format!("y = reshape(d, newShape=[dim(\"{}\")]);", "(".repeat(100_000));
    assert_fails(lower(&graph_text(INPUTS, "", &formula).replace("v2", "v3")), "nested too deeply");
}

#[test]
fn files_read_alike_as_editors_save_them() {
    for clean in [OPERATORS, JSON] {
        let long_comment = format!("# {}\n\n{clean}", "é".repeat(100_000));
        for saved in [format!("\u{feff}{clean}"), clean.replace('\n', "\r\n"), long_comment] {
            assert_eq!(parse(&saved).unwrap().document, parse(clean).unwrap().document);
        }
    }
}

#[test]
fn damaged_files_give_errors_that_name_the_file() {
    let mut rng = fastrand::Rng::with_seed(11);
    let pieces =
        ["-1", "0", "4294967295", "1e40", "[]", "null", "\"\"", "é", "\"", "]", "x", "m", "\r", "{}", ""];
    for _ in 0..600 {
        let mut text = if rng.u8(..4) == 0 { JSON } else { OPERATORS }.to_owned();
        let digits = Vec::from_iter(text.match_indices(|c: char| c.is_ascii_digit()).map(|(at, _)| at));
        let at = if rng.bool() { rng.usize(..text.len()) } else { digits[rng.usize(..digits.len())] };
        text.replace_range(
            at..if rng.u8(..10) == 0 { text.len() } else { at + 1 },
            pieces[rng.usize(..pieces.len())],
        );
        if let Err(error) = lower(&text) {
            assert!(error.message().contains("g.webnn"), "{error}");
        }
    }
}
