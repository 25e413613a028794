//! An ONNX file, from decoding through both back ends' passes.

#![no_main]

use webnnc::internal::Source;
use webnnc_fuzz::{compile, with_file};
use webnnc_onnx::{ImportOptions, Model};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(model) = with_file("model.onnx", bytes, Model::open) {
        compile(Source::Onnx(&model, &ImportOptions::default()));
    }
});
