//! Where a model's external data may lie. A model from a stranger must not pull the user's other files into its weights.

use std::path::{Component, Path, PathBuf};

use webnnc_ir::{Context, Result, error};

/// The file that `location` names, with links followed.
pub(crate) fn locate(model: &Path, location: &str) -> Result<PathBuf> {
    let outside = || {
        error!("its external data {location:?} is outside the model's folder")
            .with_help("save the model with its data in the same folder")
    };
    if !Path::new(location).components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
    {
        return Err(outside());
    }
    let path = model.with_file_name(location);
    let data = path.canonicalize().context(|| format!("cannot read {}", path.display()));
    let data = data.map_err(|error| error.with_help("put the model's external data beside it"))?;

    let folder = model.with_file_name(".").canonicalize();
    let is_beside = folder.is_ok_and(|folder| data.starts_with(&folder) || is_blob_of(&folder, &data));
    let is_beside_original =
        || model.canonicalize().is_ok_and(|real| data.starts_with(real.with_file_name("")));
    if is_beside || is_beside_original() { Ok(data) } else { Err(outside()) }
}

/// In Hugging Face's cache, a file under `REPOSITORY/snapshots` is a link to `REPOSITORY/blobs/ETAG`. A large one leads
/// on to `blobs/XX/HASH` beside the repositories, where XX starts the hash.
fn is_blob_of(folder: &Path, data: &Path) -> bool {
    let name = data.file_name().and_then(|name| name.to_str()).unwrap_or_default();
    let is_hash = name.len() == 64 && name.bytes().all(|byte| byte.is_ascii_hexdigit());
    let is_repository =
        |path: &&Path| path.file_name().is_some_and(|name| name.to_string_lossy().contains("--"));
    let snapshots = folder.ancestors().filter(|path| path.ends_with("snapshots"));
    snapshots.filter_map(Path::parent).filter(is_repository).any(|repository| {
        let own = repository.join("blobs");
        let shared = repository.with_file_name("blobs");
        data == own.join(name) || (is_hash && data == shared.join(&name[..2]).join(name))
    })
}
