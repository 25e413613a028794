//! A small tensor as a user types it: `16000`, `true`, or `0.667,1,0.8`.

use itertools::Itertools;
use webnnc_ir::{DType, Number, Result, Tensor, Type, ensure, error};

const MAX_ELEMENTS: usize = 1 << 16;

/// One number fills the tensor. An open size is whatever the numbers need, and any before it is 1.
pub(crate) fn parse(text: &str, ty: &Type) -> Result<Tensor> {
    let words = text.split([',', '[', ']']).map(str::trim).filter(|word| !word.is_empty());
    let numbers: Vec<Number> = words.map(|word| number(word, ty.dtype)).try_collect()?;
    let mut shape = ty.shape.iter().map(|size| size.as_usize().unwrap_or(1)).collect_vec();
    let volume = |shape: &[usize]| shape.iter().fold(1_usize, |volume, &size| volume.saturating_mul(size));
    if let Some(open) = ty.shape.iter().rposition(|size| size.as_int().is_none()) {
        shape[open] = numbers.len().div_ceil(volume(&shape).max(1));
    }
    let count = volume(&shape);
    ensure!(
        count <= MAX_ELEMENTS,
        "it is {ty}, but only an input of up to {MAX_ELEMENTS} elements can be fixed"
    );
    ensure!(numbers.len() == 1 || numbers.len() == count, "it is {ty}, but has {} numbers", numbers.len());
    let wide = if ty.dtype.is_float() { DType::F64 } else { DType::I64 };
    let elements = numbers.into_iter().cycle().take(count).map(|number| Tensor::scalar(wide, number));
    let bytes = elements.flat_map(|element| element.bytes().to_vec()).collect_vec();
    Ok(Tensor::from_bytes(wide, shape, bytes)?.cast(ty.dtype))
}

fn number(word: &str, dtype: DType) -> Result<Number> {
    let (least, most) = if dtype == DType::Bool { (0, 1) } else { dtype.integer_range().unwrap_or_default() };
    let parsed = match word.to_ascii_lowercase().as_str() {
        _ if dtype.is_float() => word.parse().ok().map(Number::Float),
        truth @ ("true" | "false") => Some(Number::Int((truth == "true").into())),
        _ => word.parse().ok().filter(|whole| (least..=most).contains(whole)).map(Number::Int),
    };
    parsed.ok_or_else(|| {
        error!("{word:?} is no {dtype}")
            .with_help("write numbers, or true or false, with commas between them")
    })
}
