//! ONNX's operators: what each is called, when it exists, and how it lowers. A folder holds one family.
//!
//! Specifications: <https://onnx.ai/onnx/operators/>.

mod contrib;
mod control;
mod iterate;
mod math;
mod ml;
mod nn;
mod quantized;
mod refused;
mod retired;
mod shape;
mod signal;

use std::ops::RangeInclusive;
use std::sync::LazyLock;

use itertools::Itertools;
use rustc_hash::FxHashMap;
use webnnc_ir::{Builder, Result, Value, ensure, unsupported};

pub(crate) use self::control::List;
use self::quantized::minifloat;
pub(crate) use self::quantized::minifloat::{Minifloat, Minifloats};
pub(crate) use self::shape::masked::Masked;
pub(crate) use self::signal::Phases;
use crate::binding::Binding;
use crate::node::Node;
use crate::proto::NodeProto;

const FAMILIES: &[&[&[Operator]]] = &[
    math::TABLES,
    nn::TABLES,
    shape::TABLES,
    quantized::TABLES,
    control::TABLES,
    contrib::TABLES,
    ml::TABLES,
    &[signal::OPERATORS, retired::OPERATORS, refused::OPERATORS],
];

/// The last `ai.onnx` opset whose changes we know.
pub const NEWEST_OPSET: i64 = 29;

/// The end of advice that must suit someone who cannot export the model again.
pub(crate) const OR_CUT: &str = "or cut the node out with --outputs and --inputs";

/// As many inputs or outputs as the node has.
const MANY: usize = usize::MAX;

/// What an operator becomes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mapping {
    /// In its common forms, one of these WebNN operators. The first is the usual one.
    Direct(&'static [&'static str]),
    Decomposed,
    /// It is resolved at compile time.
    Folded,
    /// Only WebAssembly runs it, for this reason.
    Dynamic(&'static str),
    /// No back end runs it, for this reason.
    Refused(&'static str),
}

#[derive(Clone, Copy)]
enum Lowering {
    None,
    One(fn(&Builder, &Node) -> Result<Value>),
    Many(fn(&Builder, &Node) -> Result<Vec<Value>>),
    General(fn(&Builder, &Node) -> Result<Vec<Binding>>),
}

pub struct Operator {
    /// Empty for `ai.onnx`.
    pub domain: &'static str,
    pub name: &'static str,
    pub opsets: RangeInclusive<i64>,
    pub mapping: Mapping,
    inputs: RangeInclusive<usize>,
    max_outputs: usize,
    /// Whether no static graph holds it, whatever its inputs are.
    is_never_static: bool,
    lowering: Lowering,
}

/// Starts the description of an `ai.onnx` operator, from the opset that introduced it and its number of inputs.
const fn op(name: &'static str, since: i64, inputs: RangeInclusive<usize>) -> Operator {
    let (mapping, lowering, opsets) = (Mapping::Decomposed, Lowering::None, since..=NEWEST_OPSET);
    Operator { domain: "", name, opsets, mapping, inputs, max_outputs: 1, is_never_static: false, lowering }
}

/// Like [`op`], for ONNX Runtime's own domain, which has one opset.
const fn microsoft(name: &'static str, inputs: RangeInclusive<usize>) -> Operator {
    Operator { domain: "com.microsoft", opsets: 1..=1, ..op(name, 1, inputs) }
}

impl Operator {
    const fn direct(self, webnn: &'static [&'static str]) -> Self {
        Self { mapping: Mapping::Direct(webnn), ..self }
    }

    const fn folded(self) -> Self {
        Self { mapping: Mapping::Folded, ..self }
    }

    /// Its lowering is called for a static graph too, and must refuse all but the cases that one can hold.
    const fn dynamic(self, reason: &'static str) -> Self {
        Self { mapping: Mapping::Dynamic(reason), ..self }
    }

    const fn never_static(self, reason: &'static str) -> Self {
        Self { is_never_static: true, ..self.dynamic(reason) }
    }

    const fn refused(self, reason: &'static str) -> Self {
        Self { mapping: Mapping::Refused(reason), ..self }
    }

    const fn lower(self, lower: fn(&Builder, &Node) -> Result<Value>) -> Self {
        Self { lowering: Lowering::One(lower), ..self }
    }

    const fn lower_many(self, max_outputs: usize, lower: fn(&Builder, &Node) -> Result<Vec<Value>>) -> Self {
        Self { max_outputs, lowering: Lowering::Many(lower), ..self }
    }

    /// For operators whose results need not be tensors.
    const fn lower_bindings(
        self,
        max_outputs: usize,
        lower: fn(&Builder, &Node) -> Result<Vec<Binding>>,
    ) -> Self {
        Self { max_outputs, lowering: Lowering::General(lower), ..self }
    }

    /// The checks that need no input types, and so work after an earlier node has failed.
    pub(crate) fn check_signature(&self, g: &Builder, node: &NodeProto, opset: i64) -> Result<()> {
        let (name, first, last) = (self.name, self.opsets.start(), self.opsets.end());
        if let (Mapping::Refused(reason), Lowering::None) = (self.mapping, self.lowering) {
            return Err(refusal(reason));
        }
        if let (Mapping::Dynamic(reason), true) = (self.mapping, self.is_never_static) {
            ensure_dynamic(g, reason)?;
        }
        if !self.opsets.contains(&opset) {
            return Err(unsupported!(
                "the model has opset {opset}, but {name} is known from {first} to {last}"
            )
            .with_help(format!("look for a version of the model whose opset is in that range, {OR_CUT}")));
        }
        let (given, least, most) = (node.input.len(), self.inputs.start(), self.inputs.end());
        ensure!(given >= *least, "{name} takes at least {least} inputs, not {given}");
        ensure!(given <= *most, "{name} takes at most {most} inputs, not {given}");
        let (given, most) = (node.output.len(), self.max_outputs);
        ensure!(given <= most, "{name} has at most {most} outputs, not {given}");
        Ok(())
    }

    pub(crate) fn lower_node(&self, g: &Builder, n: &mut Node) -> Result<Vec<Binding>> {
        match n.minifloat(0) {
            _ if n.reads_masked() => shape::masked::lower(g, self, n),
            Some(format) if minifloat::is_moved_by(self) => format.moved(g, self, n),
            _ => self.apply(g, n),
        }
    }

    fn apply(&self, g: &Builder, n: &Node) -> Result<Vec<Binding>> {
        match self.lowering {
            Lowering::None => Err(webnnc_ir::internal!("{} has no lowering", self.name)),
            Lowering::One(lower) => Ok(vec![Binding::Tensor(lower(g, n)?)]),
            Lowering::Many(lower) => Ok(lower(g, n)?.into_iter().map(Binding::Tensor).collect()),
            Lowering::General(lower) => lower(g, n),
        }
    }
}

