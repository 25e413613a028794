//! What the folders of cases are excused from, and why.

use super::TOLERANCE;

struct Looser {
    /// The starts of the cases' names.
    cases: &'static [&'static str],
    tolerance: f64,
}

const LOOSER: &[Looser] = &[
    // ONNX's expected values are written out to four decimals.
    Looser {
        cases: &["averagepool_2d_ceil_last_window_starts_on_pad", "gridsample_bicubic", "roialign_aligned_"],
        tolerance: 2e-4,
    },
    // The signal is a ramp, so the small bins are what is left of terms hundreds of times their size.
    Looser { cases: &["dft_axis", "stft"], tolerance: 4e-5 },
    // The loss is the logarithm of a sum just above 1, and at older opsets onnxruntime's float32 is the reference.
    Looser { cases: &["sce_small_loss_float32"], tolerance: 4e-5 },
    // The inverse of `erf` is steep, and magnifies the rounding of the score.
    Looser { cases: &["linear_probit"], tolerance: 2e-5 },
    // Each sum has blocks of 4,096 terms whose errors are made not to cancel.
    Looser { cases: &["long_"], tolerance: 3e-5 },
];

/// The tolerance for the case of this name.
pub fn tolerance(case: &str) -> f64 {
    let looser = LOOSER.iter().find(|looser| looser.cases.iter().any(|start| case.starts_with(start)));
    looser.map_or(TOLERANCE, |looser| looser.tolerance)
}

/// What WebNN may refuse with open sizes, though it takes them pinned. A refusal has all the phrases of one row.
const REFUSED_WITH_OPEN_SIZES: &[&[&str]] = &[
    // A size would decide the nodes of a static graph.
    &["If node", "the condition must be known"],
    &["Scan node", "the scanned length must be known"],
    &["SplitToSequence node", "the number of parts must be known"],
    &["the number of steps of a network that WebNN lacks must be known"],
    &["RotaryEmbedding node", "the size of a head must be known"],
    // A size would decide a rank.
    &["ND node", "the last size of the indices must be known"],
    // WebNN has no empty tensors. The indices of a pool come from strided parts, of which one may be empty.
    &["RangeError", "must be an integer from 1", "not 0"],
    &["RangeError", " >= 1, of the MaxPool node"],
    &["Concat node", "has a lower rank than the other inputs, and is not empty"],
    // In a static graph an open size does not stretch, even if it is 1.
    &["RangeError", " = 1 breaks the rule", " == "],
    &["RangeError", " = 1, ", " breaks the rule", " == "],
    &["RangeError", " breaks the rule floor(", " == "],
    &["RangeError", " = 1 breaks the rule", " >= ", "of the Add node"],
    // The page would crash.
    &["RangeError", "steps <= 1200"],
];

pub fn is_expected_with_open_sizes(refusal: &str) -> bool {
    REFUSED_WITH_OPEN_SIZES.iter().any(|phrases| phrases.iter().all(|phrase| refusal.contains(phrase)))
}
