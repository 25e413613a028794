//! The files that a command has read, so that it writes over none and notices when one changes.
//!
//! Nothing is recorded until [`track`] is called, since a library's caller may live long and change them.

use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::SystemTime;

use rustc_hash::FxHashSet;

use crate::{Context, Error, ErrorKind, Result, error};

/// It takes no lock to read, so a signal handler may.
static FILES: OnceLock<boxcar::Vec<InputFile>> = OnceLock::new();

struct InputFile {
    real_path: PathBuf,
    mapping: Option<Mapping>,
}

struct Mapping {
    addresses: Range<usize>,
    version: Option<(u64, SystemTime)>,
    /// Worded in advance, for the signal handler.
    changed: Error,
}

pub fn track() {
    FILES.get_or_init(boxcar::Vec::new);
}

fn files() -> impl Iterator<Item = &'static InputFile> {
    FILES.get().into_iter().flatten().map(|(_, file)| file)
}

fn mappings() -> impl Iterator<Item = (&'static Path, &'static Mapping)> {
    files().filter_map(|file| Some((&*file.real_path, file.mapping.as_ref()?)))
}

fn version(path: &Path) -> Option<(u64, SystemTime)> {
    let metadata = path.metadata().ok()?;
    Some((metadata.len(), metadata.modified().ok()?))
}

pub(crate) fn record(path: &Path, mapped: Option<&[u8]>) {
    let Some(files) = FILES.get() else { return };
    let Ok(real_path) = path.canonicalize() else { return };
    let mapping = mapped.map(|bytes| Mapping {
        addresses: bytes.as_ptr_range().start.addr()..bytes.as_ptr_range().end.addr(),
        version: version(path),
        changed: error!("{} changed while it was being read", path.display())
            .of_kind(ErrorKind::Io)
            .with_help("wait until it has been written or downloaded, and run the command again"),
    });
    files.push(InputFile { real_path, mapping });
}

/// A UTF-8 file, without the byte order mark that some editors add.
pub fn read_text(path: &Path) -> Result<String> {
    record(path, None);
    let text = fs::read_to_string(path).context(|| format!("cannot read {}", path.display()))?;
    Ok(text.strip_prefix('\u{feff}').map(str::to_owned).unwrap_or(text))
}

/// Checks that these outputs replace no input, and were made from inputs that held still.
pub fn check_writable(outputs: impl IntoIterator<Item: AsRef<Path>>) -> Result<()> {
    let inputs: FxHashSet<&Path> = files().map(|file| &*file.real_path).collect();
    let is_input = |path: &Path| path.canonicalize().is_ok_and(|real| inputs.contains(&*real));
    match outputs.into_iter().find(|path| is_input(path.as_ref())) {
        Some(path) => Err(error!("{} is one of this command's inputs", path.as_ref().display())
            .with_help("give the output another path")),
        None => check_unchanged(),
    }
}

/// A mapped file is read long after it is opened, so a change would mix two versions of it.
pub fn check_unchanged() -> Result<()> {
    let changed = mappings().find(|(path, mapping)| version(path) != mapping.version);
    changed.map_or(Ok(()), |(_, mapping)| Err(mapping.changed.clone()))
}

/// The error for a fault at this address, if it is in a mapped file. This neither locks nor allocates.
pub fn fault_at(address: usize) -> Option<&'static Error> {
    // An earlier file may have had these addresses and given them back.
    let latest = mappings().filter(|(_, mapping)| mapping.addresses.contains(&address)).last();
    latest.map(|(_, mapping)| &mapping.changed)
}
