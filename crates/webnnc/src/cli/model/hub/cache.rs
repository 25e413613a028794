//! One repository in the cache that Hugging Face's clients share.
//!
//! `refs/REVISION` holds a commit, `blobs/ETAG` a file, and `snapshots/COMMIT/NAME` a link to one.

use std::fs::{self, File};
use std::io::{self, Write};
#[cfg(unix)]
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use super::settings::Settings;

pub(super) struct Cache {
    folder: PathBuf,
    locks: PathBuf,
    uses_links: bool,
}

/// Whether a blob has just been downloaded, so that no other snapshot can be using it.
#[derive(Clone, Copy)]
pub(super) enum Age {
    New,
    Old,
}

/// Whether a name from the server stays inside the folder that it is joined to.
pub(super) fn is_plain_path(name: &str) -> bool {
    name.split('/').all(|part| !["", ".", ".."].contains(&part) && !part.contains(['\\', ':']))
}

pub(super) fn is_commit(revision: &str) -> bool {
    [40, 64].contains(&revision.len()) && revision.bytes().all(|byte| byte.is_ascii_hexdigit())
}

impl Cache {
    pub fn new(settings: &Settings, repository: &str) -> Self {
        let root = &settings.cache;
        let name = format!("models--{}", repository.replace('/', "--"));
        Self {
            folder: root.join(&name),
            locks: root.join(".locks").join(name),
            uses_links: settings.uses_links,
        }
    }

    /// The commit that a revision had when it was last seen.
    pub fn commit(&self, revision: &str) -> Option<String> {
        if is_commit(revision) {
            return Some(revision.into());
        }
        Some(fs::read_to_string(self.folder.join("refs").join(revision)).ok()?.trim().into())
    }

    pub fn set_commit(&self, revision: &str, commit: &str) -> io::Result<()> {
        // A cache that is up to date may be read-only.
        if self.commit(revision).as_deref() == Some(commit) {
            return Ok(());
        }
        let path = self.folder.join("refs").join(revision);
        let mut file = temporary_beside(&path)?;
        file.write_all(commit.as_bytes())?;
        Ok(file.persist(path).map(drop)?)
    }

    pub fn snapshot(&self, commit: &str) -> PathBuf {
        self.folder.join("snapshots").join(commit)
    }

    /// The names of the files that the cache has of a commit.
    pub fn files(&self, commit: &str) -> Vec<String> {
        let (snapshot, mut pending, mut names) = (self.snapshot(commit), vec![String::new()], Vec::new());
        while let Some(prefix) = pending.pop() {
            for entry in fs::read_dir(snapshot.join(&prefix)).into_iter().flatten().flatten() {
                let name = format!("{prefix}{}", entry.file_name().display());
                if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                    pending.push(name + "/");
                } else if entry.path().is_file() {
                    names.push(name);
                }
            }
        }
        names.sort();
        names
    }

    pub fn blob(&self, etag: &str) -> PathBuf {
        self.folder.join("blobs").join(etag)
    }

    /// Waits for any other client that is downloading this blob, and keeps them out until it is dropped.
    pub fn lock(&self, etag: &str) -> io::Result<File> {
        fs::create_dir_all(&self.locks)?;
        fs::create_dir_all(self.blob(""))?;
        let file = File::create(self.locks.join(format!("{etag}.lock")))?;
        file.lock().map(|()| file)
    }

    /// Puts a blob in a snapshot.
    pub fn link(&self, etag: &str, age: Age, commit: &str, name: &str) -> io::Result<()> {
        let place = self.snapshot(commit).join(name);
        fs::create_dir_all(place.with_file_name(""))?;
        // A link whose blob was deleted may be in the way.
        let _ = fs::remove_file(&place);
        let up = "../".repeat(name.split('/').count() + 1);
        if self.uses_links && symlink(format!("{up}blobs/{etag}"), &place).is_ok() {
            return Ok(());
        }
        // The cache also allows a plain file there.
        match age {
            Age::New => fs::rename(self.blob(etag), place),
            Age::Old => {
                let mut copy = temporary_beside(&place)?;
                io::copy(&mut File::open(self.blob(etag))?, &mut copy)?;
                Ok(copy.persist(place).map(drop)?)
            }
        }
    }
}

/// Windows allows links only to some users.
#[cfg(not(unix))]
fn symlink(_original: String, _link: &Path) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

pub(super) fn temporary_beside(path: &Path) -> io::Result<tempfile::NamedTempFile> {
    let folder = path.with_file_name("");
    fs::create_dir_all(&folder)?;
    tempfile::Builder::new().make_in(folder, |path| File::create_new(path))
}
