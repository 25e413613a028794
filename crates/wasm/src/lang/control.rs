//! Variables, branches and loops.

use wasm_encoder::BlockType;

use super::record::{Binding, Code, local, perform, step, with_function};
use super::{I, Operand, Source, U32, Val};

/// A variable. Like a Rust reference, the `Val` then stands for whatever it holds when it is read.
pub(crate) fn var(initial: Val) -> Val {
    let variable = local(initial.ty, Binding::Variable);
    variable.set(initial);
    variable
}

impl Val {
    pub fn set(self, value: impl Operand) {
        let is_variable =
            |index: usize| with_function(|function| function.locals[index].binding == Binding::Variable);
        assert!(
            matches!(self.source, Source::Local(index) if is_variable(index)),
            "only a variable can be set"
        );
        step(Code::Copy, &[value.typed(self.ty)], Some(self));
    }

    /// Adds to a variable.
    pub fn advance(self, amount: impl Operand) {
        self.set(self + amount);
    }
}

pub(crate) fn when(condition: Val, then: impl FnOnce()) {
    perform(I::If(BlockType::Empty), &[condition]);
    then();
    perform(I::End, &[]);
}

pub(crate) fn either(condition: Val, then: impl FnOnce(), otherwise: impl FnOnce()) {
    when(condition, || {
        then();
        perform(I::Else, &[]);
        otherwise();
    });
}

/// Runs the body once, and again for as long as it answers true.
pub(crate) fn do_while(body: impl FnOnce() -> Val) {
    perform(I::Loop(BlockType::Empty), &[]);
    perform(I::BrIf(0), &[body()]);
    perform(I::End, &[]);
}

pub(crate) fn repeat_while(condition: impl Fn() -> Val, body: impl FnOnce()) {
    when(condition(), || {
        do_while(|| {
            body();
            condition()
        });
    });
}

pub(crate) fn range(start: impl Operand, end: impl Operand, body: impl FnOnce(Val)) {
    range_by(start, end, 1, body);
}

pub(crate) fn range_by(start: impl Operand, end: impl Operand, stride: impl Operand, body: impl FnOnce(Val)) {
    let index = var(U32.of(start));
    repeat_while(
        || index.lt(end),
        || {
            body(index);
            index.advance(stride);
        },
    );
}
