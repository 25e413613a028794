//! The memory plan: when each buffer is taken from the arena, and when it goes back.

use indexmap::IndexMap;
use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};
use webnnc_ir::Dim;

use super::statement::{Block, Buffer, Home, Statement};

/// What happens to a block's own buffers around one of its statements.
#[derive(Clone, Default)]
pub(super) struct Lifetimes {
    /// First mentioned here.
    pub born: Vec<Buffer>,
    /// Last mentioned here, and whether each has a new owner.
    pub dead: Vec<(Buffer, bool)>,
}

pub(super) fn lifetimes(statements: &[Statement], is_own: impl Fn(Buffer) -> bool) -> Vec<Lifetimes> {
    let (mut plan, mut last) = (vec![Lifetimes::default(); statements.len()], IndexMap::new());
    for (index, statement) in statements.iter().enumerate() {
        statement.visit_buffers(&mut |buffer, is_moved| {
            if is_own(buffer) && last.insert(buffer, (index, is_moved)).is_none() {
                plan[index].born.push(buffer);
            }
        });
    }
    last.into_iter().for_each(|(buffer, (index, is_moved))| plan[index].dead.push((buffer, is_moved)));
    plan
}

pub(super) fn belongs_to(block: &Block, home: Home) -> bool {
    matches!(home, Home::Run { block: owner, .. } if owner == block.id)
}

/// The weights, in whatever form, that runs read. The set-up frees the rest.
pub(super) fn kept_buffers<'a>(runs: impl Iterator<Item = &'a Block>, homes: &[Home]) -> FxHashSet<Buffer> {
    let mut kept = FxHashSet::default();
    for statement in runs.flat_map(|block| &block.statements) {
        statement.visit_buffers(&mut |buffer, _| {
            kept.extend(
                matches!(homes[buffer.0], Home::Arrival { .. } | Home::Setup { .. }).then_some(buffer),
            );
        });
    }
    kept
}

/// Runs each statement as soon as the weights that it depends on have arrived, so that few wait unpacked.
pub(super) fn order_setup(statements: Vec<Statement>, homes: &[Home]) -> Vec<Statement> {
    let mut ready: FxHashMap<Buffer, Option<usize>> = FxHashMap::default();
    let timed = statements.into_iter().map(|statement| {
        let (mut time, mut fresh) = (None, Vec::new());
        statement.visit_buffers(&mut |buffer, _| match (homes[buffer.0], ready.get(&buffer)) {
            (Home::Arrival { place, .. }, _) => time = time.max(Some(place)),
            (_, Some(&written)) => time = time.max(written),
            (_, None) => fresh.push(buffer),
        });
        if let Statement::Call { written, .. } | Statement::Do(_, Some(written)) = statement {
            fresh.push(written);
        }
        ready.extend(fresh.into_iter().map(|buffer| (buffer, time)));
        (time, statement)
    });
    let by_time = timed.sorted_by_key(|&(time, _)| time).chunk_by(|&(time, _)| time);
    let waiting = by_time.into_iter().flat_map(|(time, group)| {
        time.map(Statement::Await).into_iter().chain(group.map(|(_, statement)| statement))
    });
    waiting.collect()
}

fn bytes(home: Home) -> Dim {
    match home {
        Home::Arrival { bytes, .. } => bytes.into(),
        Home::Setup { bytes } | Home::Run { bytes: Some(bytes), .. } => bytes,
        Home::Input(_) | Home::Run { bytes: None, .. } => Dim::ZERO,
    }
}

pub(super) fn kept_bytes(kept: &FxHashSet<Buffer>, homes: &[Home]) -> u64 {
    kept.iter().filter_map(|buffer| bytes(homes[buffer.0]).as_usize()).sum::<usize>() as u64
}

/// The most that a block's tensors take at one time, if their sizes are known.
pub(super) fn peak_bytes(block: &Block, homes: &[Home]) -> Option<u64> {
    let size = |buffer: Buffer| bytes(homes[buffer.0]).as_usize().map(|bytes| bytes as u64);
    let (mut live, mut peak) = (0, 0);
    let plan = lifetimes(&block.statements, |buffer| belongs_to(block, homes[buffer.0]));
    for (statement, Lifetimes { born, dead }) in block.statements.iter().zip(plan) {
        live += born.into_iter().map(size).sum::<Option<u64>>()?;
        let inner: Vec<u64> =
            statement.blocks().iter().map(|inner| peak_bytes(inner, homes)).collect::<Option<_>>()?;
        peak = peak.max(live + inner.into_iter().max().unwrap_or(0));
        live -= dead.into_iter().map(|(buffer, _)| size(buffer)).sum::<Option<u64>>()?;
    }
    Some(peak)
}
