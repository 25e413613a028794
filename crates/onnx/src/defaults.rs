//! Inputs that have an initializer. ONNX makes it their default, which a run may override.

use indexmap::IndexMap;
use itertools::{Itertools, izip};
use rustc_hash::FxHashSet;
use webnnc_ir::{Builder, DType, Dialect, Error, NamedTensors, Result, Tensor, Type, error};

use crate::cut::Cut;
use crate::model::weight_names;
use crate::proto::ValueInfoProto;
use crate::types::declared_type;
use crate::{ImportOptions, Model, shell_word, sparse};

/// Before this version of the format, every initializer had to be an input too.
const FIRST_IR_WITH_DEFAULTS: i64 = 4;

/// An exporter has listed its weights if this many initializers or more are inputs, and nearly all of them.
const SEVERAL: usize = 3;
const NEARLY_ALL_PERCENT: usize = 90;

/// Which defaults a run can override. The others become constants.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Overridable {
    /// Those with which [`Model::import_program`] succeeds.
    #[default]
    InProgram,
    /// Those with which [`Model::import`] succeeds, for a module that has only WebNN.
    InStaticGraph,
    /// None, where no loader would supply a default.
    Never,
}

/// What becomes of the inputs that have an initializer.
#[derive(Clone, Debug, Default)]
pub struct Defaults {
    /// Inputs of the graph, with the values that they take if they are not fed.
    pub optional: NamedTensors,
    /// No inputs of the graph, so that to feed one is an error.
    pub constants: IndexMap<String, Constancy>,
}

/// Why an input with an initializer is a constant.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Constancy {
    /// The exporter has listed its weights as inputs.
    ListedWeight,
    /// The model does not compile without its value, as with axes.
    NeededToCompile,
    /// [`ImportOptions`] say so.
    Requested,
}

impl Constancy {
    /// The error for feeding the input of this name.
    pub fn refusal(self, name: &str) -> Error {
        let flag = format!("--input-value {}=VALUE", shell_word(name));
        match self {
            Self::ListedWeight => error!("the input {name:?} is a weight, which cannot be fed")
                .with_help(format!("leave it out, or compile with --inputs {}", shell_word(name))),
            Self::NeededToCompile => error!("the input {name:?} is needed to compile, so it cannot be fed")
                .with_help(format!("leave it out, or compile with {flag}")),
            Self::Requested => error!("the input {name:?} was fixed at compile time, so it cannot be fed")
                .with_help(format!("leave it out, or compile with {flag}")),
        }
    }
}

impl Defaults {
    /// The inputs of a run, with the default of each that is not among those `fed`.
    pub fn complete(&self, mut fed: NamedTensors) -> Result<NamedTensors> {
        if let Some((name, constancy)) = self.constants.iter().find(|(name, _)| fed.contains_key(*name)) {
            return Err(constancy.refusal(name));
        }
        for (name, default) in &self.optional {
            fed.entry(name.clone()).or_insert_with(|| default.clone());
        }
        Ok(fed)
    }
}

/// An input with a default that is no listed weight.
pub(crate) struct Defaulted<'a> {
    pub name: &'a str,
    pub ty: Type,
    default: Tensor,
}

impl Model {
    /// The same options give [`Model::import`] and [`Model::import_program`] the same inputs. An input whose
    /// default does not have the sizes that are pinned is in neither list: it must be fed.
    pub fn defaults(&self, options: &ImportOptions) -> Result<Defaults> {
        let cut = Cut::new(self, options)?;
        let is_input = |name: &str| cut.inputs.iter().any(|&(input, _)| input == name);
        let is_fixed = |name: &str| cut.fixed.iter().any(|&(fixed, _)| fixed == name);
        let mut defaults = Defaults::default();
        for Defaulted { name, ty, default } in self.defaulted_inputs() {
            if cut.overridable.contains(&name) && is_input(name) && fits(&default, &options.pinned(&ty)) {
                defaults.optional.insert(name.into(), default);
            }
        }
        let lists_weights = self.lists_weights();
        for name in self.initialized_inputs().map(|input| input.name.as_str()) {
            let constancy = match options.overridable {
                _ if is_input(name) => continue,
                _ if lists_weights => Constancy::ListedWeight,
                _ if is_fixed(name) || cut.overridable.contains(&name) => Constancy::Requested,
                Overridable::Never => Constancy::Requested,
                _ => Constancy::NeededToCompile,
            };
            defaults.constants.insert(name.into(), constancy);
        }
        Ok(defaults)
    }

