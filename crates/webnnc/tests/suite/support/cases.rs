//! Running folders of cases in ONNX's test layout, in the evaluator and in the browser.

use std::path::{Path, PathBuf};

use itertools::Itertools;
use webnnc::internal::Source;
use webnnc_browser::Browser;
use webnnc_ir::{Bindings, Graph, NamedTensors, eval};
use webnnc_onnx::{Blockers, ImportOptions, Model, read_tensor};
use webnnc_webnn::Target;

use super::build_graph::Converted;
use super::wasm::{run_on_wasm, run_on_webgpu, simd_variants};
use super::webgpu::validate_shaders;
use super::{
    browser, compiled, compiled_to_wasm, compiled_to_webgpu, difference_past, exceptions, python, run_module,
};

#[derive(Debug, Default)]
pub struct Tally {
    pub passed: usize,
    /// Each case's name and the compiler's error.
    pub refused: Vec<(String, String)>,
    /// Each case's name and what went wrong. All are bugs.
    pub failed: Vec<(String, String)>,
}

impl Tally {
    #[track_caller]
    pub fn assert_none_failed(&self) {
        assert!(
            self.failed.is_empty(),
            "\n{}",
            self.failed.iter().map(|(name, why)| format!("{name}: {why}")).join("\n")
        );
        assert!(self.passed > 0, "no case passed");
    }
}

enum Trouble {
    Refused(String),
    Failed(String),
}

/// What a folder's cases are checked on.
#[derive(Clone, Copy)]
pub enum Engine<'a> {
    /// The front end alone, with its sizes pinned.
    Evaluator,
    Webnn(&'a Target),
    /// Both variants of the kernels, where they differ.
    Wasm,
    Webgpu,
    /// `convert-onnx`, and then `emit-js`.
    BuildGraph,
}

/// Checks each case in `folder` on WebNN.
pub fn check_folder(folder: &Path, target: &Target) -> Tally {
    check_sample(&mut browser(), folder, Engine::Webnn(target), 1)
}

/// Checks the cases that a script writes on WebNN and on WebAssembly, neither of which may refuse one.
pub fn check_generated(script: &str) {
    let (folder, mut browser) = (tempfile::tempdir().unwrap(), browser());
    python(script, [folder.path()]);
    for engine in [Engine::Webnn(&Target::portable()), Engine::Wasm] {
        let tally = check_sample(&mut browser, folder.path(), engine, 1);
        tally.assert_none_failed();
        assert_eq!(tally.refused, []);
    }
}

/// The same, and one case in every `gpu_stride` on WebGPU too. WebNN may refuse those whose names start with `dynamic_`.
pub fn check_generated_everywhere(script: &str, gpu_stride: usize) {
    let folder = tempfile::tempdir().unwrap();
    let mut browser = browser();
    python(script, [folder.path()]);

    for (engine, stride) in [(Engine::Wasm, 1), (Engine::Webgpu, gpu_stride)] {
        let tally = check_sample(&mut browser, folder.path(), engine, stride);
        tally.assert_none_failed();
        assert_eq!(tally.refused, []);
    }

    let webnn = check_sample(&mut browser, folder.path(), Engine::Webnn(&Target::portable()), 1);
    webnn.assert_none_failed();
    let unexpected = webnn.refused.iter().filter(|(name, _)| !name.starts_with("dynamic_")).collect_vec();
    assert!(unexpected.is_empty(), "{unexpected:#?}");
}

