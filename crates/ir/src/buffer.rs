//! Shared, immutable bytes: on the heap, or a range of a mapped file.

use std::fs::File;
use std::io;
use std::ops::{Deref, Range};
use std::path::Path;
use std::sync::Arc;

use bytemuck::Pod;
use bytes::Bytes;
use memmap2::Mmap;

use crate::{Context, Result, input_files};

#[derive(Clone, Default)]
pub struct Buffer {
    bytes: Bytes,
    file: Option<Arc<Mmap>>,
}

impl Buffer {
    #[expect(unsafe_code)]
    pub fn map(path: &Path) -> Result<Self> {
        struct Mapped(Arc<Mmap>);
        impl AsRef<[u8]> for Mapped {
            fn as_ref(&self) -> &[u8] {
                &self.0
            }
        }

        let subject = || format!("cannot read {}", path.display());
        // Opening a pipe would block, so look first.
        if !path.metadata().context(subject)?.is_file() {
            return Err(io::Error::other("it is not a file")).context(subject);
        }
        let file = File::open(path).context(subject)?;
        // SAFETY: the map is read-only. If the file changes meanwhile, `input_files` lets a command fail.
        let map = Arc::new(unsafe { Mmap::map(&file) }.context(subject)?);
        input_files::record(path, Some(&map));
        Ok(Self { bytes: Bytes::from_owner(Mapped(map.clone())), file: Some(map) })
    }

    /// The bytes, for a decoder that slices them without copying. [`Buffer::adopt`] takes slices back.
    pub fn shared(&self) -> Bytes {
        self.bytes.clone()
    }

    /// Wraps bytes that may be a slice of this buffer, remembering the file behind them.
    pub fn adopt(&self, bytes: Bytes) -> Self {
        let file = self.file.clone().filter(|map| map.as_ptr_range().contains(&bytes.as_ptr()));
        Self { bytes, file }
    }

    pub fn slice(&self, range: Range<usize>) -> Option<Self> {
        self.bytes.get(range.clone())?;
        Some(Self { bytes: self.bytes.slice(range), file: self.file.clone() })
    }

    /// Lets the system take back mapped pages that we are done with. Reading them again is still fine.
    #[cfg_attr(unix, expect(unsafe_code))]
    pub fn release(&self) {
        #[cfg(unix)]
        if let Some(map) = self.file.as_ref().filter(|_| !self.is_empty()) {
            let offset = self.as_ptr().addr() - map.as_ptr().addr();
            // SAFETY: the pages are clean and backed by the file, so they come back unchanged.
            // A refusal only costs memory.
            let _ =
                unsafe { map.unchecked_advise_range(memmap2::UncheckedAdvice::DontNeed, offset, self.len()) };
        }
    }
}

impl<T: Pod + Send> From<Vec<T>> for Buffer {
    fn from(elements: Vec<T>) -> Self {
        struct Owned<T>(Vec<T>);
        impl<T: Pod> AsRef<[u8]> for Owned<T> {
            fn as_ref(&self) -> &[u8] {
                bytemuck::cast_slice(&self.0)
            }
        }

        Self { bytes: Bytes::from_owner(Owned(elements)), file: None }
    }
}

impl Deref for Buffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.bytes
    }
}
