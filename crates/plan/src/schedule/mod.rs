//! The schedule: statements that compute sizes, dispatch kernels, branch and loop, and the buffers that they use.
//!
//! What depends on weights alone is in a set-up, which runs as they arrive.

mod memory;
mod print;
mod statement;

use rustc_hash::FxHashSet;
use webnnc_ir::{Dim, Result};

pub use self::memory::Lifetimes;
pub use self::print::{Printing, Readbacks};
pub use self::statement::*;

pub struct Schedule<Kernel> {
    /// Each is there once.
    pub kernels: Vec<Kernel>,
    /// By the number of a [`Buffer`].
    pub buffers: Vec<BufferKind>,
    pub set_up: Vec<Statement>,
    pub entries: Entries,
    /// The weights, in whatever form, that runs read. The set-up frees the rest.
    kept: FxHashSet<Buffer>,
}

/// The functions that the runtime calls.
#[derive(Default)]
pub struct Entries {
    /// What a text generator computes once for each call.
    pub prelude: Option<Entry>,
    /// A run takes the first whose assumptions hold.
    pub cases: Vec<Entry>,
    /// What is left after each other back end's part.
    pub rest: Vec<Entry>,
}

/// One graph, as a function of its inputs' buffers and shapes.
pub struct Entry {
    pub input_shapes: Vec<Vec<Dim>>,
    pub body: Block,
}

impl Entries {
    pub fn all(&self) -> impl Iterator<Item = &Entry> {
        itertools::chain!(&self.prelude, &self.cases, &self.rest)
    }
}

impl<Kernel> Schedule<Kernel> {
    /// `set_up` is in the order in which runs came to need it.
    pub(crate) fn new(
        kernels: Vec<Kernel>,
        buffers: Vec<BufferKind>,
        mut set_up: Vec<Statement>,
        mut entries: Entries,
    ) -> Self {
        memory::drop_unread_fills(&mut set_up, &mut entries);
        let kept = memory::kept_buffers(&entries, &buffers);
        Self { set_up: memory::order_set_up(set_up, &buffers), kernels, buffers, entries, kept }
    }

    /// `function schedule(machine, w)`, where `w` gets the address of each weight as it arrives.
    pub fn to_javascript(&self, printing: Printing<Kernel>) -> Result<String> {
        print::schedule(self, printing)
    }
}
