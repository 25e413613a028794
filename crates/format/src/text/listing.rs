//! A graph of any dialect as text for a person: `.webnn`, with comments for what that leaves implicit.

use std::fmt;

use itertools::Itertools;
use rustc_hash::FxHashMap;
use webnnc_ir::op::Leaf;
use webnnc_ir::{Constant, Graph, Number, Op, Result, Stage, Tensor, Type};

use super::short_name;
use crate::document::{Description, Init, Literal, Style};

/// Each node is followed by its types, and each small constant by its values. Weights are only named, and
/// an operator that WebNN lacks is shown as it is, so the text need not be a valid file.
pub fn listing(graph: &Graph) -> Result<String> {
    named_listing(graph, None)
}

/// The branches and bodies follow the graph that holds them, each as a graph named after its node.
fn named_listing(graph: &Graph, name: Option<String>) -> Result<String> {
    let Description { mut document, tensors, .. } =
        Description::new(graph, Style { inline_weights: false, portable_names: true })?;
    let statements = || {
        graph.nodes().map(|(_, node)| node).filter(|node| match node.op {
            Op::Leaf(Leaf::Input { .. }) => false,
            Op::Leaf(_) => node.stage != Stage::Compile,
            _ => true,
        })
    };
    let (prefix, mut inner) = (name.as_ref().map_or(String::new(), |name| format!("{name}.")), Vec::new());
    for (statement, node) in
        document.nodes.iter_mut().zip(statements()).filter(|(_, node)| node.op.is_dynamic())
    {
        statement.options.retain(|(key, _)| !["branches", "body", "types"].contains(&key.value.as_str()));
        for (role, region) in node.op.named_regions() {
            let name = format!("{prefix}{}.{role}", statement.id.as_str());
            statement.options.push((role.to_owned().into(), Literal::string(&name).into()));
            inner.push(named_listing(region, Some(name))?);
        }
    }
    document.name = name;
    let mut comments = FxHashMap::default();
    for (statement, node) in document.nodes.iter().zip(statements()) {
        comments.insert(statement.id.as_str(), node.types.iter().map(short_type).join(", "));
    }
    for constant in &document.consts {
        let comment = match &constant.init.value {
            Init::Weights(key) => tensors.get(key).filter(|weight| weight.recipe().is_some()).map(recipe),
            _ => constant.stored(None)?.as_ref().map(values),
        };
        comments.extend(comment.map(|comment| (constant.declaration.name.as_str(), comment)));
    }
    Ok(fmt::from_fn(|f| document.print(f, &comments)).to_string() + &inner.concat())
}

fn short_type(ty: &Type) -> String {
    let sizes = ty.shape.iter().join(", ").replace(char::is_control, " ");
    format!("{}[{sizes}]", short_name(ty.dtype))
}

/// How a weight is made from the model's own, such as `transpose(f32[8, 4])`.
fn recipe(constant: &Constant) -> String {
    match constant.recipe() {
        Some((op, operands)) => format!("{}({})", op.name(), operands.iter().map(recipe).join(", ")),
        None => short_type(constant.ty()),
    }
}

fn values(tensor: &Tensor) -> String {
    let shortest = |number| match number {
        Number::Int(int) => int.to_string(),
        Number::Float(float) if tensor.dtype().bits() == 64 => format!("{float:?}"),
        Number::Float(float) => format!("{:?}", float as f32),
    };
    format!("[{}]", tensor.numbers().into_iter().map(shortest).join(", "))
}
