//! The list of what a weights file holds, and where.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use webnnc_ir::{DType, Result, bail, ensure, error};

use super::packed::HEADER;
use super::{Tensors, element_count, is_unpacked};
use crate::source::Source;

const FORMAT: &str = "wg-weights-manifest";
pub(super) const ROW_MAJOR: &str = "row-major";

/// Other producers write only `tensors`, with only each tensor's range.
#[derive(Debug, Serialize, Deserialize)]
#[serde(default)]
pub struct Manifest {
    format: String,
    version: u32,
    pub endianness: String,
    pub tensors: BTreeMap<String, Entry>,
    /// Whether a flat uint8 tensor may stand for a four-bit one, which a safetensors file can declare.
    #[serde(skip)]
    pub(super) packs_nibbles: bool,
}

impl Default for Manifest {
    fn default() -> Self {
        let (format, endianness) = (FORMAT.into(), "little".into());
        Self { format, version: 1, endianness, tensors: BTreeMap::new(), packs_nibbles: false }
    }
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    pub data_type: Option<String>,
    pub shape: Option<Vec<usize>>,
    pub byte_offset: usize,
    pub byte_length: usize,
    pub layout: Option<String>,
}

impl Manifest {
    pub fn read(path: &Path) -> Result<Self> {
        let manifest: Self = Source::read(path)?.json("a weights manifest")?;
        manifest.check().map_err(|error| error.about(path.display()))?;
        Ok(manifest)
    }

    /// Lists the tensors one after another, as [`super::write_packed`] writes them.
    pub fn of(tensors: &Tensors) -> Self {
        let mut manifest = Self::default();
        let mut end = HEADER.len();
        for (key, constant) in tensors {
            let (ty, byte_length) = (constant.ty(), constant.byte_len());
            let (data_type, layout) = (Some(ty.dtype.to_string()), Some(ROW_MAJOR.into()));
            manifest.tensors.insert(
                key.clone(),
                Entry { data_type, shape: ty.sizes(), byte_offset: end, byte_length, layout },
            );
            end += byte_length;
        }
        manifest
    }

    pub fn write(&self, out: &mut dyn std::io::Write) -> std::io::Result<()> {
        Ok(serde_json::to_writer_pretty(out, self)?)
    }

    /// The tensors in the order of their bytes.
    pub(super) fn in_order(&self) -> impl Iterator<Item = (&String, &Entry)> {
        self.tensors.iter().sorted_by_key(|(_, entry)| (entry.byte_offset, entry.byte_length))
    }

    pub(super) fn check(&self) -> Result<()> {
        ensure!(self.format == FORMAT, "its format is {:?}, but a manifest's is {FORMAT:?}", self.format);
        ensure!(self.version == 1, "it is version {}, but this webnnc reads version 1", self.version);
        for (key, entry) in &self.tensors {
            entry.check().map_err(|error| error.about(format_args!("the tensor {key:?}")))?;
        }
        // Tied weights may share all their bytes.
        for ((first, a), (second, b)) in
            self.in_order().filter(|(_, entry)| entry.byte_length > 0).tuple_windows()
        {
            let (a, b) = (a.range(), b.range());
            ensure!(
                a.end <= b.start || a == b,
                "the tensors {first:?} (bytes {a:?}) and {second:?} (bytes {b:?}) overlap"
            );
        }
        Ok(())
    }

    pub(super) fn check_length(&self, length: usize) -> Result<()> {
        match self.in_order().find(|(_, entry)| entry.range().end > length) {
            Some((key, entry)) => {
                Err(error!("it has {length} bytes, but the tensor {key:?} is at {:?}", entry.range())
                    .with_help("the file is cut short, or belongs to another manifest"))
            }
            None => Ok(()),
        }
    }
}

impl Entry {
    pub(super) fn range(&self) -> Range<usize> {
        self.byte_offset..self.byte_offset.saturating_add(self.byte_length)
    }

    /// A type that we don't know is an error only for a graph that reads the tensor.
    pub(super) fn check(&self) -> Result<()> {
        match (self.data_type.as_ref().and_then(|name| name.parse().ok()), &self.shape) {
            (Some(dtype), Some(shape)) => self.check_holds(dtype, shape),
            _ => Ok(()),
        }
    }

    fn check_holds(&self, dtype: DType, shape: &[usize]) -> Result<()> {
        let (needed, length) = (dtype.bytes_for(element_count(shape)), self.byte_length);
        let fits = length == needed || is_unpacked(dtype, shape, length);
        ensure!(fits, "{dtype}{shape:?} takes {needed} bytes, but has {length}");
        Ok(())
    }

    /// The type in which to read the bytes, for a graph that declares them as `dtype` and `shape`.
    pub(super) fn stored_type(&self, dtype: DType, shape: &[usize], packs_nibbles: bool) -> Result<DType> {
        if let Some(layout) = self.layout.as_ref().filter(|layout| *layout != ROW_MAJOR) {
            bail!("its layout is {layout:?}, but must be {ROW_MAJOR:?}");
        }
        let listed = self.data_type.as_ref().map_or(Ok(dtype), |name| name.parse())?;
        let listed_shape = self.shape.as_deref().unwrap_or(shape);
        let stored = match (listed, dtype) {
            (DType::U8, DType::I4 | DType::U4)
                if packs_nibbles && listed_shape == [element_count(shape).div_ceil(2)] =>
            {
                dtype
            }
            (DType::BF16, DType::F32) if listed_shape == shape => listed,
            _ if listed == dtype && listed_shape == shape => dtype,
            _ => bail!("it is {listed}{listed_shape:?}, but the graph declares {dtype}{shape:?}"),
        };
        self.check_holds(stored, shape).map(|()| stored)
    }
}
