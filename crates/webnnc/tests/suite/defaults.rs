//! Inputs that have an initializer: optional ones, and those that stay constants.

use itertools::Itertools;
use webnnc_format::npy;
use webnnc_ir::{Buffer, Tensor, eval};
use webnnc_onnx::proto::Message;
use webnnc_onnx::{Constancy, Defaults, ImportOptions, Model, Overridable};

use crate::support::{Onnx, assert_mentions, tensors, webnnc};

fn floats(values: &[f32]) -> Tensor {
    Tensor::vector(values.to_vec())
}

fn opened(model: &Onnx) -> Model {
    Model::open(&model.save().path().join("model.onnx")).unwrap()
}

fn optional(defaults: &Defaults) -> Vec<&str> {
    defaults.optional.keys().map(String::as_str).collect()
}

fn constants(defaults: &Defaults) -> Vec<(&str, Constancy)> {
    defaults.constants.iter().map(|(name, &constancy)| (name.as_str(), constancy)).collect()
}

/// The sum of `x` and of some weights of 1, the first `listed` of which are inputs too.
fn sum_of_weights(count: usize, listed: usize) -> Onnx {
    let names = (0..count).map(|index| format!("w{index}")).collect_vec();
    let model = Onnx::new(21).input("x", "float32[2]");
    let model = names.iter().fold(model, |model, name| model.weight(name, floats(&[1.0, 1.0])));
    let model = names[..listed].iter().fold(model, |model, name| model.input(name, "float32[2]"));
    model.node("Sum", &names.iter().map(String::as_str).chain(["x"]).collect_vec(), "y").output("y")
}

/// Scales `x`, reshapes it and sums over some axes. Each of the three steps has a default.
fn three_steps() -> Onnx {
    Onnx::new(21)
        .input("x", "float32[4]")
        .input("gain", "float32[n]")
        .input("shape", "int64[2]")
        .input("axes", "int64[1]")
        .weight("gain", floats(&[2.0]))
        .weight("shape", Tensor::vector(vec![2_i64, 2]))
        .weight("axes", Tensor::vector(vec![1_i64]))
        .weight("offset", floats(&[0.5]))
        .node("Mul", &["x", "gain"], "scaled")
        .node("Reshape", &["scaled", "shape"], "rows")
        .node("ReduceSum", &["rows", "axes"], "sums")
        .node("Add", &["sums", "offset"], "y")
        .output("y")
}

#[test]
fn weights_stay_constants_only_where_several_and_nearly_all_are_listed() {
    for (count, listed, are_weights) in
        [(1, 1, false), (2, 2, false), (3, 3, true), (10, 9, true), (10, 5, false)]
    {
        let defaults = opened(&sum_of_weights(count, listed)).defaults(&ImportOptions::default()).unwrap();
        let expected = if are_weights { [0, listed] } else { [listed, 0] };
        assert_eq!([defaults.optional.len(), defaults.constants.len()], expected, "{listed} of {count}");
    }
}

#[test]
fn an_old_format_has_no_defaults() {
    let mut proto = sum_of_weights(1, 1).proto();
    proto.ir_version = 3;
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, proto.encode_to_vec()).unwrap();
    let defaults = Model::open(file.path()).unwrap().defaults(&ImportOptions::default()).unwrap();
    assert_eq!(constants(&defaults), [("w0", Constancy::ListedWeight)]);
}

#[test]
fn a_default_is_a_constant_only_where_compiling_needs_it() {
    let model = opened(&three_steps());
    let defaults =
        |overridable| model.defaults(&ImportOptions { overridable, ..ImportOptions::default() }).unwrap();
    assert_eq!(optional(&defaults(Overridable::InProgram)), ["gain", "shape"]);
    assert_eq!(constants(&defaults(Overridable::InProgram)), [("axes", Constancy::NeededToCompile)]);
    assert_eq!(optional(&defaults(Overridable::InStaticGraph)), ["gain"]);
    assert_eq!(defaults(Overridable::Never).constants.len(), 3);
}

#[test]
fn a_value_that_is_fed_overrides_the_default_at_any_declared_size() {
    let model = opened(&three_steps());
    let options = ImportOptions::default();
    let defaults = model.defaults(&options).unwrap();
    let program = model.import_program(&options).unwrap();
    let run = |fed| eval::run_cases(&program.cases, &defaults.complete(fed).unwrap()).unwrap()["y"].clone();
    let x = ("x", floats(&[1.0, 2.0, 3.0, 4.0]));
    assert_eq!(run(tensors([x.clone()])), Tensor::new([2, 1], vec![6.5_f32, 14.5]));
    let gain = ("gain", floats(&[1.0, 0.0, 0.0, 1.0]));
    let shape = ("shape", Tensor::vector(vec![1_i64, 4]));
    assert_eq!(run(tensors([x, gain, shape])), Tensor::new([1, 1], vec![5.5_f32]));
}

#[test]
fn a_default_can_be_fixed_at_another_value() {
    let model = opened(&three_steps());
    let values = vec![("axes".into(), "0".into()), ("shape".into(), "1,4".into())];
    let options = ImportOptions { values, ..ImportOptions::default() };
    assert_eq!(optional(&model.defaults(&options).unwrap()), ["gain"]);
    assert_eq!(model.import(&options).unwrap().interface().outputs["y"].to_string(), "float32[1, 4]");
}

#[test]
fn verify_uses_a_default_and_its_sizes() {
    let finished = webnnc(three_steps().save().path(), &["verify", "model.onnx", "--backend", "both"]);
    assert_eq!(finished.code, Some(0), "{finished:?}");
    assert_mentions(&finished.stdout, &[r#""y" float32[2, 1]"#]);
}

#[test]
fn run_takes_a_default_or_its_override_and_refuses_a_weight() {
    let run = |model: Onnx, flags: &[&str]| {
        let folder = model.save();
        let mut file = std::fs::File::create(folder.path().join("v.npy")).unwrap();
        npy::write(&mut file, &floats(&[3.0, 4.0])).unwrap();
        let arguments = [&["run", "model.onnx", "-o", "out", "--input", "v.npy"], flags].concat();
        let finished = webnnc(folder.path(), &arguments);
        let result = Buffer::map(&folder.path().join("out/y.npy"));
        result.map(|bytes| npy::read(&bytes).unwrap()).map_err(|_| finished.stderr)
    };
    assert_eq!(run(sum_of_weights(1, 1), &[]), Ok(floats(&[4.0, 5.0])));
    assert_eq!(run(sum_of_weights(1, 1), &["w0=v.npy"]), Ok(floats(&[6.0, 8.0])));
    let refusal = run(sum_of_weights(3, 3), &["w0=v.npy"]).unwrap_err();
    assert_mentions(&refusal, &[r#""w0" is a weight"#, "leave it out"]);
}
