//! safetensors files, whose index reads as a manifest.

use std::cmp::Reverse;
use std::io::Write;
use std::path::Path;

use itertools::Itertools;
use safetensors::tensor::{Metadata, TensorInfo};
use safetensors::{Dtype, SafeTensors};
use webnnc_ir::{Context, DType, Result, ensure};

use super::{Entry, Manifest, Tensors, write_bytes, write_constants};

/// rustnn's mark on a file whose four-bit tensors are stored as flat `U8`.
const PACKED_4: &str = "rustnn.webnn.packed4";

pub fn is_safetensors(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("safetensors"))
}

/// The format has no four-bit integers.
fn stored_type(dtype: DType) -> Option<Dtype> {
    Some(match dtype {
        DType::F16 => Dtype::F16,
        DType::BF16 => Dtype::BF16,
        DType::F32 => Dtype::F32,
        DType::F64 => Dtype::F64,
        DType::I8 => Dtype::I8,
        DType::I16 => Dtype::I16,
        DType::I32 => Dtype::I32,
        DType::I64 => Dtype::I64,
        DType::U8 => Dtype::U8,
        DType::U16 => Dtype::U16,
        DType::U32 => Dtype::U32,
        DType::U64 => Dtype::U64,
        DType::Bool => Dtype::BOOL,
        DType::I4 | DType::U4 => return None,
    })
}

pub(super) fn index(data: &[u8]) -> Result<Manifest> {
    let (index_length, index) =
        SafeTensors::read_metadata(data).context(|| "it is not a safetensors file, or is cut short")?;
    let entry = |&TensorInfo { dtype, ref shape, data_offsets: (start, end) }: &TensorInfo| {
        let known = DType::ALL.iter().find(|&&known| stored_type(known) == Some(dtype));
        Entry {
            data_type: Some(known.map_or_else(|| dtype.to_string(), DType::to_string)),
            shape: Some(shape.clone()),
            byte_offset: size_of::<u64>() + index_length + start,
            byte_length: end - start,
            layout: None,
        }
    };
    let mut manifest = Manifest::default();
    manifest.tensors = index.tensors().into_iter().map(|(key, info)| (key, entry(info))).collect();
    manifest.packs_nibbles =
        index.metadata().iter().any(|marks| marks.get(PACKED_4).is_some_and(|version| version == "1"));
    Ok(manifest)
}

/// The crate's own writers need a path, or the whole file in memory.
pub fn write_safetensors(out: &mut dyn Write, tensors: &Tensors) -> Result<()> {
    // The format has no gaps, so the widest types go first to stay aligned.
    let ordered =
        tensors.iter().sorted_by_key(|(_, constant)| Reverse(constant.ty().dtype.bits())).collect_vec();
    let (mut marks, mut entries, mut end) = (None, Vec::new(), 0);
    for &(key, constant) in &ordered {
        ensure!(key != "__metadata__", "safetensors cannot hold a tensor named {key:?}");
        let (ty, length) = (constant.ty(), constant.byte_len());
        let (dtype, shape) = match stored_type(ty.dtype) {
            Some(dtype) => (dtype, ty.sizes().unwrap_or_default()),
            None => {
                marks = Some([(PACKED_4.into(), "1".into())].into());
                (Dtype::U8, vec![length])
            }
        };
        entries.push((key.clone(), TensorInfo { dtype, shape, data_offsets: (end, end + length) }));
        end += length;
    }
    let subject = || "cannot list the tensors";
    let mut json = serde_json::to_vec(&Metadata::new(marks, entries).context(subject)?).context(subject)?;
    json.resize(json.len().next_multiple_of(8), b' ');
    write_bytes(out, &[&(json.len() as u64).to_le_bytes()[..], &json].concat().into())?;
    write_constants(out, ordered.into_iter().map(|(_, constant)| constant))
}
