//! Weights files are written here byte by byte, after their formats' descriptions.

use std::fs;
use std::path::Path;

use serde_json::json;
use tempfile::TempDir;
use webnnc_format::weights::{Manifest, Tensors, Weights, tensor_file, write_packed, write_safetensors};
use webnnc_ir::{DType, NamedTensors, Result, Tensor, eval};

use crate::{assert_fails, graph_text, parse};

/// 1.0 and 2.0 as float32.
const FLOATS: &[u8] = &[0, 0, 128, 63, 0, 0, 0, 64];
const HEADER: &[u8] = b"WGWT\x01\0\0\0";

fn folder(files: &[(&str, &[u8])]) -> TempDir {
    let folder = TempDir::new().unwrap();
    files.iter().for_each(|(name, bytes)| fs::write(folder.path().join(name), bytes).unwrap());
    folder
}

/// The constant `y`, declared so in `g.webnn`.
fn read(folder: &TempDir, declaration: &str) -> Result<Tensor> {
    let weights = Weights::beside(&folder.path().join("g.webnn"))?;
    let graph = parse(&graph_text("", &format!("y: {declaration};"), ""))?.lower(Some(&weights))?.graph;
    Ok(eval::run(&graph, &NamedTensors::new())?["y"].clone())
}

fn manifest(entries: &[(&str, usize)]) -> Vec<u8> {
    let entry = |offset| json!({"dataType": "float32", "shape": [2], "byteOffset": offset, "byteLength": 8});
    let tensors =
        serde_json::Map::from_iter(entries.iter().map(|&(key, offset)| (key.into(), entry(offset))));
    json!({"format": "wg-weights-manifest", "version": 1, "endianness": "little", "tensors": tensors})
        .to_string()
        .into()
}

fn safetensors(index: &str, data: &[u8]) -> Vec<u8> {
    [&(index.len() as u64).to_le_bytes(), index.as_bytes(), data].concat()
}

#[test]
fn weights_are_read_with_a_header_and_without() {
    let bare = br#"{"tensors": {"y": {"byteOffset": 0, "byteLength": 8}}}"#;
    for files in [
        folder(&[
            ("g.weights", &[HEADER, FLOATS].concat()),
            ("g.manifest.json", &manifest(&[("y", 8), ("tied", 8)])),
        ]),
        folder(&[("model.weights", FLOATS), ("manifest.json", &[b"\xef\xbb\xbf", &bare[..]].concat())]),
    ] {
        assert_eq!(read(&files, "f32[2]").unwrap(), Tensor::vector(vec![1f32, 2.0]));
    }
}

#[test]
fn wrong_weights_are_refused() {
    let whole = [HEADER, FLOATS, FLOATS].concat();
    for (data, entries, declaration, expected) in [
        (&whole[..12], &[("y", 8)][..], "f32[2]", "it has 12 bytes, but the tensor \"y\" is at 8..16"),
        (&whole, &[("y", usize::MAX)], "f32[2]", "it has 24 bytes"),
        (&whole, &[("y", 8), ("z", 12)], "f32[2]", "overlap"),
        (&whole, &[("y", 0)], "f32[2]", "it has a header"),
        (&whole[8..], &[("y", 8)], "f32[2]", "does not start with `WGWT`"),
        (&whole, &[("y", 8)], "i32[2]", "it is float32[2], but the graph declares int32[2]"),
        (&whole, &[("y", 8)], "f32[1, 2]", "the graph declares float32[1, 2]"),
        (&whole, &[("bias", 8)], "f32[2] @weights(\"bais\")", "did you mean `bias`?"),
        (&whole, &[("a.b_c", 8), ("a_b.c", 16)], "f32[2] @weights(\"a_b_c\")", "could mean"),
    ] {
        let files = folder(&[("g.weights", data), ("g.manifest.json", &manifest(entries))]);
        assert_fails(read(&files, declaration), expected);
    }
    assert_fails(read(&folder(&[]), "f32[2]"), "g.safetensors, g.weights, model.safetensors, model.weights");
    assert_fails(read(&folder(&[("g.weights", &whole)]), "f32[2]"), "g.manifest.json, manifest.json");
}

#[test]
fn safetensors_hold_bfloat16_and_nibbles() {
    let index = r#"{"__metadata__": {"rustnn.webnn.packed4": "1"},
        "layer.weight": {"dtype": "BF16", "shape": [2], "data_offsets": [0, 4]},
        "y": {"dtype": "U8", "shape": [2], "data_offsets": [4, 6]},
        "other": {"dtype": "F8_E4M3", "shape": [1], "data_offsets": [6, 7]}}"#;
    let data = [128, 63, 0, 64, 0xF1, 0x07, 0];
    let files = folder(&[("g.safetensors", &safetensors(index, &data))]);
    assert_eq!(read(&files, "f32[2] @weights(\"layer_weight\")").unwrap(), Tensor::vector(vec![1f32, 2.0]));
    assert_eq!(read(&files, "i4[3]").unwrap().cast(DType::I8), Tensor::vector(vec![1i8, -1, 7]));

    let unmarked = folder(&[("g.safetensors", &safetensors(&index.replace("packed4", "other"), &data))]);
    assert_fails(read(&unmarked, "i4[3]"), "it is uint8[2], but the graph declares int4[3]");
    assert_fails(read(&folder(&[("g.safetensors", &safetensors(index, &data[..5]))]), "u8[2]"), "cut short");
    assert_fails(read(&folder(&[("g.safetensors", &[255; 20])]), "u8[2]"), "not a safetensors file");
}

#[test]
fn both_formats_are_written_as_described() {
    let nibbles = Tensor::vector(vec![1i8, -1, 7]).cast(DType::I4);
    let tensors =
        Tensors::from([("q".into(), nibbles.into()), ("y".into(), Tensor::vector(vec![1f32, 2.0]).into())]);

    let (mut packed, mut listed, mut safe) = (Vec::new(), Vec::new(), Vec::new());
    write_packed(&mut packed, &tensors).unwrap();
    assert_eq!(packed, [HEADER, &[0xF1, 0x07], FLOATS].concat());
    Manifest::of(&tensors).write(&mut listed).unwrap();
    let entry = json!({"dataType": "float32", "shape": [2], "byteOffset": 10, "byteLength": 8, "layout": "row-major"});
    assert_eq!(serde_json::from_slice::<serde_json::Value>(&listed).unwrap()["tensors"]["y"], entry);

    write_safetensors(&mut safe, &tensors).unwrap();
    let index = r#"{"__metadata__":{"rustnn.webnn.packed4":"1"},"y":{"dtype":"F32","shape":[2],"data_offsets":[0,8]},"q":{"dtype":"U8","shape":[2],"data_offsets":[8,10]}}"#;
    assert_eq!(safe, safetensors(&format!("{index:152}"), &[FLOATS, &[0xF1, 0x07]].concat()));
}

#[test]
fn a_key_never_leads_out_of_its_folder() {
    assert_eq!(tensor_file("..").unwrap(), Path::new("...bin"));
    for key in ["../up", "/absolute", "..\\up", "a/b", "nul\0"] {
        assert_fails(tensor_file(key), "cannot have a file of that name");
    }
    let consts = "/a/b: u8[1] @bytes([1]); w: u8[1] @bytes([2]); y: u8[1] @weights(\"w\");";
    let mut document = parse(&graph_text("", consts, "")).unwrap().document;
    assert!(document.extract_weights().unwrap().keys().eq(["_a_b", "w_2"]));
}
