//! safetensors: the length of a JSON index, the index, and the tensors. The index reads as a manifest.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::Write;
use std::path::Path;

use indexmap::IndexMap;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use webnnc_ir::{Context, DType, Result, ensure, error};

use super::{Entry, Manifest, Tensors, write_bytes, write_constants};

/// rustnn's mark on a file whose four-bit tensors are stored as flat `U8`.
const PACKED_4: &str = "rustnn.webnn.packed4";

#[derive(Default, Serialize, Deserialize)]
struct Index {
    #[serde(rename = "__metadata__", skip_serializing_if = "Option::is_none")]
    metadata: Option<BTreeMap<String, String>>,
    #[serde(flatten)]
    tensors: IndexMap<String, Stored>,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    dtype: String,
    shape: Vec<usize>,
    data_offsets: [usize; 2],
}

pub fn is_safetensors(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("safetensors"))
}

/// The format's name for a type is our variant's, in capitals.
fn stored_name(dtype: DType) -> String {
    format!("{dtype:?}").to_uppercase()
}

pub(super) fn index(data: &[u8]) -> Result<Manifest> {
    let json = data
        .split_first_chunk()
        .and_then(|(length, rest)| rest.get(..u64::from_le_bytes(*length).try_into().ok()?));
    let json = json.ok_or_else(|| error!("it is not a safetensors file, or is cut short"))?;
    let index: Index = serde_json::from_slice(json).context(|| "it is not a safetensors file")?;
    let mut manifest = Manifest::default();
    manifest.packs_nibbles =
        index.metadata.unwrap_or_default().get(PACKED_4).is_some_and(|version| version == "1");
    for (key, Stored { dtype, shape, data_offsets: [start, end] }) in index.tensors {
        ensure!(start <= end, "the tensor {key:?} ends before it starts");
        let known = DType::ALL.iter().find(|&&known| stored_name(known) == dtype);
        let entry = Entry {
            data_type: Some(known.map_or(dtype, DType::to_string)),
            shape: Some(shape),
            byte_offset: start.saturating_add(size_of::<u64>() + json.len()),
            byte_length: end - start,
            layout: None,
        };
        manifest.tensors.insert(key, entry);
    }
    manifest.check().map(|()| manifest)
}

pub fn write_safetensors(out: &mut dyn Write, tensors: &Tensors) -> Result<()> {
    // The format has no gaps, so the widest types go first to stay aligned.
    let ordered =
        tensors.iter().sorted_by_key(|(_, constant)| Reverse(constant.ty().dtype.bits())).collect_vec();
    let mut index = Index::default();
    let mut end = 0;
    for &(key, constant) in &ordered {
        ensure!(key != "__metadata__", "safetensors cannot hold a tensor named {key:?}");
        let (ty, length) = (constant.ty(), constant.byte_len());
        let (dtype, shape) = if ty.dtype.bits() == 4 {
            index.metadata = Some([(PACKED_4.into(), "1".into())].into());
            (DType::U8, vec![length])
        } else {
            (ty.dtype, ty.sizes().unwrap_or_default())
        };
        index.tensors.insert(
            key.clone(),
            Stored { dtype: stored_name(dtype), shape, data_offsets: [end, end + length] },
        );
        end += length;
    }
    let mut json = serde_json::to_vec(&index).context(|| "cannot list the tensors")?;
    json.resize(json.len().next_multiple_of(8), b' ');
    write_bytes(out, &[&(json.len() as u64).to_le_bytes()[..], &json].concat().into())?;
    write_constants(out, ordered.into_iter().map(|(_, constant)| constant))
}
