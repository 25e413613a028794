//! Operator names, from ONNX to WebNN and back.

use std::ops::RangeInclusive;

use itertools::Itertools;
use webnnc_ir::op::signatures;
use webnnc_onnx::{Mapping, Operator};

/// What the compiler does with an ONNX operator.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Support {
    /// In its common forms it becomes one WebNN operator.
    Direct,
    /// It becomes several WebNN operators.
    Decomposed,
    /// It is resolved at compile time.
    Folded,
    /// WebNN cannot express it, for this reason, so it runs on WebAssembly.
    WebAssembly(&'static str),
    /// No back end runs it, for this reason.
    Refused(&'static str),
}

/// An ONNX operator that the compiler knows.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct OnnxOperator {
    /// Its name, as ONNX spells it.
    pub name: &'static str,
    /// `ai.onnx`, or another domain.
    pub domain: &'static str,
    /// The versions of its domain in which the compiler knows it.
    pub opsets: RangeInclusive<i64>,
    /// What becomes of it.
    pub support: Support,
    /// Its counterparts in WebNN, the usual one first. Only a direct operator has any.
    pub webnn: &'static [&'static str],
}

/// An operator that WebNN has, or once had.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct WebnnOperator {
    /// Its name, as `MLGraphBuilder` spells it.
    pub name: &'static str,
    /// Whether the specification no longer has it.
    pub is_dropped: bool,
    /// Its counterparts in ONNX, the usual one first. Without any, it takes several ONNX operators.
    pub onnx: Vec<OnnxOperator>,
}

/// Looks up an ONNX operator, in any letter case. Where two domains have the name, `ai.onnx` wins,
/// and a prefix such as `com.microsoft.` chooses the other.
///
/// ```
/// assert_eq!(webnnc::onnx_operator("clip").unwrap().webnn, ["clamp"]);
/// ```
pub fn onnx_operator(name: &str) -> Option<OnnxOperator> {
    onnx_operators().find(|operator| operator.is_called(name))
}

/// Looks up a WebNN operator, in any letter case.
///
/// ```
/// assert_eq!(webnnc::webnn_operator("triangular").unwrap().onnx[0].name, "Trilu");
/// ```
pub fn webnn_operator(name: &str) -> Option<WebnnOperator> {
    webnn_names().find(|known| known.eq_ignore_ascii_case(name)).map(WebnnOperator::new)
}

/// By domain, and then by name.
pub(crate) fn onnx_operators() -> impl Iterator<Item = OnnxOperator> {
    let sorted = webnnc_onnx::operators().sorted_by_key(|each| (each.domain, each.name.to_lowercase()));
    sorted.map(OnnxOperator::new)
}

pub(crate) fn webnn_operators() -> impl Iterator<Item = WebnnOperator> {
    webnn_names().map(WebnnOperator::new)
}

fn webnn_names() -> impl Iterator<Item = &'static str> {
    let current = signatures().into_iter().map(|signature| signature.name);
    let mapped = onnx_operators().flat_map(|operator| operator.webnn).copied();
    current.chain(mapped).unique().sorted_by_key(|name| name.to_lowercase())
}

pub(crate) fn is_dropped(name: &str) -> bool {
    signatures().iter().all(|signature| signature.name != name)
}

impl OnnxOperator {
    fn new(operator: &Operator) -> Self {
        let (support, webnn) = match operator.mapping {
            Mapping::Direct(names) => (Support::Direct, names),
            Mapping::Decomposed => (Support::Decomposed, &[][..]),
            Mapping::Folded => (Support::Folded, &[][..]),
            Mapping::Dynamic(reason) => (Support::WebAssembly(reason), &[][..]),
            Mapping::Refused(reason) => (Support::Refused(reason), &[][..]),
        };
        let domain = if operator.domain.is_empty() { "ai.onnx" } else { operator.domain };
        Self { name: operator.name, domain, opsets: operator.opsets.clone(), support, webnn }
    }

    pub(crate) fn is_called(&self, name: &str) -> bool {
        name.eq_ignore_ascii_case(self.name)
            || name.eq_ignore_ascii_case(&format!("{}.{}", self.domain, self.name))
    }
}

impl WebnnOperator {
    fn new(name: &'static str) -> Self {
        let onnx = webnnc_onnx::counterparts(name).into_iter().map(OnnxOperator::new).collect();
        Self { name, is_dropped: is_dropped(name), onnx }
    }
}
