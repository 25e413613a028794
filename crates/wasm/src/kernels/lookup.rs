//! Reading columns of a packed matrix as rows of float32s, so that an embedding table needs no second copy.

use webnnc_ir::{DType, Dim};

use super::pack::Packed;
use super::panel::{Encoding, Panel};
use super::tile::PANEL_BYTES;
use super::{Call, Work, arguments};
use crate::lang::*;

arguments!(
    /// `depth` counts words. The arguments of the blocks follow.
    LookupArguments { words, depth, columns, indices, target }
);

/// A unit is an index. Scratch memory holds an expanded panel.
#[derive(Clone, Debug, PartialEq, Hash)]
pub(crate) struct Lookup {
    pub encoding: Encoding,
    pub index: DType,
}

impl Lookup {
    pub fn work(indices: Dim, table: &Packed) -> Work {
        let depth = table.expanded_depth();
        Work::new(indices, depth * 8).with_scratch(depth * PANEL_BYTES)
    }

    pub(super) fn write(&self, call: &Call) {
        let given = LookupArguments::read(call);
        let first = Panel::first(self.encoding, given.words, given.depth, call);
        let length = given.depth * self.encoding.per_word();
        call.for_each_unit(|unit| {
            let column = super::indexing::position(self.index, given.indices, unit, given.columns);
            let (panel, lane) = column.div_rem(8);
            let mut floats = first.nth(panel).words;
            if self.encoding.per_word() > 1 {
                floats = call.scratch;
                first.nth(panel).expand(floats);
            }
            let from = floats + lane * 4;
            let to = given.target + unit * length * 4;
            range(0, length, |step| store(to + step * 4, load(I32, from + step * PANEL_BYTES)));
        });
    }
}
