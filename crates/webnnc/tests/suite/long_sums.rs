//! Sums of many terms on WebNN, against NumPy's in float64.

use webnnc_webnn::Target;

use crate::support::cases::{Engine, check_sample};
use crate::support::{browser, python};

#[test]
fn long_sums_do_not_drift() {
    let folder = tempfile::tempdir().unwrap();
    python("long_sum_cases.py", [folder.path()]);
    let tally = check_sample(&mut browser(), folder.path(), Engine::Webnn(&Target::portable()), 1);
    tally.assert_none_failed();
    assert_eq!(tally.refused, []);
}
