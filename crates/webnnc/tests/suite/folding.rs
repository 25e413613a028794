//! What disappears at compile time, and what must not.

use webnnc::Backend;
use webnnc::internal::{Pipeline, Source};
use webnnc_ir::{DType, Tensor, eval};
use webnnc_module::ModuleOptions;
use webnnc_opt::{Compression, Tuning};
use webnnc_webnn::Target;

use crate::support::*;

fn emitted(model: &Onnx) -> Vec<&'static str> {
    operators(&legalized(&model.import().unwrap(), &Target::portable()).unwrap())
}

fn weight_bytes(model: &Onnx) -> usize {
    weight_bytes_from(&Pipeline::new(Target::portable(), Backend::Webnn), model)
}

fn weight_bytes_from(pipeline: &Pipeline, model: &Onnx) -> usize {
    let graph = model.import().unwrap();
    let (module, _) = written(pipeline, Source::Graph(&graph), &ModuleOptions::default()).unwrap();
    files(module.path()).iter().filter(|(name, _)| name.ends_with(".bin")).map(|(_, bytes)| bytes.len()).sum()
}

#[test]
fn shape_arithmetic_disappears_even_with_open_dimensions() {
    let model = Onnx::new(17)
        .input("x", "float32[batch, length, 12]")
        .weight("first_two", Tensor::vector(vec![0_i64, 1]))
        .weight("heads", Tensor::vector(vec![3_i64, -1]))
        .node("Shape", &["x"], "shape")
        .node("Gather", &["shape", "first_two"], "leading")
        .node_with("Concat", &["leading", "heads"], &["target"], [int("axis", 0)])
        .node("Reshape", &["x", "target"], "y")
        .output("y");
    assert_eq!(emitted(&model), ["reshape"]);
    assert_eq!(model.import().unwrap().interface().outputs["y"].to_string(), "float32[batch, length, 3, 4]");
}

#[test]
fn a_lookup_folds_with_constant_indices_whatever_the_tables_size() {
    let table = random(&[20_000, 64], 1);
    let lookup = |model: Onnx| {
        model
            .weight("table", table.clone())
            .node("Gather", &["table", "ids"], "rows")
            .node("Add", &["x", "rows"], "y")
            .output("y")
    };
    let base = Onnx::new(17).input("x", "float32[40, 64]");

    let constant =
        lookup(base.clone().weight("ids", Tensor::vector((0..40_i64).map(|row| -row - 1).collect())));
    assert_eq!((emitted(&constant), weight_bytes(&constant)), (vec!["add"], 40 * 64 * 4));
    let zeros = tensors([("x", Tensor::new([40, 64], vec![0.0_f32; 40 * 64]))]);
    let rows = eval::run(&constant.import().unwrap(), &zeros).unwrap();
    let last_rows = table.elements::<f32>().rchunks(64).take(40).flatten().copied().collect();
    assert_close(&rows, &tensors([("y", Tensor::new([40, 64], last_rows))]));

    assert_eq!(emitted(&lookup(base.input("ids", "int64[40]"))), ["gather", "add"]);
}

#[test]
fn a_mask_is_never_expanded_into_the_download() {
    let model = Onnx::new(17)
        .input("x", "float32[1024, 1024]")
        .weight("shape", Tensor::vector(vec![1024_i64, 1024]))
        .weight("low", Tensor::new([], vec![f32::MIN]))
        .node("Expand", &["low", "shape"], "full")
        .node("Trilu", &["full"], "mask")
        .node("Add", &["x", "mask"], "y")
        .output("y");
    assert!(weight_bytes(&model) <= 2 * 1024 * 4);
}

#[test]
fn dead_and_repeated_nodes_go() {
    let model = Onnx::new(17)
        .input("x", "float32[4]")
        .node("Sin", &["x"], "a")
        .node("Sin", &["x"], "b")
        .node("NoSuchOperator", &["x"], "unused")
        .node("Sub", &["a", "b"], "y")
        .output("y");
    assert_eq!(emitted(&model), ["sin", "sub"]);
}

#[test]
fn equal_weights_are_stored_once() {
    let model = Onnx::new(17)
        .input("x", "float32[4096]")
        .weight("a", random(&[4096], 1))
        .weight("b", random(&[4096], 1))
        .node("Max", &["x", "a"], "raised")
        .node("Sub", &["b", "raised"], "y")
        .output("y");
    assert_eq!(weight_bytes(&model), 4096 * 4);
}

/// What a module for both back ends stores, and the most that one for either alone does.
fn shared_and_alone(target: &Target, model: &Onnx) -> [usize; 2] {
    let bytes = |backend| weight_bytes_from(&Pipeline::new(target.clone(), backend), model);
    [bytes(Backend::Both), bytes(Backend::Webnn).max(bytes(Backend::Wasm))]
}

