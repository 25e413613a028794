//! The graph that `convert-onnx` writes: with all its inputs, and a bound on each open dimension.

use std::collections::BTreeMap;

use webnnc_format::document::limits;
use webnnc_ir::op::{Leaf, Slice};
use webnnc_ir::{Builder, DType, Dim, Graph, MAX_SIZE, Op, Result, Symbol, Value, symbols};
use webnnc_webnn::LegalGraph;

/// The bounds also spare most graphs the formulas that would need version 3.
pub(super) fn bounded(legal: &LegalGraph) -> Result<Graph> {
    let g = Builder::verbatim(legal.dialect());
    let inputs = declare_inputs(&g, legal)?;
    let mut bounds = limits(legal, symbols(inputs.values().flat_map(|&input| g.shape(input)).copied()));
    for (&name, bound) in &mut bounds {
        if *bound == MAX_SIZE {
            *bound = default_bound(name);
        }
        g.require(Dim::int(*bound).at_least(Dim::symbol(name)), String::new)?;
    }

    let capped = |dim: Dim| dim.substitute(&|name| Some(Dim::symbol(name).min(*bounds.get(name)?)));
    let plainest = |dim: Dim| {
        symbols([dim]).into_iter().map(Dim::symbol).find(|&name| capped(name) == capped(dim)).unwrap_or(dim)
    };
    for guard in legal.guards().iter().filter(|guard| !guard.condition.map(capped).is_proven()) {
        g.require(guard.condition, String::new)?;
    }
    let outputs = legal.replay(&g, |_, mut op| {
        op.dims_mut(&mut |dim| *dim = plainest(*dim));
        match op {
            Op::Leaf(Leaf::Input { name, .. }) => Ok(vec![inputs[&*name]]),
            Op::Leaf(Leaf::Iota { dtype, length }) if length.as_symbol().is_some() => {
                let longest = g.iota(dtype, capped(length).range().1)?;
                g.push_all(Slice::new(longest, vec![Dim::ZERO], vec![length]))
            }
            op => g.push_all(op),
        }
    })?;
    Ok(g.finish(outputs))
}

/// Legalization drops the inputs that nothing reads, but callers still pass them.
fn declare_inputs<'a>(g: &Builder, legal: &'a LegalGraph) -> Result<BTreeMap<&'a str, Value>> {
    let (read, mut inputs) = (legal.interface().inputs, BTreeMap::new());
    for (name, declared) in &legal.declared().inputs {
        let unread =
            if declared.dtype == DType::Bool { declared.with_dtype(DType::U8) } else { declared.clone() };
        let ty = read.get(name).unwrap_or(&unread);
        if ty.dtype.is_webnn() && !ty.is_empty() {
            inputs.insert(name.as_str(), g.input(name, ty.clone())?);
        }
    }
    Ok(inputs)
}

/// webnn-graph's bounds, which scripts may count on.
fn default_bound(name: Symbol) -> i64 {
    let name = name.to_lowercase();
    match name.as_str() {
        "s" | "t" => 4096,
        _ if ["past", "seq", "length"].iter().any(|part| name.contains(part)) => 4096,
        "b" | "n" => 8,
        _ if name.contains("batch") => 8,
        _ => 65535,
    }
}