/// Checks one case in every `stride`. `WEBNNC_CASES` narrows them to the names that contain its text.
pub fn check_sample(browser: &mut Browser, folder: &Path, engine: Engine, stride: usize) -> Tally {
    let filter = std::env::var("WEBNNC_CASES").unwrap_or_default();
    let name = |case: &PathBuf| case.file_name().unwrap().to_string_lossy().into_owned();
    let cases = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let mut tally = Tally::default();
    for case in cases.filter(|case| case.is_dir() && name(case).contains(&filter)).sorted().step_by(stride) {
        let outcome = Model::open(&case.join("model.onnx")).map_err(refusal).and_then(|model| match engine {
            Engine::Evaluator => check_pinned(&model, &with_defaults(&model, &case)[0]).map(drop),
            Engine::Webnn(target) => check_webnn(browser, &model, &with_defaults(&model, &case), target),
            Engine::Wasm => check_wasm(browser, &model, &with_defaults(&model, &case)),
            Engine::Webgpu => check_webgpu(browser, &model, &with_defaults(&model, &case)),
            Engine::BuildGraph => check_build_graph(browser, &case, &model, &data_sets(&case)[0]),
        });
        match outcome {
            Ok(()) => tally.passed += 1,
            Err(Trouble::Refused(why)) => tally.refused.push((name(&case), why)),
            Err(Trouble::Failed(why)) => tally.failed.push((name(&case), why)),
        }
    }
    tally
}

struct DataSet {
    inputs: NamedTensors,
    expected: NamedTensors,
    tolerance: f64,
}

impl DataSet {
    fn judge(&self, engine: &str, outputs: webnnc_ir::Result<NamedTensors>) -> Result<(), Trouble> {
        let difference = |outputs| difference_past(self.tolerance, &outputs, &self.expected);
        let problem = outputs.map_or_else(|error| Some(error.to_string()), difference);
        problem.map_or(Ok(()), |problem| Err(Trouble::Failed(format!("{engine}: {problem}"))))
    }
}

fn data_sets(case: &Path) -> Vec<DataSet> {
    let read = |folder: &Path, side: &str| {
        let files = (0..).map(|index| folder.join(format!("{side}_{index}.pb")));
        files.take_while(|file| file.exists()).map(|file| read_tensor(&file).unwrap()).collect()
    };
    let folders =
        (0..).map(|index| case.join(format!("test_data_set_{index}"))).take_while(|folder| folder.exists());
    let tolerance = exceptions::tolerance(&case.file_name().unwrap().to_string_lossy());
    folders
        .map(|folder| DataSet {
            inputs: read(&folder, "input"),
            expected: read(&folder, "output"),
            tolerance,
        })
        .collect()
}

/// The data sets, each with the defaults of the inputs that it does not feed.
fn with_defaults(model: &Model, case: &Path) -> Vec<DataSet> {
    let defaults = model.defaults(&ImportOptions::default()).unwrap_or_default();
    let complete = |data: DataSet| DataSet { inputs: defaults.complete(data.inputs).unwrap(), ..data };
    data_sets(case).into_iter().map(complete).collect()
}

fn refusal(error: impl Into<Blockers>) -> Trouble {
    let blockers = error.into();
    let text = blockers.to_string();
    if blockers.errors.iter().any(|error| error.kind() == webnnc::ErrorKind::Internal) {
        Trouble::Failed(text)
    } else {
        Trouble::Refused(text)
    }
}

fn check_pinned(model: &Model, data: &DataSet) -> Result<Graph, Trouble> {
    let options = ImportOptions { dims: sizes(model, &data.inputs), ..ImportOptions::default() };
    let pinned = model.import(&options).map_err(refusal)?;
    data.judge("evaluator", eval::run(&pinned, &data.inputs))?;
    Ok(pinned)
}

fn check_webnn(
    browser: &mut Browser,
    model: &Model,
    data_sets: &[DataSet],
    target: &Target,
) -> Result<(), Trouble> {
    let data = &data_sets[0];
    let module = compiled(&check_pinned(model, data)?, target).map_err(refusal)?;
    data.judge("browser", run_module(browser, module.path(), &Bindings::new(), &data.inputs))?;

    if sizes(model, &data.inputs).is_empty() {
        return Ok(());
    }
    let open = model
        .import(&ImportOptions::default())
        .map_err(refusal)
        .and_then(|open| compiled(&open, target).map_err(refusal));
    let module = match open {
        Err(Trouble::Refused(why)) => return excuse_for_open_sizes(&why),
        module => module?,
    };
    data_sets.iter().try_for_each(|data| {
        match run_module(browser, module.path(), &sizes(model, &data.inputs), &data.inputs) {
            Err(error) if error.message().starts_with("RangeError") => excuse_for_open_sizes(error.message()),
            outputs => data.judge("browser, with dimensions bound late", outputs),
        }
    })
}

