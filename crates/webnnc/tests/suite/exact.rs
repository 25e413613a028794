//! Models on which a formula that is nearly right gives a result that is far off.

use itertools::Itertools;
use webnnc_webnn::Target;

use crate::support::cases::{Engine, check_sample};
use crate::support::{browser, python};

#[test]
fn delicate_models_have_their_right_values_on_both_back_ends() {
    let folder = tempfile::tempdir().unwrap();
    let mut browser = browser();
    python("exact_cases.py", [folder.path()]);

    let wasm = check_sample(&mut browser, folder.path(), Engine::Wasm, 1);
    wasm.assert_none_failed();
    assert_eq!(wasm.refused, []);

    let webnn = check_sample(&mut browser, folder.path(), Engine::Webnn(&Target::portable()), 1);
    webnn.assert_none_failed();
    let unexpected = webnn.refused.iter().filter(|(name, _)| !name.starts_with("dynamic_")).collect_vec();
    assert!(unexpected.is_empty(), "{unexpected:#?}");
}
