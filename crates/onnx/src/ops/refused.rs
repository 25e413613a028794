//! The operators that no back end runs, each with the reason.

use webnnc_ir::unsupported;

use super::{MANY, Operator, microsoft, op};

const STRINGS: &str = "it works on strings, and webnnc has only numbers";
const SEARCH: &str =
    "it searches for text by itself, where webnnc compiles the decoder inside it with --kv-cache";
const BLOCKED: &str =
    "its channels are in blocks whose size suits one processor, and the file does not say which";

/// ONNX Runtime writes these on x86 when it saves a model with all its optimisations.
const fn in_blocks(name: &'static str) -> Operator {
    Operator { domain: "com.microsoft.nchwc", ..microsoft(name, 0..=MANY) }.refused(BLOCKED).lower(|_, _| {
        Err(unsupported!("{BLOCKED}")
            .with_help("use the model from before it was optimised, or save it with ORT_ENABLE_EXTENDED"))
    })
}

const fn refuse(name: &'static str, since: i64, reason: &'static str) -> Operator {
    op(name, since, 0..=MANY).refused(reason)
}

pub(super) const OPERATORS: &[Operator] = &[
    refuse("ImageDecoder", 20, "it decodes an image file, which is the browser's job"),
    refuse("RegexFullMatch", 20, STRINGS),
    refuse("StringConcat", 20, STRINGS),
    refuse("StringNormalizer", 10, STRINGS),
    refuse("StringSplit", 20, STRINGS),
    microsoft("BeamSearch", 0..=MANY).refused(SEARCH),
    microsoft("GreedySearch", 0..=MANY).refused(SEARCH),
    microsoft("Sampling", 0..=MANY).refused(SEARCH),
    microsoft("Tokenizer", 0..=MANY).refused(STRINGS),
    microsoft("WhisperBeamSearch", 0..=MANY).refused(SEARCH),
    in_blocks("AveragePool"),
    in_blocks("Conv"),
    in_blocks("GlobalAveragePool"),
    in_blocks("GlobalMaxPool"),
    in_blocks("MaxPool"),
    in_blocks("ReorderInput"),
    in_blocks("ReorderOutput"),
    in_blocks("Upsample"),
];
