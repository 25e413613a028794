//! Running folders of cases in ONNX's test layout, in the evaluator and in the browser.

use std::path::{Path, PathBuf};

use itertools::Itertools;
use webnnc_browser::Browser;
use webnnc_ir::{Bindings, NamedTensors, eval};
use webnnc_onnx::{Blockers, ImportOptions, Model, read_tensor};
use webnnc_webnn::Target;

use super::{browser, compiled, difference, run_module};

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

/// Checks each case in `folder`. `WEBNNC_CASES` narrows them to the names that contain its text.
pub fn check_folder(folder: &Path, target: &Target) -> Tally {
    let filter = std::env::var("WEBNNC_CASES").unwrap_or_default();
    let cases =
        std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).filter(|case| case.is_dir());
    let (mut browser, mut tally) = (browser(), Tally::default());
    for case in cases.sorted().collect::<Vec<PathBuf>>() {
        let name = case.file_name().unwrap().to_string_lossy().into_owned();
        match name.contains(&filter).then(|| check(&mut browser, &case, target)) {
            None => {}
            Some(Ok(())) => tally.passed += 1,
            Some(Err(Trouble::Refused(why))) => tally.refused.push((name, why)),
            Some(Err(Trouble::Failed(why))) => tally.failed.push((name, why)),
        }
    }
    tally
}

fn read(case: &Path, side: &str) -> NamedTensors {
    let files = (0..).map(|index| case.join(format!("test_data_set_0/{side}_{index}.pb")));
    files.take_while(|file| file.exists()).map(|file| read_tensor(&file).unwrap()).collect()
}

fn check(browser: &mut Browser, case: &Path, target: &Target) -> Result<(), Trouble> {
    fn refusal(error: impl Into<Blockers>) -> Trouble {
        let blockers = error.into();
        let text = blockers.to_string();
        if blockers.errors.iter().any(|error| error.kind() == webnnc::ErrorKind::Internal) {
            Trouble::Failed(text)
        } else {
            Trouble::Refused(text)
        }
    }
    let (inputs, expected) = (read(case, "input"), read(case, "output"));
    let judge = |engine: &str, outputs: webnnc_ir::Result<NamedTensors>| {
        let problem =
            outputs.map_or_else(|error| Some(error.to_string()), |outputs| difference(&outputs, &expected));
        problem.map_or(Ok(()), |problem| Err(Trouble::Failed(format!("{engine}: {problem}"))))
    };

    let model = Model::open(&case.join("model.onnx")).map_err(refusal)?;
    let sizes = sizes(&model, &inputs);
    let import = |dims: Bindings| {
        let mut options = ImportOptions::default();
        options.dims.extend(dims);
        model.import(&options)
    };
    let pinned = import(sizes.clone()).map_err(refusal)?;
    judge("evaluator", eval::run(&pinned, &inputs))?;
    let module = compiled(&pinned, target).map_err(refusal)?;
    judge("browser", run_module(browser, module.path(), &Bindings::new(), &inputs))?;

    // With its dimensions left open a model may be refused, or may refuse these sizes, but not be wrong.
    let open = (!sizes.is_empty()).then(|| import(Bindings::new()).ok()).flatten();
    match open
        .and_then(|open| compiled(&open, target).ok())
        .map(|module| run_module(browser, module.path(), &sizes, &inputs))
    {
        Some(Err(error)) if error.message().starts_with("RangeError") => Ok(()),
        Some(outputs) => judge("browser, with dimensions bound late", outputs),
        None => Ok(()),
    }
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