/// Refuses to go on in a static graph.
fn ensure_dynamic(g: &Builder, reason: &str) -> Result<()> {
    if g.may_be_dynamic() { Ok(()) } else { Err(refusal(reason)) }
}

fn refusal(reason: &str) -> webnnc_ir::Error {
    unsupported!("{reason}")
        .with_help("do this step in JavaScript: --outputs and --inputs cut the model around it")
}

/// The standard domain has two spellings.
pub(crate) fn canonical_domain(domain: &str) -> &str {
    if domain == "ai.onnx" { "" } else { domain }
}

/// Every operator that we know, family by family.
pub fn operators() -> impl Iterator<Item = &'static Operator> {
    FAMILIES.iter().copied().flatten().copied().flatten()
}

/// The operators that map directly to a WebNN operator, the usual one first.
pub fn counterparts(webnn: &str) -> Vec<&'static Operator> {
    let ranked = operators().filter_map(|operator| {
        let Mapping::Direct(names) = operator.mapping else { return None };
        let place = names.iter().position(|&name| name == webnn)?;
        let distance = strsim::levenshtein(&operator.name.to_lowercase(), &webnn.to_lowercase());
        let is_deprecated = *operator.opsets.end() < NEWEST_OPSET;
        Some(((operator.domain, is_deprecated, place, distance), operator))
    });
    ranked.sorted_by_key(|&(rank, _)| rank).map(|(_, operator)| operator).collect()
}

pub(crate) fn find(domain: &str, name: &str) -> Result<&'static Operator> {
    static BY_NAME: LazyLock<FxHashMap<(&str, &str), &Operator>> =
        LazyLock::new(|| operators().map(|operator| ((operator.domain, operator.name), operator)).collect());
    let by_name: &FxHashMap<(&str, &str), &'static Operator> = &BY_NAME;
    by_name.get(&(domain, name)).copied().ok_or_else(|| {
        let place = if domain.is_empty() { String::new() } else { format!(" in the domain {domain:?}") };
        unsupported!("webnnc has no operator {name:?}{place}")
            .with_help(format!("look for a version of the model with standard operators, {OR_CUT}"))
    })
}
