//! How a shader reaches a tensor: `NAME(c0, c1, …)` reads it, and `set_NAME(c0, c1, …, value)` writes it.
//!
//! A loop along the last axis finds its row once, with `NAME_row(c0, …)`, and reads with `NAME_along(row, column)`.
//!
//! The offset and the strides are arguments, in elements, so one kernel serves every view of the same layout.

use std::borrow::Cow;

use itertools::{Itertools, chain};
use webnnc_ir::DType;

use super::memory::Word;
use super::operators::Operators;
use super::register::Register;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Access {
    pub name: Cow<'static, str>,
    pub dtype: DType,
    pub rank: usize,
    pub unit: Unit,
    pub layout: Layout,
    pub writes: bool,
    /// The number of its binding, unless it is known.
    pub memory: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Unit {
    Element,
    /// Four along the last axis, from a multiple of 4 that is within the row.
    Quad,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Layout {
    /// Its one value is an argument.
    Known,
    /// A row has one value.
    Repeated,
    /// Each quad is one word.
    Aligned,
    /// Lanes past the row's end are read as zeros, and are not written.
    Strided,
}

#[derive(Clone, Copy)]
pub(super) enum Parameter {
    LowWord,
    HighWord,
    Offset,
    Stride(usize),
    Length,
}

impl Access {
    fn width(&self) -> usize {
        self.dtype.bytes_for(1)
    }

    pub fn word(&self) -> Word {
        match (self.layout, self.width()) {
            (Layout::Aligned, 4) => Word::Quad,
            (Layout::Aligned, 2) | (_, 8) => Word::Pair,
            (Layout::Strided, 1 | 2) if self.writes => Word::Atomic,
            _ => Word::Single,
        }
    }

    /// The axes whose strides are arguments.
    fn strided_axes(&self) -> std::ops::Range<usize> {
        0..if self.layout == Layout::Strided { self.rank } else { self.rank - 1 }
    }

    pub fn parameters(&self) -> Vec<Parameter> {
        if self.layout == Layout::Known {
            return chain([Parameter::LowWord], (self.width() == 8).then_some(Parameter::HighWord)).collect();
        }
        let has_lanes = self.unit == Unit::Quad && self.layout == Layout::Strided;
        let strides = self.strided_axes().map(Parameter::Stride);
        chain!([Parameter::Offset], strides, has_lanes.then_some(Parameter::Length)).collect()
    }

    pub fn member(&self, parameter: Parameter) -> String {
        let name = &self.name;
        match parameter {
            Parameter::LowWord => format!("{name}_low"),
            Parameter::HighWord => format!("{name}_high"),
            Parameter::Offset => format!("{name}_offset"),
            Parameter::Stride(axis) => format!("{name}_stride_{axis}"),
            Parameter::Length => format!("{name}_length"),
        }
    }

    fn argument(&self, parameter: Parameter) -> String {
        format!("arguments.{}", self.member(parameter))
    }

    pub fn declarations(&self) -> Vec<String> {
        let name = &self.name;
        let register = Register::of(self.dtype);
        let element = register.scalar_type();
        let ty = if self.unit == Unit::Quad { register.quad_type() } else { element };
        let coordinates = (0..self.rank).map(|axis| format!("c{axis}: i32"));
        if self.writes {
            let parameters = chain(coordinates, [format!("value: {ty}")]).join(", ");
            return vec![
                format!("fn set_{name}_element(at: i32, value: {element}) {{ {} }}", self.element_store()),
                format!("fn set_{name}({parameters}) {{\n  {}\n}}", self.writing().join("\n  ")),
            ];
        }
        let last = self.rank.saturating_sub(1);
        let outer = coordinates.clone().take(last).format(", ");
        let row = self.row_start();
        let step = self.step_along();
        let body = self.reading().join("\n  ");
        vec![
            format!("fn {name}_element(at: i32) -> {element} {{ return {}; }}", self.element_load()),
            format!(
                "fn {name}({}) -> {ty} {{\n  let at = {row}{step};\n  {body}\n}}",
                coordinates.format(", ")
            ),
            format!("fn {name}_row({outer}) -> i32 {{ return {row}; }}"),
            format!(
                "fn {name}_along(row: i32, c{last}: i32) -> {ty} {{\n  let at = row{step};\n  {body}\n}}"
            ),
        ]
    }

    fn step(&self, axis: usize) -> String {
        format!(" + c{axis} * {}", self.argument(Parameter::Stride(axis)))
    }

    fn row_start(&self) -> String {
        if self.layout == Layout::Known {
            return "0".into();
        }
        self.argument(Parameter::Offset)
            + &(0..self.rank.saturating_sub(1)).map(|axis| self.step(axis)).join("")
    }

    fn step_along(&self) -> String {
        match self.layout {
            Layout::Known | Layout::Repeated => String::new(),
            Layout::Aligned => format!(" + c{}", self.rank - 1),
            Layout::Strided => self.rank.checked_sub(1).map(|last| self.step(last)).unwrap_or_default(),
        }
    }

    /// A statement for each lane after the first that is within the row. It is given the lane, and where that is.
    fn later_lanes(&self, statement: impl Fn(usize, String) -> String) -> impl Iterator<Item = String> {
        let last = self.rank - 1;
        let length = self.argument(Parameter::Length);
        let stride = self.argument(Parameter::Stride(last));
        (1..4).map(move |lane| {
            format!(
                "if c{last} + {lane} < {length} {{ {} }}",
                statement(lane, format!("at + {lane} * {stride}"))
            )
        })
    }

    fn reading(&self) -> Vec<String> {
        let name = &self.name;
        let register = Register::of(self.dtype);
        let quad_type = register.quad_type();
        match (self.unit, self.layout) {
            (Unit::Element, _) => vec![format!("return {name}_element(at);")],
            (Unit::Quad, Layout::Known | Layout::Repeated) => {
                vec![format!("let x = {name}_element(at);"), format!("return {quad_type}(x, x, x, x);")]
            }
            (Unit::Quad, Layout::Aligned) => {
                let word = format!("load_{}(at >> 2u)", self.memory);
                let lanes = match self.width() {
                    1 => format!("bytes_of({word})"),
                    2 => format!("halves_of({word})"),
                    _ => word,
                };
                vec![format!("return {};", Operators::on(self.dtype).quad_with_bits(&lanes))]
            }
            (Unit::Quad, Layout::Strided) => chain!(
                [format!("var quad: {quad_type};"), format!("quad[0] = {name}_element(at);")],
                self.later_lanes(|lane, at| format!("quad[{lane}] = {name}_element({at});")),
                ["return quad;".into()]
            )
            .collect(),
        }
    }

    fn writing(&self) -> Vec<String> {
        let name = &self.name;
        let rest = match (self.unit, self.layout) {
            (Unit::Element, _) => vec![format!("set_{name}_element(at, value);")],
            (Unit::Quad, Layout::Aligned) => {
                let lanes = Operators::on(self.dtype).bits_of_quad("value");
                let word = match self.width() {
                    1 => format!("word_of_bytes({lanes})"),
                    2 => format!("words_of_halves({lanes})"),
                    _ => lanes,
                };
                vec![format!("store_{}(at >> 2u, {word});", self.memory)]
            }
            (Unit::Quad, _) => chain(
                [format!("set_{name}_element(at, value[0]);")],
                self.later_lanes(|lane, at| format!("set_{name}_element({at}, value[{lane}]);")),
            )
            .collect(),
        };
        chain([format!("let at = {}{};", self.row_start(), self.step_along())], rest).collect()
    }

    fn element_load(&self) -> String {
        let memory = self.memory;
        let [low, high] = [Parameter::LowWord, Parameter::HighWord].map(|word| self.argument(word));
        let bits = match (self.layout, self.width()) {
            (Layout::Known, 8) => format!("bitcast<vec2u>(vec2i({low}, {high}))"),
            (Layout::Known, _) => format!("bitcast<u32>({low})"),
            (_, 1) => format!("byte_at(load_{memory}(at >> 2u), at)"),
            (_, 2) => format!("half_at(load_{memory}(at >> 1u), at)"),
            _ => format!("load_{memory}(at)"),
        };
        Operators::on(self.dtype).with_bits(&bits)
    }

    fn element_store(&self) -> String {
        let memory = self.memory;
        let bits = Operators::on(self.dtype).bits_of("value");
        match self.width() {
            1 => format!("store_{memory}(at >> 2u, {bits} << byte_shift(at), 0xffu << byte_shift(at));"),
            2 => format!("store_{memory}(at >> 1u, {bits} << half_shift(at), 0xffffu << half_shift(at));"),
            _ => format!("store_{memory}(at, {bits});"),
        }
    }
}
