//! The operators that no back end runs, each with the reason.

use super::{MANY, Operator, op};

const STRINGS: &str = "it works on strings, and webnnc has only numbers";

const fn refuse(name: &'static str, since: i64, reason: &'static str) -> Operator {
    op(name, since, 0..=MANY).refused(reason)
}

pub(super) const OPERATORS: &[Operator] = &[
    refuse("ImageDecoder", 20, "it decodes an image file, which is the browser's job"),
    refuse("RegexFullMatch", 20, STRINGS),
    refuse("StringConcat", 20, STRINGS),
    refuse("StringNormalizer", 10, STRINGS),
    refuse("StringSplit", 20, STRINGS),
];
