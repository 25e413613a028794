//! The types and ranks that the specification requires of every device.

use std::ops::RangeInclusive;

use rustc_hash::FxHashMap;

use super::{Limits, Quirk, Quirks, Target};
use webnnc_ir::DType::{self, F16, F32, I8, I32, U8};
use webnnc_ir::op::{Layout, signatures};

const FLOATS: &[DType] = &[F32, F16];
const NUMBERS: &[DType] = &[F32, F16, I32];
const STORED: &[DType] = &[F32, F16, I32, I8, U8];

/// Operators, their operands (`*` for all, results too), types and ranks. Later rows refine earlier ones.
#[rustfmt::skip]
const REQUIRED: &[(&str, &str, &[DType], RangeInclusive<usize>)] = &[
    ("input constant output cast reshape slice", "*", STORED, 0..=5),
    ("ceil cos erf exp floor log reciprocal roundEven sin sqrt tan", "*", FLOATS, 0..=5),
    ("clamp elu gelu hardSigmoid hardSwish leakyRelu linear prelu relu", "*", FLOATS, 0..=5),
    ("sigmoid softplus softsign tanh isNaN isInfinite layerNormalization pad", "*", FLOATS, 0..=5),
    ("reduceL2 reduceLogSum reduceLogSumExp reduceMean reduceProduct", "*", FLOATS, 0..=5),
    ("add sub mul div max min pow abs neg sign identity expand reverse tile transpose where", "*", NUMBERS, 0..=5),
    ("reduceL1 reduceMax reduceMin reduceSum reduceSumSquare", "*", NUMBERS, 0..=5),
    ("equal notEqual greater greaterOrEqual lesser lesserOrEqual", "*", NUMBERS, 0..=5),
    ("equal notEqual greater greaterOrEqual lesser lesserOrEqual isNaN isInfinite", "output", &[U8], 0..=5),
    ("logicalNot logicalAnd logicalOr logicalXor", "*", &[U8], 0..=5),
    ("where", "condition", &[U8], 0..=5),
    ("argMin argMax concat cumulativeSum split gatherElements scatterElements scatterND", "*", NUMBERS, 1..=5),
    ("argMin argMax", "output", &[I32], 0..=5),
    // The specification lets `gatherND` give rank 0, but devices do not list it.
    ("gather gatherND", "*", STORED, 1..=5),
    ("gather", "indices", &[I32], 0..=5),
    ("gatherElements gatherND scatterElements scatterND", "indices", &[I32], 1..=5),
    ("softmax", "*", FLOATS, 1..=5),
    ("matmul triangular", "*", FLOATS, 2..=5),
    ("gemm gruCell lstmCell", "*", FLOATS, 2..=2),
    ("gemm", "c", FLOATS, 0..=2),
    ("conv2d convTranspose2d averagePool2d l2Pool2d maxPool2d resample2d instanceNormalization", "*", FLOATS, 4..=4),
    ("batchNormalization", "*", FLOATS, 3..=5),
    ("conv2d convTranspose2d batchNormalization instanceNormalization", "mean variance scale bias", FLOATS, 1..=1),
    ("gruCell lstmCell", "bias recurrentBias peepholeWeight", FLOATS, 1..=1),
    ("gru lstm", "*", FLOATS, 3..=3),
    ("gru lstm", "bias recurrentBias peepholeWeight", FLOATS, 2..=2),
    ("gru", "output1", FLOATS, 4..=4),
    ("lstm", "output2", FLOATS, 4..=4),
    ("quantizeLinear dequantizeLinear", "*", FLOATS, 0..=5),
    ("quantizeLinear", "zeroPoint output", &[I8, U8], 0..=5),
    ("dequantizeLinear", "input zeroPoint", &[I8, U8], 0..=5),
];

/// The operators of [`Quirk::RankFour`].
const RANK_FOUR: &str = "equal notEqual greater greaterOrEqual lesser lesserOrEqual isNaN isInfinite \
    logicalAnd logicalOr logicalXor pow prelu";

impl Target {
    /// What runs on any visitor's device.
    pub fn portable() -> Self {
        Self::portable_with(Quirks::ALL)
    }

    pub fn portable_with(quirks: Quirks) -> Self {
        let signatures = signatures();
        let mut operators: FxHashMap<_, FxHashMap<_, _>> = FxHashMap::default();
        for (names, operands, dtypes, ranks) in REQUIRED {
            for name in names.split(' ') {
                let parameters =
                    signatures.iter().filter(|signature| signature.name == name).flat_map(|s| s.parameters);
                let all = parameters.filter(|parameter| parameter.is_operand).map(|parameter| parameter.name);
                let all = all.chain(["output", "outputs", "output0", "output1", "output2"]);
                let chosen = all.filter(|operand| {
                    *operands == "*" || operands.split(' ').any(|listed| listed == *operand)
                });
                let is_capped =
                    quirks.has(Quirk::RankFour) && RANK_FOUR.split(' ').any(|capped| capped == name);
                let limits =
                    Limits { dtypes: dtypes.to_vec(), ranks: if is_capped { 0..=4 } else { ranks.clone() } };
                operators
                    .entry(name)
                    .or_default()
                    .extend(chosen.map(|operand| (operand.to_owned(), limits.clone())));
            }
        }
        Self { operators, preferred_layout: Layout::Nhwc, max_tensor_bytes: i32::MAX as usize, quirks }
    }
}
