//! A GraphJson file, from parsing through legalization.

#![no_main]

use libfuzzer_sys::Corpus;
use webnnc_format::source::Source;
use webnnc_fuzz::{check, compile_source};

libfuzzer_sys::fuzz_target!(|text: &str| -> Corpus {
    // Anything else would go to the text parser.
    if !text.starts_with('{') {
        return Corpus::Reject;
    }
    check(compile_source(Source::new("graph.json", text)));
    Corpus::Keep
});
