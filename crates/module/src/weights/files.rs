//! Weight files: one stream of bytes, cut into files that are named by their content.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::sync::{Condvar, Mutex, mpsc};
use std::thread;

use webnnc_format::staging::Staging;
use webnnc_ir::{Context, Result, internal};
use xxhash_rust::xxh3::Xxh3;
use xxhash_rust::xxh32::Xxh32;

use super::Piece;

/// About how much may wait for the disk, so that computing goes on while a large tensor is written.
const QUEUE_BYTES: usize = 48 << 20;

/// Smaller tensors are gathered into one write.
const BUFFER_BYTES: usize = 1 << 16;

/// A large tensor is summed and written this much at a time, so that the write finds it in the cache.
const CHUNK_BYTES: usize = 1 << 18;

pub(crate) struct WeightFile {
    pub name: String,
    pub length: usize,
    /// Its XXH32, which the loader checks.
    pub checksum: u32,
}

/// Writes on another thread the pieces that `produce` hands to its argument.
pub(crate) fn write_files<T>(
    staging: &Staging,
    file_bytes: usize,
    produce: impl FnOnce(&mut dyn FnMut(Piece) -> Result<()>) -> Result<T>,
) -> Result<(T, Vec<WeightFile>)> {
    let backlog = &Backlog::default();
    let (sender, receiver) = mpsc::channel::<Piece>();
    thread::scope(|scope| {
        let writer = scope.spawn(move || {
            let mut stream = Stream { staging, file_bytes, files: Vec::new(), open: None };
            let written = receiver.iter().try_for_each(|piece| {
                stream.append(&piece)?;
                backlog.remove(piece.bytes.len());
                Ok(())
            });
            drop(receiver);
            backlog.remove(usize::MAX);
            written.and_then(|()| stream.close()).map(|()| stream.files)
        });
        let produced = produce(&mut |piece| {
            backlog.add(piece.bytes.len());
            sender.send(piece).map_err(|_| internal!("the weights' writer has stopped"))
        });
        drop(sender);
        // If the writer has failed, it is the one that knows why.
        let files = writer.join().map_err(|_| internal!("the weights' writer panicked"))?;
        let files = files.context(|| staging.failure("weights-*.bin"))?;
        Ok((produced?, files))
    })
}

/// The bytes that wait to be written.
#[derive(Default)]
struct Backlog {
    bytes: Mutex<usize>,
    has_shrunk: Condvar,
}

impl Backlog {
    /// Waits until there is room.
    fn add(&self, length: usize) {
        let bytes = self.bytes.lock().expect("no holder panics");
        *self.has_shrunk.wait_while(bytes, |bytes| *bytes > QUEUE_BYTES).expect("no holder panics") += length;
    }

    fn remove(&self, length: usize) {
        let mut bytes = self.bytes.lock().expect("no holder panics");
        *bytes = bytes.saturating_sub(length);
        self.has_shrunk.notify_one();
    }
}

struct Stream<'a> {
    staging: &'a Staging,
    file_bytes: usize,
    files: Vec<WeightFile>,
    open: Option<OpenFile>,
}

struct OpenFile {
    file: BufWriter<File>,
    length: usize,
    /// Of each piece's hash and range, which spares a second pass over the bytes.
    hash: Xxh3,
    checksum: Xxh32,
}

impl OpenFile {
    /// Writing takes a third less time if the blocks are claimed at once, and not page by page.
    #[cfg(target_os = "linux")]
    fn reserve(&self, bytes: usize) {
        use rustix::fs::{FallocateFlags, fallocate};
        if bytes >= CHUNK_BYTES {
            // It is only a hint. The write reports a full disk.
            let _ =
                fallocate(self.file.get_ref(), FallocateFlags::KEEP_SIZE, self.length as u64, bytes as u64);
        }
    }
}

impl Stream<'_> {
    const UNNAMED: &'static str = "weights.partial";

    fn append(&mut self, Piece { bytes, hash }: &Piece) -> io::Result<()> {
        let mut start = 0;
        while start < bytes.len() {
            let open = match &mut self.open {
                Some(open) => open,
                none => none.insert(OpenFile {
                    file: BufWriter::with_capacity(
                        BUFFER_BYTES,
                        File::create(self.staging.path(Self::UNNAMED))?,
                    ),
                    length: 0,
                    hash: Xxh3::new(),
                    checksum: Xxh32::new(0),
                }),
            };
            let end = bytes.len().min(start.saturating_add(self.file_bytes - open.length));
            #[cfg(target_os = "linux")]
            open.reserve(end - start);
            for chunk in bytes[start..end].chunks(CHUNK_BYTES) {
                open.checksum.update(chunk);
                open.file.write_all(chunk)?;
            }
            [*hash, start as u128, end as u128].iter().for_each(|part| open.hash.update(&part.to_le_bytes()));
            open.length += end - start;
            start = end;
            if open.length == self.file_bytes {
                self.close()?;
            }
        }
        bytes.release();
        Ok(())
    }

    fn close(&mut self) -> io::Result<()> {
        let Some(OpenFile { file, length, hash, checksum }) = self.open.take() else { return Ok(()) };
        drop(file.into_inner()?);
        let name = format!("weights-{:016x}.bin", hash.digest());
        fs::rename(self.staging.path(Self::UNNAMED), self.staging.path(&name))?;
        self.files.push(WeightFile { name, length, checksum: checksum.digest() });
        Ok(())
    }
}
