//! How each constant reaches a back end: written in the script, stored as it is, or stored quantized.

use itertools::Itertools;
use webnnc_ir::op::run_length;
use webnnc_ir::{Buffer, Constant, DType, Op, Result, Tensor};

/// Constants of up to this many elements are written in the script.
const INLINE_ELEMENTS: usize = 8;

/// With more weights than this to each, scales are too small a part of the download to narrow.
const LONGEST_BLOCK: usize = 128;

pub enum Storage<'a> {
    Inline,
    Plain,
    /// For `dequantizing` in the runtime.
    Quantized {
        integers: &'a Constant,
        scale: &'a Constant,
        zero_point: &'a Constant,
        run: usize,
    },
    /// For `dequantizeBias` in the runtime. Its two parts have storage of their own.
    Bias {
        integers: &'a Constant,
        scale: &'a Constant,
    },
}

/// What a weight file holds for a constant.
pub(super) struct Stored {
    pub parts: Vec<Buffer>,
    pub encoding: Encoding,
}

/// How a weight's bytes stand for its elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Encoding {
    /// They are elements of this type, which a cast turns into the constant's own.
    Elements(DType),
    Quantized(Quantization),
}

/// A weight that is stored as scales, their zero points as bytes unless they share one, and unsigned
/// integers. Four-bit ones go in pairs, the low half first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Quantization {
    pub bits: usize,
    /// How many consecutive elements share a scale. The runs take the scales in turn.
    pub run: usize,
    pub scales: usize,
    /// Float32, or float16 where that holds many scales exactly.
    pub scale_type: DType,
    pub shared_zero: Option<u8>,
}

impl Quantization {
    pub fn scale_bytes(self) -> usize {
        self.scale_type.bytes_for(self.scales)
    }

    /// What comes before the integers.
    pub fn header_bytes(self) -> usize {
        self.scale_bytes() + if self.shared_zero.is_some() { 0 } else { self.scales }
    }
}

impl<'a> Storage<'a> {
    pub fn of(constant: &'a Constant) -> Self {
        let mut source = constant;
        while let Some((Op::Reshape(_), [inner])) = source.recipe() {
            source = inner;
        }
        if let Some((Op::DequantizeLinear(_), [integers, scale, zero_point])) = source.recipe() {
            let run = integers
                .ty()
                .sizes()
                .zip(scale.ty().sizes())
                .and_then(|(shape, scales)| run_length(&shape, &scales));
            match (integers.ty().dtype, run) {
                (DType::I32, Some(run))
                    if source == constant
                        && integers.ty().rank() == 1
                        && zero_point.is_zero()
                        && (run == 1 || scale.len() == 1) =>
                {
                    return Self::Bias { integers, scale };
                }
                (dtype, Some(run)) if dtype.bits() <= 8 && constant.len() > INLINE_ELEMENTS => {
                    return Self::Quantized { integers, scale, zero_point, run };
                }
                _ => {}
            }
        }
        if constant.len() > INLINE_ELEMENTS { Self::Plain } else { Self::Inline }
    }

    pub(super) fn store(constant: &Constant) -> Result<Stored> {
        let Storage::Quantized { integers, scale, zero_point, run } = Storage::of(constant) else {
            let tensor = narrowed(constant.tensor()?);
            return Ok(Stored {
                parts: vec![tensor.bytes().clone()],
                encoding: Encoding::Elements(tensor.dtype()),
            });
        };
        // The decoder takes four-bit integers two at a time.
        let unpacked = if integers.ty().dtype.is_unsigned() { DType::U8 } else { DType::I8 };
        let dtype = if run % 2 == 0 { integers.ty().dtype } else { unpacked };
        let zeros = without_sign(&zero_point.tensor()?.cast(dtype)).cast(DType::U8);
        let shared_zero = zeros.bytes().iter().all_equal_value().ok().copied();

        let mut scales = scale.tensor()?.cast(DType::F32);
        if scales.len() * LONGEST_BLOCK >= constant.len()
            && scales.cast(DType::F16).cast(DType::F32) == scales
        {
            scales = scales.cast(DType::F16);
        }
        let mut parts = vec![scales.bytes().clone()];
        parts.extend(shared_zero.is_none().then(|| zeros.bytes().clone()));
        parts.push(without_sign(&integers.tensor()?.cast(dtype)).bytes().clone());
        let quantization = Quantization {
            bits: dtype.bits(),
            run,
            scales: scales.len(),
            scale_type: scales.dtype(),
            shared_zero,
        };
        Ok(Stored { parts, encoding: Encoding::Quantized(quantization) })
    }
}

/// 64-bit integers are nearly always indices and sizes, which take half the download as int32.
fn narrowed(tensor: Tensor) -> Tensor {
    let least = match tensor.dtype() {
        DType::I64 => i32::MIN.into(),
        DType::U64 => 0,
        _ => return tensor,
    };
    let fits = tensor.elements::<i64>().iter().all(|value| (least..=i32::MAX.into()).contains(value));
    if fits { tensor.cast(DType::I32) } else { tensor }
}

/// Adds half the range to signed integers, by flipping their top bit.
fn without_sign(integers: &Tensor) -> Tensor {
    let (dtype, top_bits) = match integers.dtype() {
        DType::I8 => (DType::U8, 0x80),
        DType::I4 => (DType::U4, 0x88),
        _ => return integers.clone(),
    };
    let flipped: Vec<u8> = integers.bytes().iter().map(|byte| byte ^ top_bits).collect();
    integers.bytes().release();
    Tensor::from_bytes(dtype, integers.shape(), flipped).expect("the size is unchanged")
}