#[test]
fn no_weight_is_stored_twice_in_any_type() {
    use DType::*;
    // A small weight is folded into whatever form a back end wants, and a large one is not.
    for (dtype, rows) in
        itertools::iproduct!([F64, F32, F16, BF16, I8, U8, I16, U16, I32, U32, I64, U64], [4, 64])
    {
        let count = rows * 64;
        let numbers = Tensor::new([rows, 64], (0..count).map(|index| (index % 101) as f64 + 0.1).collect());
        let model =
            Onnx::new(21).input("x", &format!("{}[{rows}, 64]", if dtype == BF16 { F32 } else { dtype }));
        let model = model.weight("table", numbers.cast(dtype));
        let model =
            model.node("CastLike", &["table", "x"], "weight").node("Add", &["x", "weight"], "y").output("y");
        let [shared, alone] = shared_and_alone(&Target::portable(), &model);
        assert!(
            shared <= alone && shared >= count,
            "{dtype}[{rows}, 64] takes {shared} bytes, and not {alone}"
        );
    }
}

#[test]
fn no_weight_of_a_product_is_stored_twice() {
    let bytes = Tensor::new([64, 32], (0..2048).map(|index| (index * 7 % 251) as u8).collect());
    let per_column = Tensor::vector((100..132).collect::<Vec<u8>>());
    let mut models = Vec::new();
    for zero_point in [Tensor::new([], vec![128_u8]), per_column] {
        let model =
            Onnx::new(21).input("x", "uint8[4, 64]").weight("w", bytes.clone()).weight("zero", zero_point);
        let model = model.node("MatMulInteger", &["x", "w", "", "zero"], "sums");
        models.push(model.clone().output("sums"));
        models.push(model.node_with("Cast", &["sums"], &["y"], [int("to", 1)]).output("y"));
    }
    // WebNN writes out the steps of one that is this long.
    let recurrent = Onnx::new(21).input("x", "float32[600, 1, 8]").weight("w", random(&[1, 64, 8], 1));
    let recurrent = recurrent.weight("r", random(&[1, 64, 16], 2));
    models.push(recurrent.node_with("LSTM", &["x", "w", "r"], &["y"], [int("hidden_size", 16)]).output("y"));
    for (index, model) in models.iter().enumerate() {
        let [shared, alone] = shared_and_alone(&Target::portable(), model);
        assert!(shared <= alone, "model {index} takes {shared} bytes, and not {alone}");
    }
}

#[test]
fn no_weight_is_stored_twice_in_another_shape_or_layout() {
    let limits =
        std::fs::read_to_string(workspace().join("crates/webnnc/tests/released/limits.json")).unwrap();
    let channels_first = Target::from_json(&limits.replace("nhwc", "nchw")).unwrap();
    let filter = random(&[8, 4, 3, 3], 1);
    let model = Onnx::new(21)
        .input("x", "float32[1, 4, 8, 8]")
        .input("flat", "float32[288]")
        .weight("filter", filter.clone())
        .weight("offsets", random(&[8, 6, 6], 2))
        .weight("same", Tensor::vector(random(&[8, 6, 6], 2).elements::<f32>().to_vec()))
        .weight("dense", random(&[288, 10], 3))
        .node("Conv", &["x", "filter"], "image")
        .node("Add", &["image", "offsets"], "moved")
        .node("Flatten", &["moved"], "row")
        .node("MatMul", &["row", "dense"], "y")
        .node("Mul", &["flat", "same"], "z");
    let model = model.output("y").output("z");
    for target in [Target::portable(), channels_first] {
        let [shared, alone] = shared_and_alone(&target, &model);
        assert!(shared <= alone, "{shared} bytes, and not {alone}");
    }
}

#[test]
fn a_bfloat16_weight_that_the_model_widens_is_compressed() {
    let model =
        Onnx::new(21).input("x", "float32[1, 64]").weight("w", random(&[64, 128], 1).cast(DType::BF16));
    let model =
        model.node_with("Cast", &["w"], &["wide"], [int("to", 1)]).node("MatMul", &["x", "wide"], "y");
    let tuning = Tuning { compression: Some(Compression::Int8), ..Tuning::default() };
    let pipeline = Pipeline { tuning, ..Pipeline::new(Target::portable(), Backend::Both) };
    // A byte for each weight, and a float16 scale for each block of 64.
    assert_eq!(weight_bytes_from(&pipeline, &model.output("y")), 64 * 128 + 2 * 128);
}

#[test]
fn a_scatter_of_every_element_to_its_own_place_is_its_updates() {
    let scatter = |order: [&str; 2]| {
        let model = Onnx::new(17).input("x", "float32[n, n]").input("updates", "float32[n, n]");
        let model =
            (0_i64..3).fold(model, |model, at| model.weight(&format!("at{at}"), Tensor::vector(vec![at])));
        let model = model
            .weight("zero", Tensor::new([], vec![0_i64]))
            .weight("one", Tensor::new([], vec![1_i64]))
            .node("Shape", &["x"], "shape")
            .node("Gather", &["shape", "zero"], "size")
            .node("Range", &["zero", "size", "one"], "line")
            .node("Unsqueeze", &["line", "at1"], "column")
            .node("Expand", &["column", "shape"], "down")
            .node("Expand", &["line", "shape"], "across")
            .node("Unsqueeze", &["down", "at2"], "rows")
            .node("Unsqueeze", &["across", "at2"], "columns")
            .node_with("Concat", &order, &["indices"], [int("axis", 2)])
            .node("ScatterND", &["x", "indices", "updates"], "y");
        operators(&model.output("y").import().unwrap()).contains(&"scatterND")
    };
    assert_eq!([scatter(["rows", "columns"]), scatter(["columns", "rows"])], [false, true]);
}
