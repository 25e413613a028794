//! Where a back end's time goes, for a reader.

use std::fmt;

use indexmap::IndexMap;
use webnnc_browser::KernelTime;

/// How many nodes are listed. The JSON has every call.
const SHOWN: usize = 10;

pub(super) fn write(f: &mut fmt::Formatter, calls: &[KernelTime]) -> fmt::Result {
    let total: f64 = calls.iter().map(|call| call.ms).sum();
    let mut table = |title: &str, subject: &dyn Fn(&KernelTime) -> String| {
        let mut times: IndexMap<String, f64> = IndexMap::new();
        calls.iter().for_each(|call| *times.entry(subject(call)).or_default() += call.ms);
        write!(f, "\n  time by {title}")?;
        times.sorted_by(|_, a, _, b| b.total_cmp(a)).take(SHOWN).try_for_each(|(subject, ms)| {
            let share = 100.0 * ms / total.max(f64::MIN_POSITIVE);
            write!(f, "\n    {share:5.1}% {ms:9.2} ms  {subject}")
        })
    };
    table("kernel", &|call| call.kernel.clone())?;
    table("node", &|call| format!("{} {:?}", call.operator.escape_debug(), call.node))
}
