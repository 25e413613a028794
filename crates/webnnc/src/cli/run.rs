//! `webnnc run`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum};
use itertools::Itertools;
use webnnc_format::npy;
use webnnc_format::source::suggest;
use webnnc_ir::{Buffer, DType, NamedTensors, Tensor, Type, ensure, error};
use webnnc_onnx::proto::Message;

use super::files::Files;
use super::output;
use crate::error::{InFile, Result};
use crate::source::DeclaredInputs;
use crate::verify::reference::Reference;
use crate::{Options, source};

/// Evaluate an ONNX, .webnn or GraphJson model without a browser
#[derive(Args)]
#[command(after_help = "Examples:
  webnnc run model.onnx --input pixels=cat.npy -o out
  webnnc run model.webnn --input inputs.npz -o out --format npz")]
pub(super) struct Run {
    /// The model's file, or hf:OWNER/REPO[/FILE][@REVISION] on the Hugging Face Hub
    model: PathBuf,

    /// A .npy, .npz or .pb file. Without NAME, the file's own names count (repeatable)
    #[arg(long, value_name = "[NAME=]FILE", num_args = 1..)]
    input: Vec<String>,

    /// The folder for the outputs
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,

    /// NAME.npy or NAME.pb for each output, or all in outputs.npz
    #[arg(long, default_value = "npy")]
    format: Format,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    Npy,
    Npz,
    Pb,
}

impl Run {
    pub fn run(mut self) -> Result<()> {
        self.model = super::model::fetch(&self.model)?;
        let declared = source::declared_inputs(&self.model)?;
        let (mut inputs, mut sizes) = (NamedTensors::new(), Vec::new());
        for flag in &self.input {
            for (name, tensor) in read_flag(flag, &declared)? {
                let ty = declared.get(&name).ok_or_else(|| no_such_input(&name, &declared))?;
                let axes = ty.shape.iter().zip(tensor.shape());
                sizes.extend(axes.filter_map(|(dim, &size)| Some((dim.as_symbol()?, size as u64))));
                let tensor =
                    fitted(tensor, ty).map_err(|error| error.about(format_args!("the input {name:?}")))?;
                if inputs.insert(name.clone(), tensor).is_some() {
                    return Err(error!("the input {name:?} is given twice").into());
                }
            }
        }
        if let Some((name, ty)) = declared.required.iter().find(|(name, _)| !inputs.contains_key(*name)) {
            let error = error!("the input {name:?} is missing: it must be {ty}");
            return Err(error.with_help(format!("give --input {name}=FILE"))).in_file(&self.model);
        }
        // With the sizes pinned, a model whose structure depends on them runs too.
        let agreed =
            |(name, sizes): (&str, Vec<u64>)| Some((name.into(), sizes.into_iter().all_equal_value().ok()?));
        let shared_dims = sizes.into_iter().into_group_map().into_iter().filter_map(agreed).collect();
        let options = Options { shared_dims, ..Options::default() };
        let model = Reference::open(&self.model, &options)?;
        let inputs = model.defaults.complete(inputs).in_file(&self.model)?;
        self.write(&model.run(&inputs).in_file(&self.model)?)
    }

    fn write(&self, outputs: &NamedTensors) -> Result<()> {
        let (mut files, mut taken) = (Files::default(), BTreeSet::new());
        let mut lines = Vec::new();
        for (name, tensor) in outputs {
            let path = self.output.join(match self.format {
                Format::Npy => file_stem(name, &mut taken) + ".npy",
                Format::Pb => file_stem(name, &mut taken) + ".pb",
                Format::Npz => "outputs.npz".into(),
            });
            match self.format {
                Format::Npy => files.add(&path, |out| npy::write(out, tensor))?,
                Format::Pb => files.add(&path, |out| {
                    out.write_all(&webnnc_onnx::tensor_proto(name, tensor).encode_to_vec())
                })?,
                Format::Npz if lines.is_empty() => {
                    files.add(&path, |out| npy::write_archive(out, outputs))?
                }
                Format::Npz => {}
            }
            lines.push(format!("{name:?} {}: {}", tensor.ty(), path.display()));
        }
        files.commit()?;
        lines.into_iter().for_each(output::line);
        Ok(())
    }
}

