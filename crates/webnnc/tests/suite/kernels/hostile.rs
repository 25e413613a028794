//! Rewriting a shader to behave as badly as WGSL allows. A software adapter is better behaved than a real GPU.
//!
//! naga finds each operation on floats, and its text is wrapped in a function of `hostile.wgsl`.

use itertools::Itertools;
use naga::valid::FunctionInfo;
use naga::{BinaryOperator, Expression, Function, MathFunction, Module, ScalarKind, TypeInner};

use crate::support::webgpu::validated;

const VICES: &str = include_str!("hostile.wgsl");

pub fn rewritten(shader: &str) -> String {
    let (module, info) = validated(shader);
    let helpers = module.functions.iter().map(|(handle, function)| (function, &info[handle]));
    let functions = helpers.chain([(&module.entry_points[0].function, info.get_entry_point(0))]);
    let wraps = functions.flat_map(|(function, info)| wraps(&module, function, info));
    let wraps = wraps.map(|wrap| Wrap { end: with_arguments(shader, wrap.end), ..wrap });
    // A compound assignment has no text of its own.
    let wraps = wraps
        .filter(|wrap| !shader[wrap.start..wrap.end].contains("= ") || wrap.function == "never")
        .unique();

    // Where several start at one place, the longest opens first.
    let edges = wraps.flat_map(|Wrap { start, end, function }| {
        [(start, usize::MAX - end, format!("{function}(")), (end, 0, ")".into())]
    });
    let mut text = shader.to_owned();
    for (at, _, insertion) in edges.sorted().rev() {
        text.insert_str(at, &insertion);
    }
    format!("{}\n{VICES}", text.lines().map(with_straying_punished).join("\n"))
}

/// The span of a call is only its name.
fn with_arguments(shader: &str, end: usize) -> usize {
    let mut depth = 0;
    let closes = |letter| {
        depth += i32::from(letter == '(') - i32::from(letter == ')');
        depth == 0
    };
    if shader[end..].starts_with('(') { end + shader[end..].find(closes).unwrap() + 1 } else { end }
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Wrap {
    start: usize,
    end: usize,
    function: String,
}

fn wraps(module: &Module, function: &Function, info: &FunctionInfo) -> Vec<Wrap> {
    let float_lanes = |handle: naga::Handle<Expression>| match *info[handle].ty.inner_with(&module.types) {
        TypeInner::Scalar(scalar) if scalar.kind == ScalarKind::Float => Some(1),
        TypeInner::Vector { size, scalar } if scalar.kind == ScalarKind::Float => Some(size as u8),
        _ => None,
    };
    let wrap = |(handle, expression): (naga::Handle<Expression>, &Expression)| {
        let function_name = match *expression {
            Expression::Binary { op: BinaryOperator::NotEqual, left, right } if left == right => {
                "never".into()
            }
            _ => format!("{}_{}", vice(expression)?, float_lanes(handle)?),
        };
        let range = function.expressions.get_span(handle).to_range()?;
        Some(Wrap { start: range.start, end: range.end, function: function_name })
    };
    function.expressions.iter().filter_map(wrap).collect()
}

fn vice(expression: &Expression) -> Option<&'static str> {
    use MathFunction::*;
    Some(match expression {
        Expression::Binary { op: BinaryOperator::Divide, .. }
        | Expression::Math { fun: Exp | Sqrt | InverseSqrt, .. } => "rough",
        Expression::Math { fun: Tanh, .. } => "overflowing",
        Expression::Math { fun: Sin | Cos | Tan | Log | Log2 | Exp2 | Pow, .. } => "crude",
        Expression::Binary { .. } | Expression::Unary { .. } | Expression::Math { .. } => "finite",
        _ => return None,
    })
}

/// An index out of range may end a thread. Here it spoils all that the thread stores from then on.
fn with_straying_punished(line: &str) -> String {
    let Some((head, body)) =
        line.split_once(" { ").filter(|_| line.contains("[at]") && line.starts_with("fn "))
    else {
        return line.into();
    };
    let memory = &body[body.find("memory_").unwrap()..body.find("[at]").unwrap()];
    let body =
        body.replace("= word;", "= word + strayed;").replace("word & field", "(word + strayed) & field");
    format!("{head} {{ if u32(at) >= arrayLength(&{memory}) {{ strayed = 0x5a5a5a5au; }} {body}")
}

#[test]
fn it_finds_the_traps_in_a_careless_shader() {
    let careless = "@group(0) @binding(0) var<storage, read_write> data: array<f32>;
        @compute @workgroup_size(1) fn main() {
          let x = data[0];
          data[1] = select(tanh(x) / (x + 1.0), 0.0, x != x);
        }";
    let spoilt = rewritten(careless);
    assert!(
        spoilt.contains("select(rough_1(overflowing_1(tanh(x)) / (finite_1(x + 1.0))), 0.0, never(x != x))"),
        "{spoilt}"
    );
    validated(&spoilt);
}
