//! Models on which a formula that is nearly right gives a result that is far off.

use crate::support::cases::check_generated_everywhere;

#[test]
fn delicate_models_have_their_right_values_on_every_back_end() {
    check_generated_everywhere("exact_cases.py", 1);
}
