//! Writing files that may lie in different folders: all of them, or none.

use std::fmt::Display;
use std::fs::{self, File};
use std::io::{self, BufWriter, ErrorKind, Write};
use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use tempfile::TempPath;
use webnnc_ir::{Context, Result, ensure, input_files};

/// Each file is written under a hidden name beside its place, and moves there on [`Files::commit`].
#[derive(Default)]
pub(super) struct Files {
    pending: IndexMap<PathBuf, TempPath>,
}

impl Files {
    pub fn add<E: Display + 'static>(
        &mut self,
        path: &Path,
        write: impl FnOnce(&mut dyn Write) -> Result<(), E>,
    ) -> Result<()> {
        let subject = || format!("cannot write {}", path.display());
        let file = if path.exists() && !path.is_file() {
            // A pipe or a device, such as /dev/stdout, cannot be replaced.
            File::options().write(true).open(path).context(subject)?
        } else {
            let place = path.strip_prefix(".").unwrap_or(path).to_owned();
            ensure!(!self.pending.contains_key(&place), "two outputs have the path {}", path.display());
            let (file, hidden) = hidden_beside(&place).context(subject)?;
            self.pending.insert(place, hidden);
            file
        };
        let mut out = BufWriter::new(file);
        write(&mut out).context(subject)?;
        out.flush().context(subject)
    }

    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.pending.keys().map(PathBuf::as_path)
    }

    /// Moves the files into place, unless one would replace a file that the command has read.
    pub fn commit(self) -> Result<()> {
        input_files::check_writable(self.paths())?;
        self.commit_over_inputs()
    }

    pub fn commit_over_inputs(self) -> Result<()> {
        let mut moves = self.pending.into_iter();
        moves.try_for_each(|(place, hidden)| {
            hidden
                .persist(&place)
                .map_err(io::Error::from)
                .context(|| format!("cannot write {}", place.display()))
        })
    }
}

fn hidden_beside(place: &Path) -> io::Result<(File, TempPath)> {
    let folder = place.parent().unwrap_or(place);
    fs::create_dir_all(folder)?;
    let (file, hidden) = tempfile::Builder::new()
        .prefix(".webnnc-")
        .make_in(folder, |path| File::create_new(path))?
        .into_parts();
    if let Ok(earlier) = place.metadata() {
        file.set_permissions(earlier.permissions())?;
    }
    Ok((file, hidden))
}

/// Writes one file whole, or leaves it as it was.
pub(super) fn write_file<E: Display + 'static>(
    path: &Path,
    write: impl FnOnce(&mut dyn Write) -> Result<(), E>,
) -> Result<()> {
    let mut files = Files::default();
    files.add(path, write)?;
    files.commit()
}

/// Writes a command's result on standard output. A reader that has gone, such as `head`, is no error.
pub(super) fn print(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    match write(&mut out).and_then(|()| out.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        result => result.context(|| "cannot write to standard output"),
    }
}

/// Files that are there already could be replaced, or be taken for a part of the output.
pub(super) fn check_new_folder(folder: &Path, flag: &str) -> webnnc_ir::Result<()> {
    if folder.read_dir().is_ok_and(|mut entries| entries.next().is_some()) {
        let help = format!("give {flag} a new folder");
        return Err(webnnc_ir::error!("{} is not empty", folder.display()).with_help(help));
    }
    Ok(())
}
