//! A `.webnn` file, through the formatter and from parsing through legalization.

#![no_main]

use webnnc_format::source::Source;
use webnnc_format::text::format;
use webnnc_fuzz::{check, compile_source};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let source = Source::new("graph.webnn", text);
    check(format(&source).map(drop));
    check(compile_source(source));
});
