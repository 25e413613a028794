//! The files that hold a graph's tensors: `.weights` with a manifest, or safetensors. Both are mapped.

mod folder;
mod manifest;
mod packed;
mod safetensors;

use std::io::Write;
use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use itertools::Itertools;
use webnnc_ir::{Buffer, Constant, DType, Result, Tensor, ensure, error};

pub use self::safetensors::{is_safetensors, write_safetensors};
pub use folder::{Folder, tensor_file};
pub use manifest::{Entry, Manifest};
pub use packed::write_packed;

use crate::source::suggest;

/// Tensors to write, by key. Each is computed when its turn comes.
pub type Tensors = IndexMap<String, Constant>;

pub struct Weights {
    /// The file that lists the tensors.
    index: PathBuf,
    manifest: Manifest,
    /// Absent if we were given only a manifest.
    data: Option<Buffer>,
}

impl Weights {
    /// Opens a weights file. Unless a manifest is given, a `.weights` file's is looked for beside it.
    pub fn open(path: &Path, manifest: Option<&Path>) -> Result<Self> {
        let data = Buffer::map(path)?;
        let in_file = |error: webnnc_ir::Error| error.about(path.display());
        let (index, manifest) = if is_safetensors(path) {
            (path.to_owned(), safetensors::index(&data).map_err(in_file)?)
        } else {
            let index = manifest.map_or_else(|| manifest_beside(path, path), |given| Ok(given.to_owned()))?;
            let manifest = Manifest::read(&index)?;
            packed::check_header(&data, &manifest).map_err(in_file)?;
            (index, manifest)
        };
        manifest.check_length(data.len()).map_err(in_file)?;
        Ok(Self { index, manifest, data: Some(data) })
    }

    /// Only the list of tensors, which is enough to check a graph against.
    pub fn listed_in(manifest: &Path) -> Result<Self> {
        if is_safetensors(manifest) {
            return Self::open(manifest, None);
        }
        Ok(Self { index: manifest.into(), manifest: Manifest::read(manifest)?, data: None })
    }

    /// Opens the weights beside a graph file, where rustnn would look.
    pub fn beside(graph: &Path) -> Result<Self> {
        let candidates =
            [Self::named_after(graph), Self::named_after(&graph.with_file_name("model"))].concat();
        let path = first_existing("weights", graph, &candidates)?;
        let manifest = (!is_safetensors(&path)).then(|| manifest_beside(graph, &path)).transpose()?;
        Self::open(&path, manifest.as_deref())
    }

    /// The weights files that would belong to this graph alone.
    pub fn named_after(graph: &Path) -> [PathBuf; 2] {
        ["safetensors", "weights"].map(|extension| graph.with_extension(extension))
    }

    /// Each tensor's key and bytes, as they are stored.
    pub fn contents(&self) -> impl Iterator<Item = (&str, Buffer)> {
        self.manifest.tensors.iter().filter_map(|(key, entry)| Some((key.as_str(), self.bytes(entry)?)))
    }

    fn bytes(&self, entry: &Entry) -> Option<Buffer> {
        self.data.as_ref()?.slice(entry.range())
    }

    /// Checks a graph's declaration of a tensor, and returns the tensor unless there is only a manifest.
    pub(crate) fn tensor(&self, key: &str, dtype: DType, shape: &[usize]) -> Result<Option<Tensor>> {
        let (index, entry) = (self.index.display(), self.entry(key)?);
        ensure!(
            self.manifest.endianness == "little",
            "{index} is {}-endian, but WebNN is little-endian",
            self.manifest.endianness
        );
        let stored = entry.stored_type(dtype, shape, self.manifest.packs_nibbles);
        let stored = stored.map_err(|error| error.about(format_args!("{key:?} in {index}")))?;
        self.bytes(entry).map(|bytes| Ok(decode(stored, shape, bytes)?.cast(dtype))).transpose()
    }

    /// Exporters rename `a.b` to `a_b` and `a::b` to `a__b` in the graph, but not always in the weights.
    fn entry(&self, key: &str) -> Result<&Entry> {
        let (tensors, index) = (&self.manifest.tensors, self.index.display());
        let renamed = || tensors.iter().filter(|(name, _)| name.replace("::", "__").replace('.', "_") == key);
        if let Some(entry) = tensors.get(key).or_else(|| Some(renamed().exactly_one().ok()?.1)) {
            return Ok(entry);
        }
        let names = renamed().map(|(name, _)| format!("{name:?}")).join(" or ");
        ensure!(names.is_empty(), "{key:?} could mean {names} in {index}");
        Err(suggest(error!("{index} has no tensor {key:?}"), key, tensors.keys().map(String::as_str)))
    }
}

fn manifest_beside(graph: &Path, weights: &Path) -> Result<PathBuf> {
    let [own, shared] = [graph, weights].map(|path| path.with_extension("manifest.json"));
    first_existing("manifest", weights, &[own, graph.with_file_name("manifest.json"), shared])
}

fn first_existing(what: &str, owner: &Path, candidates: &[PathBuf]) -> Result<PathBuf> {
    candidates.iter().find(|path| path.exists()).cloned().ok_or_else(|| {
        let names = candidates.iter().filter_map(|path| path.file_name()?.to_str()).unique().join(", ");
        error!("cannot find the {what} of {}", owner.display())
            .with_help(format!("put one of these beside it: {names}"))
    })
}

fn element_count(shape: &[usize]) -> usize {
    shape.iter().fold(1, |count, &size| count.saturating_mul(size))
}

/// webnn-graph's tools count a byte for each four-bit value, where WebNN and rustnn pack two.
fn is_unpacked(dtype: DType, shape: &[usize], length: usize) -> bool {
    dtype.bits() == 4 && length > 1 && length == element_count(shape)
}

pub(crate) fn decode(dtype: DType, shape: &[usize], bytes: Buffer) -> Result<Tensor> {
    if is_unpacked(dtype, shape, bytes.len()) {
        return Ok(Tensor::from_bytes(DType::U8, shape, bytes)?.cast(dtype));
    }
    Tensor::from_bytes(dtype, shape, bytes)
}

/// Memory holds one tensor at a time.
fn write_constants<'a>(out: &mut dyn Write, constants: impl IntoIterator<Item = &'a Constant>) -> Result<()> {
    constants.into_iter().try_for_each(|constant| write_bytes(out, constant.tensor()?.bytes()))
}

fn write_bytes(out: &mut dyn Write, bytes: &Buffer) -> Result<()> {
    out.write_all(bytes).map_err(|cause| error!("{cause}"))?;
    bytes.release();
    Ok(())
}
