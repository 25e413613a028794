//! Whether results agree with their references.

use webnnc_ir::{NamedTensors, Tensor};

/// The error allowed in a float32 or a float64, as a share of its size plus the tensor's typical size.
pub const TOLERANCE: f64 = 1e-5;

/// The same for floats of 16 bits.
const HALF_TOLERANCE: f64 = 1e-2;

/// Results that are smaller are mostly what is left of numbers near 1, and have those numbers' errors.
const LEAST_TYPICAL_SIZE: f64 = 0.01;

/// The first difference: any in a type or an integer, and in a float, one past [`TOLERANCE`].
pub fn difference(actual: &NamedTensors, expected: &NamedTensors) -> Option<String> {
    difference_past(TOLERANCE, actual, expected)
}

/// Like [`difference`], for a test that has a reason to allow more.
pub fn difference_past(tolerance: f64, actual: &NamedTensors, expected: &NamedTensors) -> Option<String> {
    expected.iter().find_map(|(name, expected)| {
        let Some(actual) = actual.get(name).filter(|actual| actual.ty() == expected.ty()) else {
            return Some(format!("{name} is {:?}, not {}", actual.get(name).map(Tensor::ty), expected.ty()));
        };
        let got = actual.numbers();
        let wanted = expected.numbers();
        let tolerance = if expected.dtype().bits() == 16 { HALF_TOLERANCE } else { tolerance };
        let typical = typical_size(expected);
        let agrees = |&index: &usize| {
            let [a, b] = [got[index], wanted[index]].map(|number| number.as_f64());
            let is_close = (a.is_nan() && b.is_nan())
                || (b.is_finite() && (a - b).abs() <= tolerance * (typical + b.abs()));
            got[index] == wanted[index] || (expected.dtype().is_float() && is_close)
        };
        (0..wanted.len())
            .find(|index| !agrees(index))
            .map(|index| format!("{name}[{index}] is {:?}, not {:?}", got[index], wanted[index]))
    })
}

/// The median of the magnitudes. Zeros are left out, since a mask or a ReLU may make most elements 0.
fn typical_size(tensor: &Tensor) -> f64 {
    let mut sizes: Vec<f64> =
        tensor.elements::<f64>().iter().map(|x| x.abs()).filter(|x| x.is_normal()).collect();
    sizes.sort_by(f64::total_cmp);
    sizes.get(sizes.len() / 2).unwrap_or(&0.0).max(LEAST_TYPICAL_SIZE)
}

#[track_caller]
pub fn assert_close(actual: &NamedTensors, expected: &NamedTensors) {
    assert_eq!(difference(actual, expected), None);
}
