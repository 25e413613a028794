//! Telling which weights a module stores only once, without reading them all.

use std::cell::OnceCell;
use std::hash::BuildHasher;

use rustc_hash::{FxBuildHasher, FxHashMap};
use webnnc_ir::Constant;

/// The weights seen so far, each with the place of the first tensor that holds it.
#[derive(Default)]
pub(crate) struct StoredWeights {
    by_source: FxHashMap<Constant, usize>,
    /// An exporter may write a tied weight twice, once transposed.
    by_ends: FxHashMap<Ends, Vec<Candidate>>,
}

impl StoredWeights {
    /// The place of the first tensor with these bytes, which is `place` if they are new.
    pub fn first_place(&mut self, constant: &Constant, place: usize) -> usize {
        let source = constant.unmoved();
        if let Some(&first) = self.by_source.get(source) {
            return first;
        }
        let first = self.place_of_copy(constant, place).unwrap_or(place);
        self.by_source.insert(source.clone(), first);
        first
    }

    fn place_of_copy(&mut self, constant: &Constant, place: usize) -> Option<usize> {
        let alike = self.by_ends.entry(Ends::of(constant.unmoved())?).or_default();
        let new = Candidate { constant: constant.clone(), place, digest: OnceCell::new() };
        let copy = alike.iter().find(|known| known.digest().is_some() && known.digest() == new.digest());
        if let Some(known) = copy {
            return Some(known.place);
        }
        alike.push(new);
        None
    }
}

/// What no transposition changes: the length, and the first and last bytes.
#[derive(PartialEq, Eq, Hash)]
struct Ends(usize, Vec<u8>);

impl Ends {
    /// Nothing for a constant that would have to be computed.
    fn of(source: &Constant) -> Option<Self> {
        let tensor = source.recipe().is_none().then(|| source.tensor().ok())??;
        let bytes = tensor.bytes();
        let width = tensor.dtype().bytes_for(1);
        let ends = [bytes.get(..width)?, &bytes[bytes.len() - width..]];
        Some(Self(bytes.len(), ends.concat()))
    }
}

struct Candidate {
    constant: Constant,
    place: usize,
    digest: OnceCell<Option<u64>>,
}

impl Candidate {
    fn digest(&self) -> Option<u64> {
        *self.digest.get_or_init(|| Some(FxBuildHasher.hash_one(&self.constant.tensor().ok()?.bytes()[..])))
    }
}
