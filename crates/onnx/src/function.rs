//! Model-local functions: finding the one that a node calls, and handing it the node's attributes.

use std::borrow::Cow;
use std::iter::successors;

use rustc_hash::FxHashMap;
use webnnc_ir::{Origin, Result, bail, ensure, error};

use crate::Model;
use crate::ops::{self, canonical_domain};
use crate::proto::{AttributeProto, FunctionProto, GraphProto, NodeProto};
use crate::schedule::captures;
use crate::scope::origin;

/// By domain, name and overload.
pub(crate) struct Functions<'a>(FxHashMap<[&'a str; 3], &'a FunctionProto>);

impl<'a> Functions<'a> {
    /// A model cannot redefine a standard operator.
    pub fn of(model: &'a Model) -> Self {
        let keyed = (model.proto.functions.iter())
            .map(|each| ([canonical_domain(&each.domain), &each.name, &each.overload], each));
        Self(
            keyed
                .filter(|([domain, name, _], _)| !domain.is_empty() || ops::find("", name).is_err())
                .collect(),
        )
    }

    pub fn called_by<'n>(&'n self, node: &'n NodeProto) -> Option<&'n FunctionProto> {
        let functions: &FxHashMap<[&str; 3], &FunctionProto> = &self.0;
        functions.get(&[canonical_domain(&node.domain), &node.op_type, &node.overload]).copied()
    }
}

/// One use of a function, while its body is being lowered.
pub(crate) struct Call<'a> {
    pub function: &'a FunctionProto,
    pub node: &'a NodeProto,
    origin: Origin,
    outer: Option<&'a Call<'a>>,
}

impl<'a> Call<'a> {
    pub fn new(
        function: &'a FunctionProto,
        node: &'a NodeProto,
        origin: Origin,
        outer: Option<&'a Self>,
    ) -> Result<Self> {
        let name = &function.name;
        if successors(outer, |call| call.outer).any(|call| std::ptr::eq(call.function, function)) {
            return Err(error!("the function {name:?} is recursive, which ONNX forbids")
                .with_help("the file is not valid ONNX: ask its author to write the recursion as a Loop"));
        }
        let (given, most) = (node.input.len(), function.input.len());
        ensure!(given <= most, "the function {name:?} takes at most {most} inputs, not {given}");
        let (given, most) = (node.output.len(), function.output.len());
        ensure!(given <= most, "the function {name:?} has at most {most} outputs, not {given}");
        for attribute in &node.attribute {
            let defaulted = function.attribute_proto.iter().map(|default| &default.name);
            if !function.attribute.iter().chain(defaulted).any(|known| *known == attribute.name) {
                bail!("the function {name:?} has no attribute {:?}", attribute.name);
            }
            ensure!(
                attribute
                    .g
                    .as_deref()
                    .is_none_or(|graph| captures(graph).is_empty() && !has_references(graph)),
                "the graph {:?} is passed to a function, so it must not use names from outside itself",
                attribute.name
            );
        }
        Ok(Self { function, node, origin, outer })
    }

    /// A node of the body goes by the path of calls that led to it.
    pub fn origin_of(&self, node: &NodeProto) -> Origin {
        Origin::new(&node.op_type, format!("{}/{}", self.origin.name(), origin(node).name()), None)
    }

    /// A node of the body, with the caller's attributes or their defaults in place of references.
    /// A reference to an attribute that has neither goes, so that the operator's own default holds.
    pub fn with_attributes<'n>(&self, node: &'n NodeProto) -> Cow<'n, NodeProto> {
        if !node.attribute.iter().any(is_reference) {
            return Cow::Borrowed(node);
        }
        let resolve = |attribute: &AttributeProto| {
            if !is_reference(attribute) {
                return Some(attribute.clone());
            }
            let mut offered = self.node.attribute.iter().chain(&self.function.attribute_proto);
            let value = offered.find(|offer| offer.name == attribute.ref_attr_name)?;
            Some(AttributeProto { name: attribute.name.clone(), ..value.clone() })
        };
        Cow::Owned(NodeProto {
            attribute: node.attribute.iter().filter_map(resolve).collect(),
            ..node.clone()
        })
    }
}

pub(crate) fn is_reference(attribute: &AttributeProto) -> bool {
    !attribute.ref_attr_name.is_empty()
}

fn has_references(graph: &GraphProto) -> bool {
    let mut attributes = graph.node.iter().flat_map(|node| &node.attribute);
    attributes.any(|attribute| is_reference(attribute) || attribute.g.as_deref().is_some_and(has_references))
}
