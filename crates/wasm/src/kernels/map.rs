//! A formula over strided operands. It is a kernel of its own, and the epilogue of products and windows.

use itertools::{Itertools, izip};
use webnnc_ir::{DType, Dim};
use webnnc_plan::{Formula, Term};

use super::{Call, Work, element, formula};
use crate::lang::*;

/// A unit of a map is up to this many elements of one row.
const SEGMENT: i32 = 2048;

/// What the compiler knows of a stride.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Stride {
    Zero,
    /// One element, on the last axis.
    Unit,
    /// An argument.
    Given,
}

/// How an operand lies in memory. Its arguments are its address, and then the given strides.
#[derive(Clone, Debug, PartialEq, Hash)]
pub(crate) struct Access {
    pub dtype: DType,
    pub strides: Vec<Stride>,
}

/// As a kernel, its arguments are the sizes of all axes but the first (of a vector, that one), and the operands'.
#[derive(Clone, Debug, PartialEq, Hash)]
pub(crate) struct Map {
    pub formula: Formula,
    /// The formula's operands, and last the result.
    pub operands: Vec<Access>,
}

impl Map {
    pub fn work(&self, rows: Dim, length: Dim) -> Work {
        Work::new(rows * length.div_ceil(SEGMENT), length.min(SEGMENT) * self.cost().div_ceil(3) + 20)
    }

    /// Roughly the instructions for one element.
    pub(super) fn cost(&self) -> usize {
        formula::cost(&self.formula)
    }

    pub(super) fn write(&self, call: &Call) {
        let outer_rank = self.operands[0].strides.len() - 1;
        let outer_sizes = (1..outer_rank).map(|_| call.argument()).collect_vec();
        let length = call.argument();
        let rows = self.read(call);
        let segments = length.div_ceil(SEGMENT);
        call.for_each_unit(|unit| {
            let (mut rest, segment) = unit.div_rem(segments);
            let mut coordinates = Vec::new();
            for &size in outer_sizes.iter().rev() {
                let (quotient, coordinate) = rest.div_rem(size);
                coordinates.insert(0, coordinate);
                rest = quotient;
            }
            coordinates.splice(..0, (outer_rank > 0).then_some(rest));
            let start = segment * SEGMENT;
            rows.compute(&coordinates, start, (length - start).min(SEGMENT), None);
        });
    }

    /// Takes the operands' arguments.
    pub(super) fn read(&self, call: &Call) -> Rows<'_> {
        let operand = |access: &Access| {
            let address = call.argument();
            let stride = |stride: &Stride| match stride {
                Stride::Zero => None,
                Stride::Unit => Some(U32.of(element::bytes(access.dtype))),
                Stride::Given => Some(call.argument()),
            };
            (address, access.strides.iter().map(stride).collect())
        };
        Rows { map: self, operands: self.operands.iter().map(operand).collect() }
    }

    fn has_vector_form(&self) -> bool {
        let is_dense = |access: &Access| access.strides.last() != Some(&Stride::Given);
        formula::has_vector_form(&self.formula) && self.operands.iter().all(is_dense)
    }
}

/// A map with its operands' addresses and strides at hand.
pub(super) struct Rows<'a> {
    map: &'a Map,
    operands: Vec<(Val, Vec<Option<Val>>)>,
}

/// An operand along one row.
#[derive(Clone, Copy)]
enum Cursor {
    Repeated(Val),
    Strided { start: Val, stride: Val },
}

impl Rows<'_> {
    /// Computes `count` elements from `start` on, in the row at these coordinates.
    pub fn compute(&self, row: &[Val], start: Val, count: Val, accumulators: Option<Val>) {
        let is_vector = self.map.has_vector_form();
        let result = self.operands.len() - 1;
        let cursor = |(index, access, (address, strides)): (usize, &Access, &(Val, Vec<Option<Val>>))| {
            let offsets =
                izip!(row.iter().chain([&start]), strides).filter_map(|(&at, &stride)| Some(at * stride?));
            let start = offsets.collect_vec().into_iter().fold(*address, |sum, offset| sum + offset);
            match strides[row.len()] {
                None if index < result => {
                    let value = element::read(access.dtype, start);
                    Cursor::Repeated(if is_vector { value.splat() } else { value })
                }
                stride => Cursor::Strided { start, stride: stride.unwrap_or(U32.of(0)) },
            }
        };
        let cursors = izip!(0.., &self.map.operands, &self.operands).map(cursor).collect_vec();

        range_by(0, count, if is_vector { 4 } else { 1 }, |at| {
            let read = |dtype, address| {
                if is_vector { element::read_vector(dtype, address) } else { element::read(dtype, address) }
            };
            let value = formula::compute(&self.map.formula, |term, dtype| match *term {
                Term::Operand(index) => match cursors[index] {
                    Cursor::Repeated(value) => value,
                    Cursor::Strided { start, stride } => read(dtype, start + at * stride),
                },
                _ => {
                    read(dtype, accumulators.expect("only an epilogue has them") + at * element::bytes(dtype))
                }
            });
            let Cursor::Strided { start, stride } = cursors[result] else {
                unreachable!("a result is written")
            };
            let dtype = self.map.formula.result_type();
            let address = start + at * stride;
            if is_vector {
                element::write_vector(dtype, address, value, count - at);
            } else {
                element::write(dtype, address, value);
            }
        });
    }
}
