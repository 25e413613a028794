//! The files here were written by NumPy, from `arange(6).reshape(2, 3)`.

use webnnc_format::npy;
use webnnc_ir::{DType, NamedTensors, Tensor};

use crate::assert_fails;

const MATRIX: &[u8] = include_bytes!("matrix.npy");

fn matrix(dtype: DType) -> Tensor {
    Tensor::new([2, 3], (0..6).collect::<Vec<i32>>()).cast(dtype)
}

fn written(tensor: &Tensor) -> Vec<u8> {
    let mut bytes = Vec::new();
    npy::write(&mut bytes, tensor).unwrap();
    bytes
}

#[test]
fn a_tensor_has_the_bytes_that_numpy_gives_it() {
    assert_eq!(npy::read(&MATRIX.to_vec().into()).unwrap(), matrix(DType::F32));
    assert_eq!(written(&matrix(DType::F32)), MATRIX);
}

#[test]
fn every_type_and_rank_comes_back() {
    for &dtype in DType::ALL {
        for tensor in [matrix(dtype), matrix(dtype).reshaped([6]), Tensor::scalar(dtype, 1)] {
            assert_eq!(npy::read(&written(&tensor).into()).unwrap(), tensor.cast(npy::carrier(dtype)));
        }
    }
}

#[test]
fn an_archive_may_be_compressed_column_major_and_big_endian() {
    let arrays = npy::read_archive(&include_bytes!("arrays.npz").to_vec().into()).unwrap();
    assert_eq!(arrays["columns"], matrix(DType::I16));
    assert_eq!(arrays["big"], matrix(DType::I32));
    assert_eq!(arrays["scalar"], Tensor::scalar(DType::Bool, 1));
    assert_eq!(arrays["empty"], Tensor::new::<f64>([0, 2], Vec::new()));
}

#[test]
fn an_archive_keeps_any_name() {
    let (tensors, mut bytes) = (NamedTensors::from([("../a b.é".into(), matrix(DType::F16))]), Vec::new());
    npy::write_archive(&mut bytes, &tensors).unwrap();
    assert_eq!(npy::read_archive(&bytes.into()).unwrap(), tensors);
}

#[test]
fn a_short_file_is_refused() {
    assert!((0..MATRIX.len()).all(|length| npy::read(&MATRIX[..length].to_vec().into()).is_err()));
    assert_fails(npy::read(&MATRIX[..140].to_vec().into()), "takes 24 bytes, but has 12");
}
