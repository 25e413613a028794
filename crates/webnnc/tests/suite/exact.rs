//! Models on which a formula that is nearly right gives a result that is far off.

use itertools::Itertools;
use webnnc_webnn::Target;

use crate::support::cases::{Engine, check_sample};
use crate::support::{browser, python};

#[test]
fn delicate_models_have_their_right_values_on_every_back_end() {
    let folder = tempfile::tempdir().unwrap();
    let mut browser = browser();
    python("exact_cases.py", [folder.path()]);

    for engine in [Engine::Wasm, Engine::Webgpu] {
        let tally = check_sample(&mut browser, folder.path(), engine, 1);
        tally.assert_none_failed();
        assert_eq!(tally.refused, []);
    }

    let webnn = check_sample(&mut browser, folder.path(), Engine::Webnn(&Target::portable()), 1);
    webnn.assert_none_failed();
    let unexpected = webnn.refused.iter().filter(|(name, _)| !name.starts_with("dynamic_")).collect_vec();
    assert!(unexpected.is_empty(), "{unexpected:#?}");
}
