//! Reading a mapped file that has been cut short raises SIGBUS. This turns that into an ordinary error.
#![expect(unsafe_code)]

use std::ffi::{c_int, c_void};

use webnnc_ir::input_files;

pub(super) fn report_truncated_inputs() {
    // SAFETY: all zeros is a valid `sigaction`, and the handler has the signature that SA_SIGINFO asks for.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        action.sa_sigaction = on_bus_error as *const () as usize;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK;
        libc::sigaction(libc::SIGBUS, &action, std::ptr::null_mut());
    }
}

extern "C" fn on_bus_error(signal: c_int, info: *mut libc::siginfo_t, _: *mut c_void) {
    // SAFETY: the system passes a valid `info`, and each of these calls is allowed in a signal handler.
    unsafe {
        let Some(error) = input_files::fault_at((*info).si_addr().addr()) else {
            libc::signal(signal, libc::SIG_DFL);
            libc::raise(signal);
            return;
        };
        for text in ["error: ", error.message(), "\n  help: ", error.help().unwrap_or_default(), "\n"] {
            libc::write(libc::STDERR_FILENO, text.as_ptr().cast(), text.len());
        }
        libc::_exit(1);
    }
}
