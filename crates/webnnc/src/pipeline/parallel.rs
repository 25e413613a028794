//! Doing each back end's work on a thread of its own.

use std::thread;

/// As much as a main thread has, since nested functions and subgraphs are lowered by recursion.
const STACK_BYTES: usize = 8 << 20;

/// The first item's work is done on this thread, and so is any that no thread can be had for.
pub(super) fn map<T: Sync, U: Send>(items: &[T], work: impl Fn(&T) -> U + Sync) -> Vec<U> {
    let work = &work;
    thread::scope(|scope| {
        let spawn = |item| {
            thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, move || work(item)).ok()
        };
        let threads: Vec<_> =
            items.iter().enumerate().map(|(index, item)| (index > 0).then(|| spawn(item))?).collect();
        let finish = |(item, thread): (&T, Option<thread::ScopedJoinHandle<U>>)| match thread {
            Some(thread) => thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
            None => work(item),
        };
        items.iter().zip(threads).map(finish).collect()
    })
}
