//! Weight files: one stream of tensors in order of use, cut into files that are named by their content.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::sync::mpsc;
use std::thread;

use itertools::Itertools;
use rustc_hash::FxHashMap;
use webnnc_ir::{Buffer, Constant, Context, Graph, Result, Type};
use xxhash_rust::xxh3::{Xxh3, xxh3_128};

use super::ModuleOptions;
use super::storage::{Storage, Stored};
use webnnc_format::staging::Staging;

/// How many computed tensors may wait for the disk. Peak memory grows with it.
const QUEUE: usize = 4;

/// Smaller tensors are gathered into one write.
const BUFFER: usize = 1 << 16;

pub(super) struct Shard {
    pub name: String,
    pub length: usize,
}

#[derive(Default)]
pub(super) struct Weights {
    pub shards: Vec<Shard>,
    /// Each stored constant's type, and the expression for its decoder if it has one.
    pub tensors: Vec<(Type, Option<String>)>,
    /// Each stored constant's place in `tensors`. Equal constants share one.
    pub places: FxHashMap<Constant, usize>,
}

/// Computes and hashes weights on this thread while another writes them.
pub(super) fn write(graph: &Graph, staging: &Staging, options: &ModuleOptions) -> Result<Weights> {
    let (shard_bytes, progress) = (options.shard_bytes, options.progress.as_deref());
    let constants = stored_constants(graph).collect_vec();
    progress.inspect(|progress| progress.set_total(constants.len()));
    let (sender, receiver) = mpsc::sync_channel::<(Buffer, u128)>(QUEUE);
    thread::scope(|scope| {
        let writer = scope.spawn(move || {
            let mut stream = Stream { staging, shard_bytes, shards: Vec::new(), open: None };
            receiver.into_iter().try_for_each(|(bytes, hash)| stream.append(&bytes, hash))?;
            stream.close().map(|()| stream.shards)
        });

        let (mut weights, mut by_content) = (Weights::default(), FxHashMap::default());
        for constant in constants {
            progress.inspect(|progress| progress.advance(1));
            let Stored { parts, decoder } = Storage::store(constant)?;
            let hashes = parts.iter().map(|part| xxh3_128(part)).collect_vec();
            let (entry, next) = ((constant.ty().clone(), decoder), weights.tensors.len());
            let place = *by_content.entry((entry.clone(), hashes.clone())).or_insert(next);
            weights.places.insert(constant.clone(), place);
            if place != next {
                parts.iter().for_each(Buffer::release);
                continue;
            }
            weights.tensors.push(entry);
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

/// In order of first use.
fn stored_constants(graph: &Graph) -> impl Iterator<Item = &Constant> {
    let used =
        graph.nodes().flat_map(|(_, node)| node.op.operands()).filter_map(|value| graph.as_constant(value));
    let parts = used.unique().flat_map(|constant| match Storage::of(constant) {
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
                    none.insert(OpenShard { file, length: 0, hash: Xxh3::new() })
                }
            };
            let end = bytes.len().min(start + self.shard_bytes - shard.length);
            shard.file.write_all(&bytes[start..end])?;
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
        let Some(OpenShard { file, length, hash }) = self.open.take() else { return Ok(()) };
        drop(file.into_inner()?);
        let name = format!("weights-{:016x}.bin", hash.digest());
        fs::rename(self.staging.path(Self::UNNAMED), self.staging.path(&name))?;
        self.shards.push(Shard { name, length });
        Ok(())
    }
}

/// The weight files that a script of ours lists.
pub(super) fn named_in(script: &str) -> impl Iterator<Item = &str> {
    let is_shard = |name: &&str| {
        let hash = name.strip_prefix("weights-").and_then(|rest| rest.strip_suffix(".bin"));
        hash.is_some_and(|hash| hash.len() == 16 && hash.bytes().all(|byte| byte.is_ascii_hexdigit()))
    };
    script
        .lines()
        .filter_map(|line| Some(line.trim_start().strip_prefix("['")?.split_once('\'')?.0))
        .filter(is_shard)
}
