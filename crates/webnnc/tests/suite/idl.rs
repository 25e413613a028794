//! The operator table against the specification's IDL.

use std::collections::BTreeSet;

use itertools::Itertools;
use serde_json::Value;
use webnnc_ir::op::{Place, signatures};

use crate::support::workspace;

/// For each builder method, its positional arguments and the members of its options.
const READ_IDL: &str = "
    const all = await (await import('@webref/idl')).default.parseAll();
    const members = (name) => all.webnn.filter((each) => each.name === name).flatMap((each) => each.members);
    const methods = members('MLGraphBuilder').filter(({ arguments: list }) => list.at(-1)?.name === 'options');
    console.log(JSON.stringify(Object.fromEntries(methods.map(({ name, arguments: list }) => [name, [
        list.slice(0, -1).map((each) => each.name),
        members(list.at(-1).idlType.idlType).map((each) => each.name).filter((each) => each !== 'label').sort(),
    ]]))));";

#[test]
fn every_operator_has_the_idls_arguments_and_options() {
    let node = std::process::Command::new("node")
        .current_dir(workspace())
        .args(["--input-type=module", "-e", READ_IDL])
        .output()
        .unwrap();
    assert!(node.status.success(), "run `cargo xtask setup`\n{}", String::from_utf8_lossy(&node.stderr));
    let idl: serde_json::Map<String, Value> = serde_json::from_slice(&node.stdout).unwrap();

    let ours = signatures();
    assert_eq!(
        ours.iter().map(|op| op.name).collect::<BTreeSet<_>>(),
        idl.keys().map(String::as_str).collect()
    );
    for op in ours {
        let names = |positional| {
            op.parameters
                .iter()
                .filter(move |each| (each.place == Place::Positional) == positional)
                .map(|each| each.name)
        };
        assert_eq!(
            serde_json::json!([names(true).collect_vec(), names(false).sorted().collect_vec()]),
            idl[op.name],
            "{}",
            op.name
        );
    }
}
