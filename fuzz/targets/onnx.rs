//! An ONNX file, from decoding through legalization.

#![no_main]

use webnnc_fuzz::{check, compile, with_file};
use webnnc_onnx::{ImportOptions, Model};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(model) = with_file("model.onnx", bytes, Model::open) {
        check(model.import(&ImportOptions::default()).map(|graph| compile(&graph)));
    }
});
