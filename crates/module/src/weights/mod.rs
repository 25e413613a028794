//! The weight table: where the download holds each constant that any back end asks for. Each is there once.

mod files;
mod storage;
mod twins;

use std::collections::hash_map::Entry;

use itertools::Itertools;
use rustc_hash::FxHashMap;
use webnnc_ir::{Buffer, Constant, Result};
use xxhash_rust::xxh3::xxh3_128;

pub(crate) use self::files::{WeightFile, write_files};
use self::storage::Stored;
pub use self::storage::{Encoding, Quantization, Storage};
use self::twins::Twin;
use crate::Progress;

/// Where a constant is in the download, and how it is held there.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Location {
    /// The number of its weight in the stream.
    pub place: usize,
    pub encoding: Encoding,
    /// Present if the weight has the constant's axes in another order. The first back end to ask never gets one.
    pub transposition: Option<Transposition>,
}

/// The constant is a weight of this shape, transposed by this permutation.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Transposition {
    pub stored_shape: Vec<usize>,
    pub permutation: Vec<usize>,
}

/// Some of a weight's bytes.
pub(crate) struct Piece {
    pub bytes: Buffer,
    pub hash: u128,
}

impl Piece {
    pub fn new(bytes: Buffer) -> Self {
        Self { hash: xxh3_128(&bytes), bytes }
    }
}

#[derive(Default)]
pub struct WeightTable {
    /// Of each weight, in the order of the stream.
    lengths: Vec<usize>,
    locations: FxHashMap<Constant, Location>,
}

impl WeightTable {
    /// The table alone. `requests` has each back end's constants, in order of use.
    pub fn new(requests: &[Vec<Constant>]) -> Result<Self> {
        Self::build(requests, None, &mut |_| Ok(()))
    }

    /// The table of a few small constants, and their stream.
    pub fn with_bytes(constants: Vec<Constant>) -> Result<(Self, Vec<u8>)> {
        let mut stream = Vec::new();
        let table = Self::build(&[constants], None, &mut |piece| {
            stream.extend_from_slice(&piece.bytes);
            Ok(())
        })?;
        Ok((table, stream))
    }

    /// Computes one weight at a time, and hands its bytes to `store` unless they have been stored.
    pub(crate) fn build(
        requests: &[Vec<Constant>],
        progress: Option<&dyn Progress>,
        store: &mut dyn FnMut(Piece) -> Result<()>,
    ) -> Result<Self> {
        let requests = requests.iter().map(|own| stored_parts(own).unique().collect_vec()).collect_vec();
        let twins = twins::find(&requests)?;
        let constants = requests.iter().flatten().copied().unique().collect_vec();
        progress.inspect(|progress| progress.set_total(constants.len()));

        let mut builder = TableBuilder { table: Self::default(), places: FxHashMap::default(), store };
        for constant in constants {
            progress.inspect(|progress| progress.advance(1));
            let location = match twins.get(constant) {
                Some(Twin { original, transposition }) => {
                    Location { transposition: transposition.clone(), ..builder.locate(original)? }
                }
                None => builder.locate(constant)?,
            };
            builder.table.locations.insert(constant.clone(), location);
        }
        Ok(builder.table)
    }

    /// Nothing for a constant that is written in the script.
    pub fn find(&self, constant: &Constant) -> Option<&Location> {
        self.locations.get(constant)
    }

    /// The bytes of each weight, by place.
    pub fn lengths(&self) -> &[usize] {
        &self.lengths
    }
}

/// The constants that are in the weight files, for some that a graph reads.
pub fn stored_parts(constants: &[Constant]) -> impl Iterator<Item = &Constant> {
    let parts = constants.iter().flat_map(|constant| match Storage::of(constant) {
        Storage::Bias { integers, scale } => vec![integers, scale],
        _ => vec![constant],
    });
    parts.filter(|constant| !matches!(Storage::of(constant), Storage::Inline))
}

struct TableBuilder<'a> {
    table: WeightTable,
    /// By the hashes of a weight's pieces. Equal bytes are one weight, whatever they stand for.
    places: FxHashMap<Vec<u128>, usize>,
    store: &'a mut dyn FnMut(Piece) -> Result<()>,
}

impl TableBuilder<'_> {
    fn locate(&mut self, constant: &Constant) -> Result<Location> {
        if let Some(known) = self.table.find(constant) {
            return Ok(known.clone());
        }
        let Stored { parts, encoding } = Storage::store(constant)?;
        let pieces = parts.into_iter().map(Piece::new).collect_vec();
        let place = match self.places.entry(pieces.iter().map(|piece| piece.hash).collect()) {
            Entry::Occupied(known) => {
                pieces.iter().for_each(|piece| piece.bytes.release());
                *known.get()
            }
            Entry::Vacant(new) => {
                let place = *new.insert(self.table.lengths.len());
                self.table.lengths.push(pieces.iter().map(|piece| piece.bytes.len()).sum());
                pieces.into_iter().try_for_each(&mut self.store)?;
                place
            }
        };
        let location = Location { place, encoding, transposition: None };
        self.table.locations.insert(constant.clone(), location.clone());
        Ok(location)
    }
}