    /// The name and type of each input that has an initializer, whether or not it can be fed.
    pub fn initialized_input_types(&self) -> IndexMap<String, Type> {
        let typed = |input: &ValueInfoProto| {
            let ty = declared_type(input).ok().or_else(|| Some(self.initializer(&input.name)?.ty()))?;
            Some((input.name.clone(), ty))
        };
        self.initialized_inputs().filter_map(typed).collect()
    }

    fn initialized_inputs(&self) -> impl Iterator<Item = &ValueInfoProto> {
        let weights: FxHashSet<&str> = weight_names(&self.graph).collect();
        self.graph.input.iter().filter(move |input| weights.contains(&*input.name))
    }

    fn lists_weights(&self) -> bool {
        let listed = self.initialized_inputs().count();
        let all = weight_names(&self.graph).count();
        self.proto.ir_version < FIRST_IR_WITH_DEFAULTS
            || (listed >= SEVERAL && listed * 100 >= all * NEARLY_ALL_PERCENT)
    }

    /// Leaves out those that no page could feed, and those whose default contradicts their type.
    pub(crate) fn defaulted_inputs(&self) -> Vec<Defaulted<'_>> {
        if self.lists_weights() {
            return Vec::new();
        }
        let inputs = self.initialized_inputs().filter_map(|input| {
            let default = self.initializer(&input.name)?;
            let ty = declared_type(input).unwrap_or_else(|_| default.ty());
            let has_typed_array = !matches!(ty.dtype, DType::BF16 | DType::I4 | DType::U4);
            (has_typed_array && fits(&default, &ty)).then_some(Defaulted { name: &input.name, ty, default })
        });
        inputs.collect()
    }

    /// One that cannot be read is left for lowering to report.
    fn initializer(&self, name: &str) -> Option<Tensor> {
        if let Some(dense) = self.graph.initializer.iter().find(|proto| proto.name == name) {
            return self.storage.tensor(dense).ok();
        }
        let mut all_sparse = self.graph.sparse_initializer.iter();
        let proto =
            all_sparse.find(|proto| proto.values.as_ref().is_some_and(|values| values.name == name))?;
        let g = Builder::new(Dialect::Extended);
        g.force(sparse::lower(&g, &self.storage, proto).ok()?, "a default").ok()
    }

    /// The defaults that can be inputs together. Only lowering knows which values it needs, so this tries.
    pub(crate) fn overridable_inputs(&self, options: &ImportOptions) -> Vec<&str> {
        let compiles = |names: &[&str]| {
            Cut::overriding(self, options, names).is_ok_and(|cut| match options.overridable {
                Overridable::InProgram => self.program_of(options, &cut).is_ok(),
                Overridable::InStaticGraph => self.import_with(options, &cut, None).is_ok(),
                Overridable::Never => false,
            })
        };
        let names = self.defaulted_inputs().into_iter().map(|input| input.name).collect_vec();
        if names.is_empty() || compiles(&names) {
            return names;
        }
        let mut accepted = Vec::new();
        if options.overridable != Overridable::Never && compiles(&accepted) {
            accept_by_halves(&names, &mut accepted, &compiles);
        }
        accepted
    }
}

/// Adds to `accepted` what it can of some names that do not compile all together.
fn accept_by_halves<'a>(names: &[&'a str], accepted: &mut Vec<&'a str>, compiles: &dyn Fn(&[&str]) -> bool) {
    if names.len() < 2 {
        return;
    }
    for half in names.chunks(names.len().div_ceil(2)) {
        if compiles(&[accepted, half].concat()) {
            accepted.extend(half);
        } else {
            accept_by_halves(half, accepted, compiles);
        }
    }
}

fn fits(tensor: &Tensor, ty: &Type) -> bool {
    let mut axes = izip!(&ty.shape, tensor.shape());
    tensor.dtype() == ty.dtype
        && tensor.shape().len() == ty.rank()
        && axes.all(|(declared, &size)| declared.as_usize().is_none_or(|declared| declared == size))
}
