//! Progress bars on standard error. They show only on a terminal, and only once the work has proved long.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};
use webnnc_module::Progress;

const PATIENCE: Duration = Duration::from_millis(300);

/// It clears itself when it is full or dropped.
#[derive(Clone, Debug)]
pub(super) struct Bar(ProgressBar);

impl Bar {
    #[cfg(feature = "hub")]
    pub fn of_bytes(title: String, total: u64) -> Self {
        let bar = Self::new(title, "{msg} [{wide_bar}] {decimal_bytes} of {decimal_total_bytes}, {eta} left");
        bar.0.set_length(total);
        bar
    }

    pub fn set_position(&self, position: u64) {
        if self.0.is_hidden() && self.0.elapsed() > PATIENCE {
            self.0.set_draw_target(ProgressDrawTarget::stderr());
        }
        self.0.set_position(position);
        if Some(position) == self.0.length() {
            self.0.finish_and_clear();
        }
    }

    pub fn of_steps(title: &str) -> Self {
        Self::new(title.into(), "{msg} [{wide_bar}] {pos} of {len}")
    }

    fn new(title: String, template: &str) -> Self {
        let style = ProgressStyle::with_template(template).expect("our templates are valid");
        let bar = ProgressBar::hidden().with_style(style.progress_chars("=> "));
        Self(bar.with_message(title).with_finish(ProgressFinish::AndClear))
    }
}

impl Progress for Bar {
    fn set_total(&self, total: usize) {
        self.0.reset();
        self.0.set_length(total as u64);
    }

    fn advance(&self, count: usize) {
        self.set_position(self.0.position() + count as u64);
    }
}
