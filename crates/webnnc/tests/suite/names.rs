//! Looking up operators by name.

use webnnc::{Support, onnx_operator, webnn_operator};
use webnnc_ir::op::signatures;

use crate::support::{webnnc, workspace};

fn printed(arguments: &[&str]) -> String {
    let finished = webnnc(workspace(), arguments);
    assert_eq!(finished.code, Some(0), "{}", finished.stderr);
    finished.stdout
}

#[test]
fn names_map_both_ways_in_any_case() {
    let pairs = "Clip:clamp Trilu:triangular Less:lesser ReduceProd:reduceProduct And:logicalAnd Add:add \
        Resize:resample2d Reshape:reshape Conv:conv2d AveragePool:averagePool2d Gelu:gelu LSTM:lstm GRU:gru";
    for (onnx, webnn) in pairs.split(' ').filter_map(|pair| pair.split_once(':')) {
        assert_eq!(onnx_operator(&onnx.to_lowercase()).unwrap().webnn[0], webnn);
        assert_eq!(webnn_operator(&webnn.to_uppercase()).unwrap().onnx[0].name, onnx);
    }
    assert_eq!(onnx_operator("LSTM").unwrap().webnn, ["lstm", "lstmCell"]);
    assert_eq!(onnx_operator("GRU").unwrap().webnn, ["gru", "gruCell"]);
    assert_eq!(onnx_operator("Shape").unwrap().support, Support::Folded);
    assert_eq!(onnx_operator("Attention").unwrap().domain, "ai.onnx");
    assert_eq!(onnx_operator("com.microsoft.Attention").unwrap().domain, "com.microsoft");
}

#[test]
fn every_webnn_name_answers_and_only_the_old_ones_are_dropped() {
    assert!(signatures().iter().all(|each| !webnn_operator(each.name).unwrap().is_dropped));
    let all: serde_json::Value = serde_json::from_str(&printed(&["ops", "--json"])).unwrap();
    let dropped = all["webnn"].as_array().unwrap().iter().filter(|each| each["dropped"] == true);
    assert_eq!(
        dropped.map(|each| &each["name"]).collect::<Vec<_>>(),
        ["flatten", "globalAveragePool", "globalMaxPool", "squeeze", "unsqueeze"]
    );
}

#[test]
fn the_command_answers_or_suggests() {
    assert_eq!(printed(&["ops", "CLIP"]), "ONNX Clip (opset 1 to 29): direct: clamp\n");
    assert!(printed(&["ops", "squeeze"]).contains("WebNN squeeze (dropped from WebNN): direct: Squeeze"));
    let mistyped = webnnc(workspace(), &["ops", "Softmx"]);
    assert_eq!(mistyped.code, Some(1));
    assert!(mistyped.stderr.contains("Softmax"), "{}", mistyped.stderr);
}

#[test]
fn the_manuals_page_is_current() {
    let page = std::fs::read_to_string(workspace().join("docs/operators.md")).unwrap();
    assert!(
        page.lines().eq(printed(&["ops", "--markdown"]).lines()),
        "docs/operators.md is stale: run `cargo run -q -p webnnc -- ops --markdown > docs/operators.md`"
    );
}
