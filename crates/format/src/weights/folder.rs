//! A folder with a file for each tensor, `NAME.bin`, and perhaps its description, `NAME.meta.json`.

use std::io::Write;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use serde::Deserialize;
use webnnc_ir::{Buffer, Context, DType, Result, bail, ensure, error};

use super::manifest::ROW_MAJOR;
use super::packed::HEADER;
use super::{Entry, Manifest, Tensors, decode, write_bytes};
use crate::source::Source;

pub struct Folder<'a>(pub &'a Path);

/// The name of a tensor's file, which must not lead out of its folder on any system.
pub fn tensor_file(key: &str) -> Result<PathBuf> {
    let file = PathBuf::from(format!("{key}.bin"));
    let is_plain =
        !key.contains(|c: char| c.is_control() || "/\\".contains(c)) && file.components().count() == 1;
    if !is_plain {
        let help = "rename it in the manifest and in the graph, without `/` and `\\`";
        return Err(error!("the tensor {key:?} cannot have a file of that name").with_help(help));
    }
    Ok(file)
}

impl Folder<'_> {
    /// Lists the tensors in the order of their files' names, one after another.
    pub fn manifest(&self) -> Result<Manifest> {
        let subject = || format!("cannot list {}", self.0.display());
        let paths: Vec<PathBuf> = self
            .0
            .read_dir()
            .context(subject)?
            .map_ok(|entry| entry.path())
            .try_collect()
            .context(subject)?;
        let mut manifest = Manifest::default();
        let mut end = HEADER.len();
        for path in
            paths.iter().filter(|path| path.extension().is_some_and(|extension| extension == "bin")).sorted()
        {
            let key = path.file_stem().and_then(|stem| stem.to_str());
            let key = key.ok_or_else(|| error!("the name of {} is not Unicode", path.display()))?;
            let entry = describe(path, end)?;
            end += entry.byte_length;
            manifest.tensors.insert(key.into(), entry);
        }
        Ok(manifest)
    }

    fn bytes(&self, key: &str, entry: &Entry) -> Result<Buffer> {
        let path = self.0.join(tensor_file(key)?);
        let (bytes, listed) = (Buffer::map(&path)?, entry.byte_length);
        ensure!(
            bytes.len() == listed,
            "{} has {} bytes, but the manifest says {listed}",
            path.display(),
            bytes.len()
        );
        Ok(bytes)
    }

    /// Writes the `.weights` file that a manifest describes. One that starts at 0 describes no header.
    pub fn pack(&self, manifest: &Manifest, out: &mut dyn Write) -> Result<()> {
        let has_header = manifest.in_order().next().is_none_or(|(_, first)| first.byte_offset > 0);
        let header = if has_header { &HEADER[..] } else { &[] };
        write_bytes(out, &header.to_vec().into())?;
        let mut end = header.len();
        for (key, entry) in manifest.in_order() {
            if entry.byte_offset != end {
                let error = error!(
                    "the manifest puts {key:?} at byte {}, but the next byte is {end}",
                    entry.byte_offset
                );
                return Err(error.with_help("tensors lie end to end; `webnnc create-manifest` lists them so"));
            }
            write_bytes(out, &self.bytes(key, entry)?)?;
            end += entry.byte_length;
        }
        Ok(())
    }

    /// The tensors that a manifest lists.
    pub fn tensors(&self, manifest: &Manifest) -> Result<Tensors> {
        ensure!(
            manifest.endianness == "little",
            "the tensors are {}-endian, not little-endian",
            manifest.endianness
        );
        let read = |(key, entry): (&String, &Entry)| {
            let (Some(dtype), Some(shape)) = (&entry.data_type, &entry.shape) else {
                bail!("the manifest gives no `dataType` or no `shape` for {key:?}");
            };
            Ok((key.clone(), decode(dtype.parse()?, shape, self.bytes(key, entry)?)?.into()))
        };
        manifest.in_order().map(read).collect()
    }
}

fn describe(path: &Path, byte_offset: usize) -> Result<Entry> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Meta {
        data_type: String,
        shape: Vec<usize>,
        layout: Option<String>,
    }

    let source = Source::read(&path.with_extension("meta.json"))?;
    let Meta { data_type, shape, layout } = source.json("a tensor's description")?;
    data_type.parse::<DType>().map_err(|error| source.explain(error))?;
    let (byte_length, layout) = (Buffer::map(path)?.len(), layout.or(Some(ROW_MAJOR.into())));
    let entry = Entry { data_type: Some(data_type), shape: Some(shape), byte_offset, byte_length, layout };
    entry.check().map_err(|error| error.about(path.display()))?;
    Ok(entry)
}
