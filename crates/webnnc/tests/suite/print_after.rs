//! `compile --print-after`.

use crate::support::*;

fn compile(passes: &[&str]) -> Finished {
    let model = Onnx::new(17)
        .input("x", "float64[batch, 300]")
        .weight("w", random(&[300], 1).cast(webnnc_ir::DType::F64))
        .node_with("Mod", &["x", "w"], &["rest"], [int("fmod", 1)])
        .node("Less", &["rest", "x"], "y")
        .output("y");
    let flags = passes.iter().flat_map(|&pass| ["--print-after", pass]);
    let arguments: Vec<_> = ["compile", "model.onnx", "-o", "out"].into_iter().chain(flags).collect();
    webnnc(model.save().path(), &arguments)
}

fn headings(text: &str) -> Vec<&str> {
    text.lines().filter_map(|line| line.strip_prefix("# after ")).collect()
}

#[test]
fn a_dump_shows_composites_and_the_models_own_types() {
    let run = compile(&["simplify"]);
    assert_eq!(headings(&run.stdout), ["simplify"], "{run:?}");
    assert_mentions(
        &run.stdout,
        &["truncatedRemainder(x, w)", "# bool[batch, 300]", "w: f64[300] @weights("],
    );
}

#[test]
fn passes_are_printed_in_their_order_and_an_unknown_one_lists_them() {
    assert_eq!(headings(&compile(&["finish", "fuse"]).stdout), ["fuse", "finish"]);
    let (all, unknown) = (compile(&["all"]), compile(&["fold"]));
    let names = headings(&all.stdout);
    assert!(names.len() > webnnc_opt::PASSES.len() + webnnc_webnn::PASSES.len());
    assert_eq!(unknown.code, Some(2));
    assert_mentions(&unknown.stderr, &names);
}
