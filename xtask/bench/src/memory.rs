//! The memory that a browser's processes take, as Linux reports it.

use std::fs;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

const PAGE_BYTES: f64 = 4096.0;
const INTERVAL: Duration = Duration::from_millis(100);

/// The most private memory that this process's descendants add during `work`, in bytes. Without `/proc`, NaN.
pub fn peak_growth<T>(work: impl FnOnce() -> T) -> (T, f64) {
    let (idle, is_done) = (private_bytes(), AtomicBool::new(false));
    thread::scope(|scope| {
        let watcher = scope.spawn(|| {
            let mut peak = idle;
            while !is_done.load(Ordering::Relaxed) {
                thread::sleep(INTERVAL);
                peak = peak.max(private_bytes());
            }
            peak
        });
        let result = work();
        is_done.store(true, Ordering::Relaxed);
        (result, watcher.join().unwrap_or(f64::NAN) - idle)
    })
}

fn private_bytes() -> f64 {
    let Ok(entries) = fs::read_dir("/proc") else { return f64::NAN };
    let processes = entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    let is_ours = |&process: &u32| {
        std::iter::successors(parent(process), |&id| parent(id)).any(|id| id == std::process::id())
    };
    processes.filter(is_ours).filter_map(private_pages).sum::<f64>() * PAGE_BYTES
}

fn parent(process: u32) -> Option<u32> {
    let status = fs::read_to_string(format!("/proc/{process}/stat")).ok()?;
    status.rsplit_once(')')?.1.split_whitespace().nth(1)?.parse().ok()
}

fn private_pages(process: u32) -> Option<f64> {
    let sizes = fs::read_to_string(format!("/proc/{process}/statm")).ok()?;
    let mut pages = sizes.split_whitespace().skip(1).map(|count| count.parse::<f64>().ok());
    let (resident, shared) = (pages.next()??, pages.next()??);
    Some(resident - shared)
}