/// With its dimensions left open, a model or its sizes may be refused for a listed reason.
fn excuse_for_open_sizes(refusal: &str) -> Result<(), Trouble> {
    if exceptions::is_expected_with_open_sizes(refusal) {
        return Ok(());
    }
    Err(Trouble::Failed(format!("with open sizes, a refusal that exceptions.rs does not list: {refusal}")))
}

fn check_build_graph(
    browser: &mut Browser,
    case: &Path,
    model: &Model,
    data: &DataSet,
) -> Result<(), Trouble> {
    let converted = Converted::new(&case.join("model.onnx"), &sizes(model, &data.inputs)).map_err(refusal)?;
    data.judge("browser", converted.run(browser, &data.inputs, &data.expected))
}

/// With nothing pinned, and every data set in a row on one loaded module.
fn check_wasm(browser: &mut Browser, model: &Model, data_sets: &[DataSet]) -> Result<(), Trouble> {
    let options = ImportOptions::default();
    let program = model.import_program(&options).map_err(refusal)?;
    data_sets
        .iter()
        .try_for_each(|data| data.judge("evaluator", eval::run_cases(&program.cases, &data.inputs)))?;
    let module = compiled_to_wasm(Source::Onnx(model, &options)).map_err(refusal)?;
    let inputs = data_sets.iter().map(|data| &data.inputs).collect_vec();
    for plain_simd in simd_variants(module.path()) {
        let engine = if plain_simd { "WebAssembly with plain SIMD" } else { "WebAssembly" };
        let runs = run_on_wasm(browser, module.path(), &inputs, plain_simd);
        let runs = runs.map_err(|error| Trouble::Failed(format!("{engine}: {error}")))?;
        data_sets.iter().zip(runs).try_for_each(|(data, outputs)| data.judge(engine, Ok(outputs)))?;
    }
    Ok(())
}

/// As on WebAssembly.
fn check_webgpu(browser: &mut Browser, model: &Model, data_sets: &[DataSet]) -> Result<(), Trouble> {
    let module = compiled_to_webgpu(Source::Onnx(model, &ImportOptions::default())).map_err(refusal)?;
    validate_shaders(module.path());
    let inputs = data_sets.iter().map(|data| &data.inputs).collect_vec();
    let runs = run_on_webgpu(browser, module.path(), &inputs);
    let runs = runs.map_err(|error| Trouble::Failed(format!("WebGPU: {error}")))?;
    data_sets.iter().zip(runs).try_for_each(|(data, outputs)| data.judge("WebGPU", Ok(outputs)))
}

/// The named dimensions' sizes in these inputs.
fn sizes(model: &Model, inputs: &NamedTensors) -> Bindings {
    let mut sizes = Bindings::new();
    for (info, tensor) in model.graph().input.iter().filter_map(|info| Some((info, inputs.get(&info.name)?)))
    {
        let declared = info
            .r#type
            .iter()
            .flat_map(|ty| &ty.tensor_type)
            .flat_map(|ty| &ty.shape)
            .flat_map(|shape| &shape.dim);
        for (axis, (dim, &size)) in
            declared.zip(tensor.shape()).enumerate().filter(|(_, (dim, _))| dim.dim_value.is_none())
        {
            let name = if dim.dim_param.is_empty() {
                format!("{}_dim{axis}", info.name)
            } else {
                dim.dim_param.clone()
            };
            sizes.insert(name, size as u64);
        }
    }
    sizes
}
