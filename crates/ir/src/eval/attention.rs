//! Attention, with each key and value head repeated for the query heads that share it.

use super::elementwise::{binary, map};
use super::indexing::gather;
use super::matmul::matmul;
use super::movement::transpose;
use super::reduce::softmax;
use crate::Tensor;
use crate::op::BinaryKind;

pub(super) fn attention(
    query: &Tensor,
    key: &Tensor,
    value: &Tensor,
    mask: Option<Tensor>,
    zeroes_nan: bool,
) -> Tensor {
    let (heads, key_heads, keys) = (query.shape()[1], key.shape()[1], key.shape()[2]);
    let with_columns = |columns| [&query.shape()[..3], &[columns]].concat();
    let zeros = |shape: Vec<usize>| Tensor::new(&*shape, vec![0_f32; shape.iter().product()]);
    if keys == 0 {
        return zeros(with_columns(value.shape()[3]));
    }
    let sources = Tensor::vector((0..heads).map(|head| (head / (heads / key_heads)) as i64).collect());
    let repeated = |x| gather(x, &sources, 1);

    let scores = if key.is_empty() {
        zeros(with_columns(keys))
    } else {
        matmul(query, &transpose(&repeated(key), &[0, 1, 3, 2]), &with_columns(keys))
    };
    let masked = match mask {
        Some(mask) => binary(BinaryKind::Add, &scores, &mask),
        None => scores,
    };
    let weights =
        map(&softmax(&masked, 3), |weight| if zeroes_nan && weight.is_nan() { 0.0 } else { weight });
    matmul(&weights, &repeated(value), &with_columns(value.shape()[3]))
}
