//! Fused chains of element-wise operators, whose inner results never reach memory.

use webnnc_ir::op::{Binary, BinaryKind, Cast};
use webnnc_ir::{DType, NodeId, Op, Value};

use crate::View;
use crate::task::Map;

#[derive(Clone, Debug, PartialEq, Hash)]
pub enum Term {
    /// The operand of this number.
    Operand(usize),
    /// What a product or a window has summed.
    Accumulator,
    /// In a product of two matrices side by side, the sum with the second. Only costly dispatches get this.
    SecondAccumulator,
    /// The operator's operands are the numbers of earlier terms.
    Apply(Op),
}

#[derive(Clone, Debug, Default, PartialEq, Hash)]
pub struct Formula {
    /// With their types. The last is the result.
    pub terms: Vec<(Term, DType)>,
}

impl Formula {
    pub fn has(&self, term: &Term) -> bool {
        self.terms.iter().any(|(own, _)| own == term)
    }

    pub fn result_type(&self) -> DType {
        self.terms.last().expect("a formula has terms").1
    }
}

/// A formula and the views that it reads. Each view has as many elements as the result, in the same order.
#[derive(Clone, Default)]
pub struct FormulaBuilder {
    pub(crate) formula: Formula,
    pub(crate) operands: Vec<View>,
}

impl FormulaBuilder {
    /// The formula that only reads a view.
    pub fn reading(view: &View) -> Self {
        let mut builder = Self::default();
        builder.operand(view.clone());
        builder
    }

    /// The result stands for the term in later operators.
    fn push(&mut self, term: Term, dtype: DType) -> Value {
        self.formula.terms.push((term, dtype));
        self.last()
    }

    pub fn last(&self) -> Value {
        NodeId::new(self.formula.terms.len() - 1).into()
    }

    pub fn operand(&mut self, view: View) -> Value {
        let dtype = view.dtype;
        let number = self.operands.iter().position(|known| *known == view).unwrap_or_else(|| {
            self.operands.push(view);
            self.operands.len() - 1
        });
        self.push(Term::Operand(number), dtype)
    }

    pub fn accumulator(&mut self, dtype: DType) -> Value {
        self.push(Term::Accumulator, dtype)
    }

    pub(crate) fn second_accumulator(&mut self, dtype: DType) -> Value {
        self.push(Term::SecondAccumulator, dtype)
    }

    pub fn apply(&mut self, op: impl Into<Op>, dtype: DType) -> Value {
        self.push(Term::Apply(op.into()), dtype)
    }

    /// The task that writes the last term to a view, whose shape the operands have.
    pub fn into_map(self, result: View) -> Map {
        Map { formula: self.formula, operands: self.operands, result }
    }

    /// Casts the last term.
    pub fn cast(&mut self, dtype: DType) -> Value {
        self.apply(Cast::new(self.last(), dtype), dtype)
    }

    /// Combines the last term with a view, in the last term's type.
    pub fn combine(&mut self, kind: BinaryKind, view: View) -> Value {
        let left = self.last();
        let dtype = self.formula.result_type();
        let needs_cast = view.dtype != dtype;
        let operand = self.operand(view);
        let right = if needs_cast { self.cast(dtype) } else { operand };
        self.apply(Binary::new(kind, left, right), dtype)
    }
}
