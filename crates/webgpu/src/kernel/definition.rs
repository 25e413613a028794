//! The constants, types and functions that a shader leaves to each of its kernels.

use std::fmt;

use itertools::{Itertools, chain};
use webnnc_ir::DType;
use webnnc_ir::op::BinaryKind;
use webnnc_plan::{Formula, Term};

use super::operators::Operators;
use super::register::Register;

#[derive(Clone, Debug, PartialEq, Hash)]
pub(crate) enum Definition {
    Constant {
        name: &'static str,
        value: i32,
    },
    /// The register of a type.
    Alias {
        name: &'static str,
        dtype: DType,
    },
    /// A quad of them.
    QuadAlias {
        name: &'static str,
        dtype: DType,
    },
    Cast {
        name: &'static str,
        from: DType,
        to: DType,
    },
    /// `combine(a, b)`.
    Combine {
        kind: BinaryKind,
        dtype: DType,
    },
    /// `beats(a, b)`, which is false if either is NaN.
    Beats {
        best: Best,
        dtype: DType,
    },
    /// `precedes(a, b)` in a sort, where NaN is the greatest.
    Precedes {
        best: Best,
        dtype: DType,
    },
    /// `finish(row, column, sums)` computes a quad of a formula, and writes it. The row counts over the outer axes.
    ///
    /// One with a second accumulator takes its sums too.
    Epilogue {
        section: Section,
        formula: Formula,
        outer_rank: usize,
    },
    /// `compute_quad(number)` counts through the quads of this many sections.
    Sections(usize),
}

/// One of a kernel's formulas. It prints as what sets its names apart from the first one's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Section(pub usize);

impl fmt::Display for Section {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if self.0 == 0 { Ok(()) } else { write!(f, "{}", self.0) }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Best {
    Least,
    Greatest,
}

impl Best {
    /// The operands of a test for "less" that puts `a` first.
    fn operands(self) -> [&'static str; 2] {
        if self == Self::Least { ["a", "b"] } else { ["b", "a"] }
    }
}

fn scalar_type(dtype: DType) -> &'static str {
    Register::of(dtype).scalar_type()
}

impl fmt::Display for Definition {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let of_pair = |name: &str, dtype: DType, result: &str, body: String| {
            let operand = scalar_type(dtype);
            format!("fn {name}(a: {operand}, b: {operand}) -> {result} {{ return {body}; }}")
        };
        let text = match *self {
            Self::Constant { name, value } => format!("const {name} = {value};"),
            Self::Alias { name, dtype } => format!("alias {name} = {};", scalar_type(dtype)),
            Self::QuadAlias { name, dtype } => format!("alias {name} = {};", Register::of(dtype).quad_type()),
            Self::Cast { name, from, to } => {
                let cast = Operators::on(from).cast("x", to);
                format!("fn {name}(x: {}) -> {} {{ return {cast}; }}", scalar_type(from), scalar_type(to))
            }
            Self::Combine { kind, dtype } => {
                let operators = Operators::on(dtype);
                of_pair(
                    "combine",
                    dtype,
                    scalar_type(dtype),
                    operators.narrow(&operators.binary(kind, "a", "b")),
                )
            }
            Self::Beats { best, dtype } => {
                let [lesser, greater] = best.operands();
                of_pair("beats", dtype, "bool", Operators::on(dtype).less(lesser, greater))
            }
            Self::Precedes { best, dtype } => {
                let [lesser, greater] = best.operands();
                of_pair("precedes", dtype, "bool", Operators::on(dtype).sorts_before(lesser, greater))
            }
            Self::Epilogue { section, ref formula, outer_rank } => {
                format!(
                    "{}\n{}",
                    scalar_function(section, formula),
                    finish_function(section, formula, outer_rank)
                )
            }
            Self::Sections(count) => sections_function(count),
        };
        f.write_str(&text)
    }
}

/// A shader that sums nothing gives each element's column instead.
pub(crate) fn accumulator_type(formula: &Formula) -> DType {
    formula.terms.iter().find(|(term, _)| *term == Term::Accumulator).map_or(DType::I32, |&(_, dtype)| dtype)
}

