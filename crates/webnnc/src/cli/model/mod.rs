//! The model that a command names: a file, or `hf:OWNER/REPO[/FILE][@REVISION]` on the Hugging Face Hub.

#[cfg(feature = "hub")]
mod hub;

#[cfg(not(feature = "hub"))]
mod hub {
    pub(crate) use self::download as list;

    pub(crate) fn download<T>(_: &impl Sized) -> webnnc_ir::Result<T> {
        Err(webnnc_ir::error!("this webnnc was built without the feature `hub`")
            .with_help("download the model yourself, or install webnnc with its default features"))
    }
}

use std::path::{Path, PathBuf};

use webnnc_ir::error;

use crate::error::{InFile, Result};

/// The model's file on this machine, after any download.
pub(super) fn fetch(model: &Path) -> Result<PathBuf> {
    match Reference::parse(model)? {
        None => Ok(model.into()),
        Some(reference) => hub::download(&reference).in_file(model),
    }
}

/// The names of the files in a repository on the hub.
pub(super) fn list(repository: &Path) -> Result<Vec<String>> {
    let reference = Reference::parse(repository)?.ok_or_else(|| error!("expected hf:OWNER/REPO[@REVISION]"));
    reference.and_then(|reference| hub::list(&reference)).in_file(repository)
}

/// What to call the things that are made from the model.
pub(super) fn name(model: &Path) -> Result<PathBuf> {
    let Some(Reference { repository, file, .. }) = Reference::parse(model)? else {
        return Ok(model.file_stem().unwrap_or_default().into());
    };
    let name = repository.rsplit('/').next().unwrap_or_default();
    // One repository may hold several models, such as an encoder and a decoder.
    Ok(match file.and_then(|file| Path::new(file).file_stem()).filter(|&stem| stem != "model") {
        Some(stem) => format!("{name}-{}", stem.display()).into(),
        None => name.into(),
    })
}

/// For a page that may be passed on, so without folders. A model on the hub goes by its reference, since most files
/// there are called `model.onnx`.
pub(super) fn title(model: &Path) -> String {
    let reference = model.to_str().and_then(|text| text.strip_prefix("hf:"));
    reference.map_or_else(|| model.file_name().unwrap_or_default().display().to_string(), Into::into)
}

struct Reference<'a> {
    /// `OWNER/REPO`.
    repository: &'a str,
    file: Option<&'a str>,
    #[cfg_attr(not(feature = "hub"), expect(dead_code))]
    revision: &'a str,
}

impl<'a> Reference<'a> {
    fn parse(model: &'a Path) -> Result<Option<Self>> {
        let Some(text) = model.to_str().and_then(|text| text.strip_prefix("hf:")) else { return Ok(None) };
        let (path, revision) = text.split_once('@').unwrap_or((text, "main"));
        let is_name = |part: &str| !["", ".", ".."].contains(&part) && !part.contains(['\\', '?', '#']);
        if !path.contains('/') || !path.split('/').chain(revision.split('/')).all(is_name) {
            let help = "write hf:OWNER/REPO[/FILE][@REVISION], such as hf:Xenova/all-MiniLM-L6-v2";
            return Err(error!("this does not name a model on the hub").with_help(help)).in_file(model);
        }
        let (repository, file) = match path.match_indices('/').nth(1) {
            Some((at, _)) => (&path[..at], Some(&path[at + 1..])),
            None => (path, None),
        };
        Ok(Some(Self { repository, file, revision }))
    }
}
