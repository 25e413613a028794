//! The operators that no static graph can hold, each with the reason.

use super::{MANY, Operator, op};

const RANDOM: &str = "it draws random numbers, which WebNN cannot";
const STRINGS: &str = "it works on strings, which WebNN does not have";

const fn refuse(name: &'static str, since: i64, reason: &'static str) -> Operator {
    op(name, since, 0..=MANY).refused(reason)
}

pub(super) const OPERATORS: &[Operator] = &[
    refuse("Bernoulli", 15, RANDOM),
    refuse(
        "ImageDecoder",
        20,
        "the size of the image is known only once it is decoded, and WebNN needs it before",
    ),
    refuse("Multinomial", 7, RANDOM),
    refuse(
        "NonMaxSuppression",
        10,
        "the number of boxes that it keeps is known only at run time, and WebNN needs it before",
    ),
    refuse("RandomNormal", 1, RANDOM),
    refuse("RandomNormalLike", 1, RANDOM),
    refuse("RandomUniform", 1, RANDOM),
    refuse("RandomUniformLike", 1, RANDOM),
    refuse("RegexFullMatch", 20, STRINGS),
    refuse("StringConcat", 20, STRINGS),
    refuse("StringNormalizer", 10, STRINGS),
    refuse("StringSplit", 20, STRINGS),
];
