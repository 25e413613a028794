//! The module being written. It is thread-local, so that `a * b + c` needs no builder in sight.

use std::any::Any;
use std::cell::RefCell;
use std::marker::PhantomData;

use indexmap::IndexSet;

use super::encode::{self, Assembled};
use super::{F64, I, Source, Ty, U32, Val};

/// Where vector literals lie in memory. Engines load one faster than they build it from immediates.
pub(super) const CONSTANTS: std::ops::Range<u64> = 64..4096;

/// Which instructions kernels may use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Simd {
    Plain,
    /// Adds a fused multiply-add, and a dot product of bytes.
    Relaxed,
}

#[derive(Clone)]
pub(super) enum Code {
    Instruction(I<'static>),
    /// Passes its operand on.
    Copy,
    Call(usize),
    Import(usize),
}

/// `result = code(operands)`.
pub(super) struct Step {
    pub code: Code,
    pub operands: Vec<Val>,
    pub result: Option<usize>,
}

#[derive(Clone, Copy)]
pub(super) struct Local {
    pub ty: Ty,
    pub binding: Binding,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Binding {
    /// It is set once.
    Result,
    /// A parameter, or what `var` makes.
    Variable,
}

#[derive(Default)]
pub(super) struct Function {
    pub parameters: usize,
    pub locals: Vec<Local>,
    pub steps: Vec<Step>,
}

pub(super) struct Module {
    simd: Simd,
    /// Functions of float64s that JavaScript supplies, with their number of parameters.
    pub imports: IndexSet<(&'static str, usize)>,
    pub functions: Vec<Function>,
    /// The `Identity` of each subroutine, and its place among the functions.
    subroutines: Vec<(Box<dyn Any>, usize)>,
    /// The function being recorded, after those that are waiting for it.
    open: Vec<Function>,
}

thread_local! {
    static MODULE: RefCell<Option<Module>> = const { RefCell::new(None) };
}

fn with_module<T>(work: impl FnOnce(&mut Module) -> T) -> T {
    MODULE.with_borrow_mut(|module| work(module.as_mut().expect("kernels are written inside `assemble`")))
}

pub(super) fn with_function<T>(work: impl FnOnce(&mut Function) -> T) -> T {
    with_module(|module| work(module.open.last_mut().expect("a function is open")))
}

/// A module that exports each body under its index, as a function of four addresses or counts.
pub(crate) fn assemble(simd: Simd, bodies: impl IntoIterator<Item: FnOnce([Val; 4])>) -> Assembled {
    MODULE.set(Some(Module {
        simd,
        imports: IndexSet::new(),
        functions: Vec::new(),
        subroutines: Vec::new(),
        open: Vec::new(),
    }));
    let exports: Vec<usize> = bodies.into_iter().map(|body| define([U32; 4], body)).collect();
    encode::module(&MODULE.take().expect("it was set above"), &exports)
}

pub(crate) fn simd() -> Simd {
    with_module(|module| module.simd)
}

fn define<const N: usize>(parameters: [Ty; N], body: impl FnOnce([Val; N])) -> usize {
    with_module(|module| module.open.push(Function { parameters: N, ..Function::default() }));
    body(parameters.map(|ty| local(ty, Binding::Variable)));
    with_module(|module| {
        let function = module.open.pop().expect("it was opened above");
        module.functions.push(function);
        module.functions.len() - 1
    })
}

/// All that a subroutine's code can depend on. Each closure has a type of its own.
struct Identity<Variant, Body> {
    variant: Variant,
    parameters: Vec<Ty>,
    body: PhantomData<Body>,
}

/// Calls a function that kernels share, which is recorded at its first call with each `variant`.
///
/// The body may capture nothing, so that it cannot depend on something that the variant leaves out.
pub(crate) fn subroutine<Variant, Body, const N: usize>(variant: Variant, arguments: [Val; N], body: Body)
where
    Variant: Copy + PartialEq + 'static,
    Body: FnOnce(Variant, [Val; N]) + 'static,
{
    const { assert!(size_of::<Body>() == 0, "a subroutine's body captures something: put that in its variant") };
    let parameters = arguments.map(|argument| argument.ty);
    let is_this =
        |known: &Identity<Variant, Body>| known.variant == variant && known.parameters == parameters;
    let known = with_module(|module| {
        let mut subroutines = module.subroutines.iter();
        subroutines
            .find(|(identity, _)| identity.downcast_ref().is_some_and(is_this))
            .map(|&(_, index)| index)
    });
    let index = known.unwrap_or_else(|| {
        let index = define(parameters, |arguments| body(variant, arguments));
        let identity =
            Identity::<Variant, Body> { variant, parameters: parameters.into(), body: PhantomData };
        with_module(|module| module.subroutines.push((Box::new(identity), index)));
        index
    });
    step(Code::Call(index), &arguments, None);
}

/// Calls a function of float64s that the runtime supplies.
pub(crate) fn import(name: &'static str, arguments: &[Val]) -> Val {
    let index = with_module(|module| module.imports.insert_full((name, arguments.len())).0);
    let result = local(F64, Binding::Result);
    step(Code::Import(index), arguments, Some(result));
    result
}

/// Applies one instruction.
pub(super) fn emit(instruction: I<'static>, operands: &[Val], ty: Ty) -> Val {
    let result = local(ty, Binding::Result);
    step(Code::Instruction(instruction), operands, Some(result));
    result
}

/// Applies an instruction that has no result.
pub(super) fn perform(instruction: I<'static>, operands: &[Val]) {
    step(Code::Instruction(instruction), operands, None);
}

pub(super) fn local(ty: Ty, binding: Binding) -> Val {
    with_function(|function| {
        function.locals.push(Local { ty, binding });
        Val { ty, source: Source::Local(function.locals.len() - 1) }
    })
}

pub(super) fn step(code: Code, operands: &[Val], result: Option<Val>) {
    let result = result.map(|value| match value.source {
        Source::Local(index) => index,
        Source::Literal(_) => panic!("a kernel assigns to a literal"),
    });
    with_function(|function| function.steps.push(Step { code, operands: operands.to_vec(), result }));
}