/// The tensors that one `--input` gives. Names and paths may both hold `=`, so the model's names decide.
fn read_flag(flag: &str, declared: &DeclaredInputs) -> webnnc_ir::Result<Vec<(String, Tensor)>> {
    let mut cuts = flag.rmatch_indices('=').map(|(at, _)| (&flag[..at], &flag[at + 1..]));
    if let Some((name, file)) = cuts.find(|(name, _)| declared.get(name).is_some()) {
        let mut tensors = read_tensors(Path::new(file))?;
        let index = tensors.get_index_of(name).or((tensors.len() == 1).then_some(0));
        let tensor = index.and_then(|index| tensors.swap_remove_index(index));
        return Ok(vec![(name.into(), tensor.ok_or_else(|| error!("{file} has no array {name:?}"))?.1)]);
    }
    if let Some((name, _)) = flag.split_once('=').filter(|_| !Path::new(flag).exists()) {
        return Err(no_such_input(name, declared));
    }
    let named = read_tensors(Path::new(flag))?.into_iter().map(|(name, tensor)| {
        match declared.required.keys().exactly_one() {
            _ if declared.get(&name).is_some() => Ok((name, tensor)),
            Ok(only) if name.is_empty() => Ok((only.clone(), tensor)),
            _ if name.is_empty() => {
                Err(error!("{flag} does not name its input").with_help(format!("give it as NAME={flag}")))
            }
            _ => Err(no_such_input(&name, declared).about(flag)),
        }
    });
    named.collect()
}

fn no_such_input(name: &str, declared: &DeclaredInputs) -> webnnc_ir::Error {
    let names = declared.required.keys().chain(declared.initialized.keys());
    let error = suggest(error!("the model has no input {name:?}"), name, names.map(String::as_str));
    let required = declared.required.keys().map(|name| format!("{name:?}")).join(", ");
    error.with_help(format!("its inputs are [{required}]"))
}

/// A tensor that its file does not name has an empty name.
fn read_tensors(path: &Path) -> webnnc_ir::Result<NamedTensors> {
    let in_file = |error: webnnc_ir::Error| error.about(path.display());
    match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
        Some("npy") => Ok([(String::new(), npy::read(&Buffer::map(path)?).map_err(in_file)?)].into()),
        Some("npz") => npy::read_archive(&Buffer::map(path)?).map_err(in_file),
        Some("pb") => Ok([webnnc_onnx::read_tensor(path)?].into()),
        _ => Err(in_file(error!("a tensor's file must end in .npy, .npz or .pb"))),
    }
}

/// Converts a tensor only from the type that stands in for the declared one, and only exactly.
fn fitted(tensor: Tensor, ty: &Type) -> webnnc_ir::Result<Tensor> {
    let (given, wanted) = (tensor.dtype(), ty.dtype);
    if given != wanted && given != npy::carrier(wanted) && (given, wanted) != (DType::Bool, DType::U8) {
        let error = error!("it is {}, but must be {ty}", tensor.ty());
        return Err(error.with_help(format!("save it as {}", npy::carrier(wanted))));
    }
    let converted = tensor.cast(wanted);
    ensure!(converted.cast(given) == tensor, "it has values that {wanted} cannot hold");
    Ok(converted)
}

/// A name that is safe on any file system, and distinct even where case is ignored.
fn file_stem(name: &str, taken: &mut BTreeSet<String>) -> String {
    let safe: String = name
        .chars()
        .take(60)
        .map(|c| if c.is_alphanumeric() || "-.".contains(c) { c } else { '_' })
        .collect();
    let safe = if safe.is_empty() || safe.starts_with('.') { format!("_{safe}") } else { safe };
    let mut candidates = (1..).map(|count| if count == 1 { safe.clone() } else { format!("{safe}_{count}") });
    candidates.find(|candidate| taken.insert(candidate.to_lowercase())).unwrap_or_default()
}
