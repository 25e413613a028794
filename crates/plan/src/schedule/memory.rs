//! The memory plan: when each buffer is taken from the arena, and when it goes back.

use indexmap::IndexMap;
use itertools::{Itertools, chain};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Block, Buffer, BufferKind, Contents, Entries, Mention, Schedule, Statement};

/// What happens to a block's own buffers around one of its statements.
#[derive(Clone, Debug, Default)]
pub struct Lifetimes {
    /// First mentioned here.
    pub born: Vec<Buffer>,
    /// Last mentioned here.
    pub freed: Vec<Buffer>,
    /// Handed to a new owner here.
    pub moved: Vec<Buffer>,
}

fn lifetimes(statements: &[Statement], is_own: impl Fn(Buffer) -> bool) -> Vec<Lifetimes> {
    let mut plan = vec![Lifetimes::default(); statements.len()];
    let mut last_mentions = IndexMap::new();
    for (index, statement) in statements.iter().enumerate() {
        statement.visit_buffers(&mut |buffer, mention| {
            if is_own(buffer) && last_mentions.insert(buffer, (index, mention)).is_none() {
                plan[index].born.push(buffer);
            }
        });
    }
    for (buffer, (index, mention)) in last_mentions {
        match mention {
            Mention::Borrows => plan[index].freed.push(buffer),
            Mention::Moves => plan[index].moved.push(buffer),
        }
    }
    plan
}

impl BufferKind {
    fn is_made_while_loading(self) -> bool {
        matches!(self, Self::Weight { .. } | Self::SetUp { .. })
    }

    /// Nothing for a size that is open. A buffer that is not allocated counts where it was.
    fn known_bytes(self) -> Option<u64> {
        match self {
            Self::Weight { bytes, .. } => Some(bytes as u64),
            Self::SetUp { bytes } | Self::Local { bytes: Some(bytes), .. } => Some(bytes.as_usize()? as u64),
            Self::Input(_) | Self::Local { bytes: None, .. } => Some(0),
        }
    }
}

/// Drops the fills that nothing reads, as when a device has taken their values as arguments.
pub(super) fn drop_unread_fills(set_up: &mut Vec<Statement>, entries: &mut Entries) {
    fn drop_from(statements: &mut Vec<Statement>, mentions: &FxHashMap<Buffer, usize>) {
        statements.retain(|statement| match statement {
            // Later random numbers follow on from these.
            Statement::Fill(_, Contents::Random) => true,
            Statement::Fill(view, _) => mentions[&view.buffer] > 1,
            _ => true,
        });
        for block in statements.iter_mut().flat_map(Statement::blocks_mut) {
            drop_from(&mut block.statements, mentions);
        }
    }

    let Entries { prelude, cases, rest } = entries;
    let bodies = chain!(prelude, cases, rest).map(|entry| &mut entry.body.statements);
    let bodies = bodies.chain([set_up]).collect_vec();
    let mut mentions = FxHashMap::default();
    for statement in bodies.iter().flat_map(|body| body.iter()) {
        statement.visit_buffers(&mut |buffer, _| *mentions.entry(buffer).or_default() += 1);
    }
    bodies.into_iter().for_each(|body| drop_from(body, &mentions));
}

pub(super) fn kept_buffers(entries: &Entries, kinds: &[BufferKind]) -> FxHashSet<Buffer> {
    let mut kept = FxHashSet::default();
    for statement in entries.all().flat_map(|entry| &entry.body.statements) {
        statement.visit_buffers(&mut |buffer, _| {
            if kinds[buffer.0].is_made_while_loading() {
                kept.insert(buffer);
            }
        });
    }
    kept
}

/// Runs each statement as soon as the weights that it depends on have arrived, so that few wait unpacked.
pub(super) fn order_set_up(statements: Vec<Statement>, kinds: &[BufferKind]) -> Vec<Statement> {
    // For each buffer, the place of the last weight that its contents wait for.
    let mut awaited: FxHashMap<Buffer, Option<usize>> = FxHashMap::default();
    let timed = statements.into_iter().map(|statement| {
        let mut time = None;
        let mut changed = statement.written_buffers();
        statement.visit_buffers(&mut |buffer, _| match (kinds[buffer.0], awaited.get(&buffer)) {
            (BufferKind::Weight { place, .. }, _) => time = time.max(Some(place)),
            (_, Some(&earlier)) => time = time.max(earlier),
            (_, None) => changed.push(buffer),
        });
        awaited.extend(changed.into_iter().map(|buffer| (buffer, time)));
        (time, statement)
    });
    let by_time = timed.sorted_by_key(|&(time, _)| time).chunk_by(|&(time, _)| time);
    let waiting = by_time.into_iter().flat_map(|(time, group)| {
        time.map(Statement::Await).into_iter().chain(group.map(|(_, statement)| statement))
    });
    waiting.collect()
}

impl<Kernel> Schedule<Kernel> {
    /// For each of a block's statements.
    pub fn lifetimes(&self, block: &Block) -> Vec<Lifetimes> {
        let is_own = |buffer: Buffer| matches!(self.buffers[buffer.0], BufferKind::Local { block: owner, .. } if owner == block.id);
        lifetimes(&block.statements, is_own)
    }

    /// For each statement of the set-up. What runs read is never freed.
    pub fn set_up_lifetimes(&self) -> Vec<Lifetimes> {
        let mut plan = lifetimes(&self.set_up, |buffer| self.buffers[buffer.0].is_made_while_loading());
        plan.iter_mut().for_each(|step| step.freed.retain(|buffer| !self.kept.contains(buffer)));
        plan
    }

    /// The bytes that the weights take once the set-up has ended.
    pub fn weight_memory(&self) -> u64 {
        self.kept.iter().filter_map(|buffer| self.buffers[buffer.0].known_bytes()).sum()
    }

    /// The most that a run's tensors take at one time, if their sizes are known.
    pub fn run_memory(&self) -> Option<u64> {
        self.highest_peak(self.entries.all().map(|entry| &entry.body))
    }

    fn highest_peak<'a>(&self, blocks: impl IntoIterator<Item = &'a Block>) -> Option<u64> {
        blocks.into_iter().try_fold(0, |highest, block| Some(self.peak(block)?.max(highest)))
    }

    fn peak(&self, block: &Block) -> Option<u64> {
        let total = |buffers: &[Buffer]| -> Option<u64> {
            buffers.iter().map(|buffer| self.buffers[buffer.0].known_bytes()).sum()
        };
        let mut live = 0;
        let mut peak = 0;
        for (statement, Lifetimes { born, freed, moved }) in
            block.statements.iter().zip(self.lifetimes(block))
        {
            live += total(&born)?;
            peak = peak.max(live + self.highest_peak(statement.blocks())?);
            live -= total(&freed)? + total(&moved)?;
        }
        Some(peak)
    }
}
