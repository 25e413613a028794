//! Weight files: one stream of tensors in order of use, cut into files that are named by their content.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::sync::mpsc;
use std::thread;

use itertools::Itertools;
use rustc_hash::FxHashMap;
use webnnc_ir::{Buffer, Constant, Context, Result, Type};
use xxhash_rust::xxh3::{Xxh3, xxh3_128};

use crate::ModuleOptions;
use crate::storage::{Quantization, Storage, Stored};
use webnnc_format::staging::Staging;

/// About how much may wait for the disk, so that computing goes on while a large tensor is written.
const QUEUE_BYTES: usize = 48 << 20;

/// Smaller tensors are gathered into one write.
const BUFFER: usize = 1 << 16;

pub(crate) struct Shard {
    pub name: String,
    pub length: usize,
    /// What the loader checks a file by.
    pub crc32: u32,
}

/// One weight in the stream.
pub struct Entry {
    /// That of the first constant that was stored as it.
    pub ty: Type,
    pub length: usize,
    pub quantization: Option<Quantization>,
}

#[derive(Default)]
pub struct Weights {
    pub(crate) shards: Vec<Shard>,
    pub entries: Vec<Entry>,
    /// How many of the entries WebNN reads. The rest are WebAssembly's alone.
    pub(crate) webnn_entries: usize,
    places: FxHashMap<Constant, usize>,
}

impl Weights {
    /// A stored constant's place among the entries. Equal constants share one.
    pub fn place(&self, constant: &Constant) -> Option<usize> {
        self.places.get(constant).copied()
    }

    /// The places of all that is stored for some constants.
    pub fn places(&self, constants: &[Constant]) -> Vec<usize> {
        stored_parts(constants).filter_map(|part| self.place(part)).unique().collect()
    }
}

/// Computes and hashes weights on this thread while another writes them. WebNN makes one operand of each entry,
/// so its constants share one only if their types agree too. WebAssembly needs only the bytes.
pub(crate) fn write(
    webnn: &[Constant],
    wasm: &[Constant],
    staging: &Staging,
    options: &ModuleOptions,
) -> Result<Weights> {
    let (shard_bytes, progress) = (options.shard_bytes, options.progress.as_deref());
    let typed = stored_parts(webnn).map(|constant| (constant, true));
    let constants = typed
        .chain(stored_parts(wasm).map(|constant| (constant, false)))
        .unique_by(|&(constant, _)| constant)
        .collect_vec();
    progress.inspect(|progress| progress.set_total(constants.len()));
    let total_bytes: usize = constants.iter().map(|(constant, _)| constant.byte_len()).sum();
    let mean_bytes = total_bytes.div_ceil(constants.len().max(1)).max(BUFFER);
    let (sender, receiver) = mpsc::sync_channel::<(Buffer, u128)>(QUEUE_BYTES.div_ceil(mean_bytes));
    thread::scope(|scope| {
        let writer = scope.spawn(move || {
            let mut stream = Stream { staging, shard_bytes, shards: Vec::new(), open: None };
            receiver.into_iter().try_for_each(|(bytes, hash)| stream.append(&bytes, hash))?;
            stream.close().map(|()| stream.shards)
        });
        let (mut weights, mut by_content) = (Weights::default(), FxHashMap::<_, Vec<usize>>::default());
        for (constant, is_typed) in constants {
            progress.inspect(|progress| progress.advance(1));
            let Stored { parts, quantization } = Storage::store(constant)?;
            let hashes = parts.iter().map(|part| xxh3_128(part)).collect_vec();
            let twins = by_content.entry((quantization, hashes.clone())).or_default();
            let twin =
                twins.iter().copied().find(|&place| !is_typed || weights.entries[place].ty == *constant.ty());
            weights.places.insert(constant.clone(), twin.unwrap_or(weights.entries.len()));
            if twin.is_some() {
                parts.iter().for_each(Buffer::release);
                continue;
            }
            twins.push(weights.entries.len());
            let length = parts.iter().map(|part| part.len()).sum();
            weights.entries.push(Entry { ty: constant.ty().clone(), length, quantization });
            weights.webnn_entries += usize::from(is_typed);
            if parts.into_iter().zip(hashes).any(|part| sender.send(part).is_err()) {
                // The writer has failed, and says why below.
                break;
            }
        }
        drop(sender);
        let shards = writer.join().map_err(|_| webnnc_ir::internal!("the weights' writer panicked"))?;
        Ok(Weights { shards: shards.context(|| staging.failure("weights-*.bin"))?, ..weights })
    })
}

fn stored_parts(constants: &[Constant]) -> impl Iterator<Item = &Constant> {
    let parts = constants.iter().flat_map(|constant| match Storage::of(constant) {
        Storage::Bias { integers, scale } => vec![integers, scale],
        _ => vec![constant],
    });
    parts.filter(|constant| !matches!(Storage::of(constant), Storage::Inline))
}

struct Stream<'a> {
    staging: &'a Staging,
    shard_bytes: usize,
    shards: Vec<Shard>,
    open: Option<OpenShard>,
}

struct OpenShard {
    file: BufWriter<File>,
    length: usize,
    /// Of each piece's tensor hash and range, which spares a second pass over the bytes.
    hash: Xxh3,
    checksum: crc32fast::Hasher,
}

impl Stream<'_> {
    const UNNAMED: &'static str = "weights.partial";

    fn append(&mut self, bytes: &Buffer, hash: u128) -> io::Result<()> {
        let mut start = 0;
        while start < bytes.len() {
            let shard = match &mut self.open {
                Some(shard) => shard,
                none => {
                    let file =
                        BufWriter::with_capacity(BUFFER, File::create(self.staging.path(Self::UNNAMED))?);
                    none.insert(OpenShard {
                        file,
                        length: 0,
                        hash: Xxh3::new(),
                        checksum: crc32fast::Hasher::new(),
                    })
                }
            };
            let end = bytes.len().min(start + self.shard_bytes - shard.length);
            shard.file.write_all(&bytes[start..end])?;
            shard.checksum.update(&bytes[start..end]);
            [hash, start as u128, end as u128].iter().for_each(|part| shard.hash.update(&part.to_le_bytes()));
            shard.length += end - start;
            start = end;
            if shard.length == self.shard_bytes {
                self.close()?;
            }
        }
        bytes.release();
        Ok(())
    }

    fn close(&mut self) -> io::Result<()> {
        let Some(OpenShard { file, length, hash, checksum }) = self.open.take() else { return Ok(()) };
        drop(file.into_inner()?);
        let name = format!("weights-{:016x}.bin", hash.digest());
        fs::rename(self.staging.path(Self::UNNAMED), self.staging.path(&name))?;
        self.shards.push(Shard { name, length, crc32: checksum.finalize() });
        Ok(())
    }
}
