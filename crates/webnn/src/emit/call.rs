//! `MLGraphBuilder` calls as JavaScript.

use itertools::Itertools;
use webnnc_ir::op::{Arg, Place};
use webnnc_ir::{Op, Value};
use webnnc_module::syntax::{Sizes, list, number};

/// `method(arguments, { options })`, to follow `builder.`.
pub fn call(op: &Op, sizes: &Sizes, operand: &mut dyn FnMut(Value) -> String) -> String {
    let (mut arguments, mut options) = (Vec::new(), Vec::new());
    for (parameter, arg) in op.arguments() {
        let text = argument(&arg, sizes, operand);
        match parameter.place {
            Place::Positional => arguments.push(text),
            Place::ImpliedOption | Place::Option => options.push(format!("{}: {text}", parameter.name)),
        }
    }
    if !options.is_empty() {
        arguments.push(format!("{{ {} }}", options.join(", ")));
    }
    format!("{}({})", op.name(), arguments.join(", "))
}

fn argument(arg: &Arg, sizes: &Sizes, operand: &mut dyn FnMut(Value) -> String) -> String {
    match arg {
        Arg::Absent => "undefined".into(),
        Arg::Operand(value) => operand(*value),
        Arg::Size(dim) => sizes.dim(*dim),
        Arg::Number(value) => number(*value),
        Arg::Bool(value) => value.to_string(),
        Arg::Word(word) => format!("'{word}'"),
        Arg::List(items) => list(items.iter().map(|item| argument(item, sizes, operand)).collect_vec()),
    }
}
