//! Writing a set of files so that a failure, a full disk or a kill leaves earlier output usable.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use tempfile::{NamedTempFile, TempDir};
use webnnc_ir::{Context, Result};

const PREFIX: &str = ".webnnc-staging-";

/// A file in each staging folder, locked for as long as its run lives.
const LOCK: &str = ".webnnc-lock";

/// A hidden folder inside the destination, so that moving a file out of it is atomic.
pub struct Staging {
    destination: PathBuf,
    _lock: File,
    folder: TempDir,
    /// Declared after `folder`, so that it is dropped once that is gone.
    created: CreatedFolders,
}

/// The folders that we had to create, innermost first. They go again unless something was put in them.
struct CreatedFolders(Vec<PathBuf>);

impl Drop for CreatedFolders {
    fn drop(&mut self) {
        self.0.iter().for_each(|folder| drop(fs::remove_dir(folder)));
    }
}

impl Staging {
    pub fn new(destination: &Path) -> Result<Self> {
        let subject = || format!("cannot write to {}", destination.display());
        let missing =
            destination.ancestors().take_while(|folder| !folder.as_os_str().is_empty() && !folder.exists());
        let created = CreatedFolders(missing.map(Path::to_owned).collect());
        fs::create_dir_all(destination).context(subject)?;
        for entry in fs::read_dir(destination).context(subject)?.flatten() {
            if entry.file_name().to_string_lossy().starts_with(PREFIX) && is_abandoned(&entry.path()) {
                // Another run may be clearing it too.
                let _ = fs::remove_dir_all(entry.path());
            }
        }
        let folder = tempfile::Builder::new().prefix(PREFIX).tempdir_in(destination).context(subject)?;
        let _lock = lock(folder.path()).context(subject)?;
        Ok(Self { destination: destination.into(), _lock, folder, created })
    }

    /// Where to write a file until it is committed.
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> Result<()> {
        fs::write(self.path(name), contents).context(|| self.failure(name))
    }

    /// What an error about this file starts with.
    pub fn failure(&self, name: &str) -> String {
        format!("cannot write {}", self.destination.join(name).display())
    }

    /// Moves the files into place in this order. Put the one that names the others last.
    pub fn commit<'a>(mut self, names: impl IntoIterator<Item = &'a str>) -> Result<()> {
        let mut added: Vec<PathBuf> = Vec::new();
        for name in names {
            let path = self.destination.join(name);
            let is_new = !path.exists();
            if let Err(cause) = fs::rename(self.path(name), &path) {
                // Nothing names these yet, so no later run would know them for ours.
                added.iter().for_each(|path| drop(fs::remove_file(path)));
                return Err(cause).context(|| self.failure(name));
            }
            added.extend(is_new.then_some(path));
        }
        self.created.0.clear();
        Ok(())
    }
}

/// The file gets its name only once it is locked, so that a live run never looks abandoned.
fn lock(folder: &Path) -> io::Result<File> {
    let file = NamedTempFile::new_in(folder)?;
    // Where the file system has no locks, nothing ever looks abandoned.
    let _ = file.as_file().try_lock();
    Ok(file.persist(folder.join(LOCK))?)
}

/// A run that was killed leaves its folder behind.
fn is_abandoned(folder: &Path) -> bool {
    File::open(folder.join(LOCK)).is_ok_and(|file| file.try_lock().is_ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_runs_may_write_to_one_folder_at_once() {
        let folder = tempfile::tempdir().unwrap();
        let runs = ["a", "b"].map(|name| {
            let staging = Staging::new(folder.path()).unwrap();
            staging.write(name, name).unwrap();
            (name, staging)
        });
        for (name, staging) in runs {
            staging.commit([name]).unwrap();
            assert_eq!(fs::read_to_string(folder.path().join(name)).unwrap(), name);
        }
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 2);
    }
}
