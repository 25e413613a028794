fn main() -> std::process::ExitCode {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    reuse_large_allocations();
    webnnc::cli::main()
}

/// Weights pass through memory one after another. By default glibc returns each buffer to the system and
/// faults the next one in afresh, which takes an eighth of the time.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[expect(unsafe_code)]
fn reuse_large_allocations() {
    // SAFETY: these only set the allocator's thresholds, and no other thread exists yet.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 32 << 20);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 128 << 20);
    }
}
