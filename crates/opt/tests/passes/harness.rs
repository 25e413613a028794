//! Text-in, text-out tests for any table of passes.
//!
//! `cases/PASS.NAME.webnn` goes through the table as far as `PASS`, which must change it. The result must
//! match `cases/PASS.NAME.snap`, and compute what the case does. `cargo insta review` updates snapshots.

use std::path::{Path, PathBuf};

use itertools::Itertools;
use webnnc_format::document::GraphFile;
use webnnc_format::source::Source;
use webnnc_format::text::listing;
use webnnc_ir::op::Leaf;
use webnnc_ir::{Builder, Dialect, Graph, NamedTensors, Op, Tensor, Type, eval};
use webnnc_opt::{Pass, run_passes};

/// The size that each open dimension is given.
const OPEN_SIZE: usize = 3;

/// How to run the cases of one pass.
pub struct Setup<C> {
    pub settings: C,
    /// Brings a case into the form that the table starts from.
    pub prepare: fn(Graph) -> Graph,
    /// The error allowed, as a share of the largest output.
    pub tolerance: f64,
}

pub fn check_table<C>(passes: &[Pass<C>], setup: impl Fn(&str) -> Setup<C>) {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/passes/cases");
    let files = std::fs::read_dir(&folder).unwrap().map(|entry| entry.unwrap().path());
    let name_of = |file: &PathBuf| file.file_stem().unwrap().to_str().unwrap().to_owned();
    let cases = files.filter(|file| file.extension().is_some_and(|extension| extension == "webnn")).sorted();
    let mut by_pass = cases.into_group_map_by(|file| name_of(file).split('.').next().unwrap().to_owned());

    for (index, pass) in passes.iter().enumerate() {
        let cases = by_pass.remove(pass.name).unwrap_or_else(|| panic!("the pass {} has no case", pass.name));
        for file in cases {
            let (name, Setup { settings, prepare, tolerance }) = (name_of(&file), setup(pass.name));
            let source = parse(&std::fs::read_to_string(&file).unwrap());
            let run = |passes, graph: &Graph| run_passes(passes, graph, &settings, &mut |_, _| {}).unwrap();
            let before = run(&passes[..index], &prepare(source.clone()));
            let after = run(&passes[index..=index], &before);

            let text = listing(&after).unwrap();
            assert_ne!(text, listing(&before).unwrap(), "{name} gives its pass nothing to do");
            assert_same_results(&name, &source, &after, tolerance);
            insta::with_settings!(
                { snapshot_path => &folder, prepend_module_to_snapshot => false, omit_expression => true },
                { insta::assert_snapshot!(name, text) }
            );
        }
    }
    assert!(by_pass.is_empty(), "these cases name no pass: {by_pass:?}");
}

/// A graph in the dialect that ONNX lowers to, if the text says `@extended`. Its `@weights` are random.
pub fn parse(text: &str) -> Graph {
    let lowered = GraphFile::parse(Source::new("case", text)).and_then(|file| file.lower(None));
    let lowered = lowered.unwrap_or_else(|error| panic!("{error}"));
    let dialect: Dialect = lowered.graph.dialect();
    let g = Builder::succeeding(&lowered.graph, dialect);
    let outputs = lowered.graph.replay(&g, |_, op| match op {
        Op::Leaf(Leaf::Input { name, ty }) if lowered.unbound.contains_key(&*name) => {
            Ok(vec![g.constant(random(&ty, g.node_count() as u64))?])
        }
        op => g.push_all(op),
    });
    let outputs = outputs.unwrap();
    g.finish(outputs)
}

fn sizes(ty: &Type) -> Vec<usize> {
    ty.shape.iter().map(|dim| dim.substitute(&|_| Some(OPEN_SIZE.into())).as_usize().unwrap()).collect()
}

/// Floats between -1 and 1, or small whole numbers.
fn random(ty: &Type, seed: u64) -> Tensor {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut draw = || if ty.dtype.is_float() { random.f64() * 2.0 - 1.0 } else { random.u8(0..8).into() };
    let shape = sizes(ty);
    Tensor::new(&*shape, (0..shape.iter().product()).map(|_| draw()).collect::<Vec<f64>>()).cast(ty.dtype)
}

/// Runs a graph whose ports may have other types and ranks than these tensors, as a module's loader does.
pub fn run_converting(graph: &Graph, inputs: &NamedTensors) -> NamedTensors {
    let converted = graph.inputs().iter().map(|port| {
        let ty = graph.ty(port.value);
        (port.name.clone(), inputs[&port.name].cast(ty.dtype).reshaped(sizes(ty)))
    });
    eval::run(graph, &converted.collect()).unwrap()
}

fn assert_same_results(case: &str, source: &Graph, result: &Graph, tolerance: f64) {
    let ports = source.inputs().iter().zip(1000..);
    let inputs = ports.map(|(port, seed)| (port.name.clone(), random(source.ty(port.value), seed))).collect();
    let actual = run_converting(result, &inputs);
    for (name, expected) in
        eval::run(source, &inputs).unwrap().iter().filter(|(_, tensor)| !tensor.is_empty())
    {
        let (actual, expected) = (actual[name].elements::<f64>(), expected.elements::<f64>());
        let peak = expected.iter().fold(0.0, |peak, x| x.abs().max(peak));
        let agrees = |(a, b): (&f64, &f64)| (a - b).abs() <= tolerance * peak || (a.is_nan() && b.is_nan());
        assert!(
            actual.iter().zip_eq(&*expected).all(agrees),
            "{case}: {name} is {actual:?}, not {expected:?}"
        );
    }
}