/// The number and the type of each.
fn operands(formula: &Formula) -> impl Iterator<Item = (usize, DType)> {
    let reads = formula.terms.iter().filter_map(|(term, dtype)| match *term {
        Term::Operand(number) => Some((number, *dtype)),
        _ => None,
    });
    reads.unique()
}

/// The names of a formula's accumulators.
fn sums(formula: &Formula) -> &'static [&'static str] {
    if formula.has(&Term::SecondAccumulator) { &["sum", "second_sum"] } else { &["sum"] }
}

fn scalar_function(section: Section, formula: &Formula) -> String {
    let name_of = |index: usize| match formula.terms[index].0 {
        Term::Operand(number) => format!("x{number}"),
        Term::Accumulator => "sum".into(),
        Term::SecondAccumulator => "second_sum".into(),
        Term::Apply(_) => format!("t{index}"),
    };
    let steps = formula.terms.iter().enumerate().filter_map(|(index, (term, dtype))| {
        let Term::Apply(op) = term else { return None };
        let earlier = op.operands().iter().map(|operand| operand.node().index()).collect_vec();
        let names = earlier.iter().map(|&index| name_of(index)).collect_vec();
        let value = Operators::on(formula.terms[earlier[0]].1).apply(op, &names, *dtype);
        Some(format!("  let t{index} = {value};\n"))
    });
    let sums = sums(formula).iter().map(|name| format!("{name}: {}", scalar_type(accumulator_type(formula))));
    let parameters = operands(formula).map(|(number, dtype)| format!("x{number}: {}", scalar_type(dtype)));
    format!(
        "fn formula{section}({}) -> {} {{\n{}  return {};\n}}",
        chain(sums, parameters).format(", "),
        scalar_type(formula.result_type()),
        steps.format(""),
        name_of(formula.terms.len() - 1)
    )
}

fn finish_function(section: Section, formula: &Formula, outer_rank: usize) -> String {
    let coordinate = |axis: usize| {
        let above =
            (axis + 1..outer_rank).rev().map(|inner| format!(" / arguments.size{section}_{inner}")).join("");
        let within = if axis == 0 { String::new() } else { format!(" % arguments.size{section}_{axis}") };
        format!("  let c{axis} = row{above}{within};\n")
    };
    let place = (0..outer_rank).map(|axis| format!("c{axis}, ")).join("") + "column";
    let read = |(number, _)| format!("  var x{number} = operand{section}_{number}({place});\n");
    let quad_of_sums = Register::of(accumulator_type(formula)).quad_type();
    let lanes = chain(
        sums(formula).iter().map(|name| format!("{name}s[lane]")),
        operands(formula).map(|(number, _)| format!("x{number}[lane]")),
    );
    format!(
        "fn finish{section}(row: i32, column: i32, {sums}) {{
{coordinates}{reads}  var results: {results};
  for (var lane = 0; lane < 4; lane++) {{
    results[lane] = formula{section}({lanes});
  }}
  set_result{section}({place}, results);
}}",
        sums = sums(formula).iter().map(|name| format!("{name}s: {quad_of_sums}")).format(", "),
        coordinates = (0..outer_rank).map(coordinate).format(""),
        reads = operands(formula).map(read).format(""),
        results = Register::of(formula.result_type()).quad_type(),
        lanes = lanes.format(", "),
    )
}

fn sections_function(count: usize) -> String {
    let part = |section: Section| {
        format!(
            "  if rest < arguments.quads{section} {{
    let place = quad_place(rest, arguments.columns{section});
    finish{section}(place.row, place.column, place.columns);
    return;
  }}
"
        )
    };
    let skip = |section: Section| format!("  rest -= arguments.quads{section};\n");
    let body = (0..count).map(Section).map(part).interleave((0..count - 1).map(Section).map(skip));
    format!("fn compute_quad(quad: i32) {{\n  var rest = quad;\n{}}}", body.format(""))
}
