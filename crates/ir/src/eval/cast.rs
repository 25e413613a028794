//! Conversion between element types, a chunk at a time through `i64` or `f64`.

use bytemuck::{Pod, bytes_of, pod_read_unaligned};
use half::{bf16, f16};
use rayon::prelude::*;

use crate::{DType, Tensor};

/// Even, so that a chunk of four-bit elements starts on a byte.
const CHUNK: usize = 1 << 14;

pub(crate) fn convert(tensor: &Tensor, to: DType) -> Tensor {
    let (from, count) = (tensor.dtype(), tensor.len());
    let mut converted = vec![0; to.bytes_for(count)];
    let convert_chunk = |(source, target): (&[u8], &mut [u8])| {
        if from.is_float() || to.is_float() {
            store_floats(to, &load_floats(from, source), target);
        } else {
            store_integers(to, &load_integers(from, source), target);
        }
    };
    if count <= CHUNK {
        convert_chunk((tensor.bytes(), &mut converted));
    } else {
        let chunks = tensor.bytes().par_chunks(from.bytes_for(CHUNK));
        chunks.zip(converted.par_chunks_mut(to.bytes_for(CHUNK))).for_each(convert_chunk);
    }
    Tensor::from_parts(to, tensor.shape(), converted)
}

fn load<T: Pod, U>(bytes: &[u8], widen: impl Fn(T) -> U) -> Vec<U> {
    bytes.chunks_exact(size_of::<T>()).map(|element| widen(pod_read_unaligned(element))).collect()
}

fn store<T: Pod, U: Copy>(values: &[U], bytes: &mut [u8], narrow: impl Fn(U) -> T) {
    for (element, &value) in bytes.chunks_exact_mut(size_of::<T>()).zip(values) {
        element.copy_from_slice(bytes_of(&narrow(value)));
    }
}

fn load_integers(dtype: DType, bytes: &[u8]) -> Vec<i64> {
    match dtype {
        DType::I32 => load::<i32, _>(bytes, Into::into),
        DType::U32 => load::<u32, _>(bytes, Into::into),
        DType::I16 => load::<i16, _>(bytes, Into::into),
        DType::U16 => load::<u16, _>(bytes, Into::into),
        DType::I8 => load::<i8, _>(bytes, Into::into),
        DType::U8 => load::<u8, _>(bytes, Into::into),
        DType::Bool => load(bytes, |byte: u8| (byte != 0).into()),
        DType::I4 => load(bytes, |byte: i8| [byte << 4 >> 4, byte >> 4].map(i64::from)).into_flattened(),
        DType::U4 => load(bytes, |byte: u8| [byte & 15, byte >> 4].map(i64::from)).into_flattened(),
        _ => load(bytes, |value: i64| value),
    }
}

fn store_integers(dtype: DType, values: &[i64], bytes: &mut [u8]) {
    match dtype.bits() {
        _ if dtype == DType::Bool => store(values, bytes, |value| u8::from(value != 0)),
        4 => {
            for (byte, pair) in bytes.iter_mut().zip(values.chunks(2)) {
                *byte = (pair[0] as u8 & 15) | pair.get(1).map_or(0, |&high| (high as u8) << 4);
            }
        }
        8 => store(values, bytes, |value| value as u8),
        16 => store(values, bytes, |value| value as u16),
        32 => store(values, bytes, |value| value as u32),
        _ => store(values, bytes, |value| value),
    }
}

fn load_floats(dtype: DType, bytes: &[u8]) -> Vec<f64> {
    match dtype {
        DType::F64 => load(bytes, |value: f64| value),
        DType::F32 => load::<f32, _>(bytes, Into::into),
        DType::F16 => load(bytes, f16::to_f64),
        DType::BF16 => load(bytes, bf16::to_f64),
        DType::U64 => load(bytes, |value: u64| value as f64),
        _ => load_integers(dtype, bytes).into_iter().map(|value| value as f64).collect(),
    }
}

fn store_floats(dtype: DType, values: &[f64], bytes: &mut [u8]) {
    match dtype {
        DType::F64 => store(values, bytes, |value| value),
        DType::F32 => store(values, bytes, |value| value as f32),
        DType::F16 => store(values, bytes, |value| f16::from_f32(value as f32)),
        DType::BF16 => store(values, bytes, |value| bf16::from_f32(value as f32)),
        DType::Bool => store(values, bytes, |value| u8::from(value != 0.0)),
        _ => {
            let (low, high) = dtype.integer_range().unwrap_or_default();
            let truncate = |&value: &f64| match dtype {
                DType::U64 => value as u64 as i64,
                _ => (value as i64).clamp(low as i64, high as i64),
            };
            let truncated: Vec<i64> = values.iter().map(truncate).collect();
            store_integers(dtype, &truncated, bytes);
        }
    }
}
