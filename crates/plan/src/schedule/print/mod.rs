//! The schedule as JavaScript, which calls the functions of a runtime's *machine*.
//!
//! `w` has the weights as they arrive, `c` what the set-up makes of them, and `x` the inputs. An entry is a generator
//! function, which yields when the machine says that a pause is due, so that a run can be stopped.

mod function;

use std::collections::BTreeSet;

use indexmap::IndexSet;
use itertools::{Itertools, chain};
use webnnc_ir::{DType, Dim, Origin, Result, Tensor, symbols, unsupported};
use webnnc_module::syntax::{Object, elements, list, rows, string};

use self::function::Function;
use super::*;
use crate::View;

/// How a machine wants to be called.
pub struct Printing<Kernel> {
    pub readbacks: Readbacks,
    /// Given if each dispatch is to be timed.
    pub kernel_name: Option<fn(&Kernel) -> &'static str>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Readbacks {
    /// The machine answers with the value.
    Immediate,
    /// It answers with a promise. An entry yields that, and is resumed with the value.
    Awaited,
}

pub(super) fn schedule<Kernel>(schedule: &Schedule<Kernel>, printing: Printing<Kernel>) -> Result<String> {
    let mut printer = Printer {
        schedule,
        readbacks: printing.readbacks,
        kernel_names: printing.kernel_name.map(|name| schedule.kernels.iter().map(name).collect()),
        timed_calls: Vec::new(),
        machine_functions: BTreeSet::new(),
        prepared: IndexSet::new(),
        function: Function::default(),
        is_in_entry: false,
        origin: Origin::default(),
    };
    printer.statements(&schedule.set_up, schedule.set_up_lifetimes())?;
    let set_up = std::mem::take(&mut printer.function).finish("function* ()");

    printer.is_in_entry = true;
    let Entries { prelude, cases, rest } = &schedule.entries;
    let places = schedule.buffers.iter().filter_map(|kind| match kind {
        BufferKind::Weight { place, .. } => Some(place),
        _ => None,
    });
    let fields = Object::new()
        .field("setUp", set_up)
        .field("prelude", printer.entries(prelude.as_slice())?)
        .field("cases", printer.entries(cases)?)
        .field("rest", printer.entries(rest)?)
        .field("places", list(places.sorted().map(usize::to_string)))
        .optional("calls", printer.kernel_names.is_some().then(|| rows(printer.timed_calls)));
    let body =
        format!("const {{ floor, min, max }} = Math;\nconst c = [];\nreturn {fields};").replace('\n', "\n  ");
    Ok(format!(
        "function schedule({{ {} }}, w) {{\n  {body}\n}}\n",
        printer.machine_functions.iter().join(", ")
    ))
}

struct Printer<'a, Kernel> {
    schedule: &'a Schedule<Kernel>,
    readbacks: Readbacks,
    kernel_names: Option<Vec<&'static str>>,
    /// The node, its operator and the kernel of each dispatch that is timed.
    timed_calls: Vec<String>,
    machine_functions: BTreeSet<&'static str>,
    /// The buffers in `c`.
    prepared: IndexSet<Buffer>,
    function: Function,
    /// The set-up is neither timed nor paused.
    is_in_entry: bool,
    /// The node of the latest dispatch.
    origin: Origin,
}

impl<Kernel> Printer<'_, Kernel> {
    fn entries(&mut self, entries: &[Entry]) -> Result<String> {
        Ok(rows(entries.iter().map(|entry| self.entry(entry)).collect::<Result<Vec<_>>>()?))
    }

    /// The runtime's `Entry`: which size each axis of each input is, and the function.
    fn entry(&mut self, Entry { input_shapes, body }: &Entry) -> Result<String> {
        let mut parameter = |size: &Dim| {
            size.as_symbol().map_or("-1".into(), |name| self.function.parameter(name).to_string())
        };
        let axes = list(input_shapes.iter().map(|shape| list(shape.iter().map(&mut parameter))));
        self.statements(&body.statements, self.schedule.lifetimes(body))?;
        let function = std::mem::take(&mut self.function);
        let head = format!("function* (x, {})", list(function.parameters()));
        Ok(format!("[{axes}, {}]", function.finish(&head)))
    }

    fn block(&mut self, block: &Block) -> Result<()> {
        let outer = self.function.enter_block();
        self.statements(&block.statements, self.schedule.lifetimes(block))?;
        self.function.leave_block(outer);
        Ok(())
    }

    fn statements(&mut self, statements: &[Statement], lifetimes: Vec<Lifetimes>) -> Result<()> {
        for (statement, Lifetimes { born, freed, moved }) in statements.iter().zip(lifetimes) {
            if let Statement::Dispatch(Dispatch { origin, .. }) | Statement::Guard(Guard { origin, .. }) =
                statement
            {
                self.origin = origin.clone();
            }
            born.into_iter().for_each(|buffer| self.allocate(buffer));
            self.statement(statement)?;
            if self.function.has_overflowed {
                let error = unsupported!("the size of a buffer overflows, or has too many terms");
                return Err(error
                    .at(&self.origin)
                    .with_help("pin some of its dimensions with --override-dim"));
            }
            self.free(&freed);
            chain(freed, moved).for_each(|buffer| self.function.remove_variable(buffer));
        }
        Ok(())
    }

    fn allocate(&mut self, buffer: Buffer) {
        let bytes = match self.schedule.buffers[buffer.0] {
            BufferKind::SetUp { bytes } => Some(bytes),
            BufferKind::Local { bytes, .. } => bytes,
            BufferKind::Weight { .. } | BufferKind::Input(_) => return,
        };
        if self.schedule.kept.contains(&buffer) {
            self.prepared.insert(buffer);
        } else {
            self.function.add_variable(buffer);
        }
        if let Some(bytes) = bytes {
            let bytes = self.function.size(bytes);
            let address = self.call("allocate", [bytes]);
            self.function.line(&format!("{} = {address};", self.buffer(buffer)));
        }
    }

    fn free(&mut self, buffers: &[Buffer]) {
        if !buffers.is_empty() {
            let call = self.call("free", buffers.iter().map(|&buffer| self.buffer(buffer)).collect_vec());
            self.function.line(&format!("{call};"));
        }
    }

    fn statement(&mut self, statement: &Statement) -> Result<()> {
        let text = match statement {
            Statement::Dispatch(dispatch) => self.dispatch(dispatch),
            Statement::Readback(readback) => self.readback(readback),
            Statement::Fill(view, contents) => self.fill(view, contents)?,
            Statement::Grow { stack, count, row_bytes } => {
                let stack = self.buffer(*stack);
                let arguments = chain([stack.clone()], self.function.sizes(&[*count, *row_bytes]));
                format!("{stack} = {};", self.call("grow", arguments))
            }
            Statement::Free(buffers) => {
                self.free(buffers);
                return Ok(());
            }
            Statement::Assign(assignments) if assignments.is_empty() => return Ok(()),
            Statement::Assign(assignments) => self.assign(assignments),
            Statement::Guard(guard) => self.guard(guard),
            Statement::Fail(message) => format!("{};", self.call("fail", [string(message)])),
            Statement::Branch { condition, then, otherwise } => {
                let condition = self.function.condition(*condition);
                self.function.line(&format!("if ({condition}) {{"));
                self.block(then)?;
                self.function.line("} else {");
                self.block(otherwise)?;
                "}".into()
            }
            Statement::Loop { trip, limit, goes_on, body } => {
                let trip = self.function.symbol(trip);
                let goes_on = self.function.symbol(goes_on);
                let limit = self.function.size(*limit);
                self.function.line(&format!("for ({trip} = 0; {goes_on} && {trip} < {limit}; {trip}++) {{"));
                // A trip need not dispatch anything.
                if self.is_in_entry {
                    let is_due = self.call("isPauseDue", []);
                    self.function.line(&format!("  if ({is_due}) yield;"));
                }
                self.block(body)?;
                "}".into()
            }
            Statement::Return(outputs) => {
                let output = |Output { buffer, shape }: &Output| {
                    list([self.buffer(*buffer), list(self.function.sizes(shape))])
                };
                format!("return {};", list(outputs.iter().map(output)))
            }
            Statement::Await(place) => format!("yield {place};"),
        };
        self.function.line(&text);
        Ok(())
    }

    fn dispatch(&mut self, Dispatch { kernel, launch, arguments, origin }: &Dispatch) -> String {
        let mut given = vec![kernel.to_string()];
        given.extend(self.function.sizes(&launch.sizes));
        given.extend(arguments.iter().map(|argument| match argument {
            Argument::Read(view) | Argument::Write(view) | Argument::Update(view) => self.address(view),
            Argument::Size(size) => self.function.size(*size),
        }));
        let call = self.call("call", given);
        if !self.is_in_entry {
            return format!("{call};");
        }
        let Some(names) = &self.kernel_names else { return format!("if ({call}) yield;") };
        let lap = [self.timed_calls.len().to_string(), self.function.size(launch.operations)];
        self.timed_calls.push(list([origin.name(), origin.operator(), names[*kernel]].map(string)));
        format!("if ({call}) yield; {};", self.call("lap", lap))
    }

    fn readback(&mut self, readback: &Readback) -> String {
        let wait = if self.readbacks == Readbacks::Awaited { "yield " } else { "" };
        match readback {
            Readback::Size { symbol, scalar, least } => {
                let arguments =
                    [self.buffer(scalar.buffer), self.function.size(scalar.offset), least.to_string()];
                format!("{} = {wait}{};", self.function.symbol(symbol), self.call("readSize", arguments))
            }
            Readback::Flag { symbol, scalar } => {
                let arguments = [self.buffer(scalar.buffer), self.function.size(scalar.offset)];
                format!("{} = {wait}{};", self.function.symbol(symbol), self.call("readFlag", arguments))
            }
            Readback::IndexFault { size, origin, .. } => {
                let arguments = [string(&origin.to_string()), self.function.size(*size)];
                format!("{};", self.call("checkIndices", arguments))
            }
        }
    }

    fn fill(&mut self, view: &View, contents: &Contents) -> Result<String> {
        let address = self.address(view);
        let call = match contents {
            Contents::Elements(tensor) => {
                // JavaScript need not have arrays of the narrow floats, so those go as their bits.
                let dtype = tensor.dtype();
                let held = if dtype.is_float() && dtype.bits() == 16 { DType::U16 } else { dtype };
                let tensor = Tensor::from_bytes(held, tensor.shape(), tensor.bytes().clone())?;
                self.call("fill", [address, string(held.name()), elements(&tensor)])
            }
            Contents::Sizes(dtype, sizes) => {
                let sizes = list(self.function.sizes(sizes));
                self.call("fill", [address, string(dtype.name()), sizes])
            }
            Contents::Random => {
                let count = self.function.size(view.volume());
                self.call("randomize", [address, count])
            }
        };
        Ok(format!("{call};"))
    }

    fn assign(&mut self, assignments: &[Assignment]) -> String {
        let sides = |assignment: &Assignment| match *assignment {
            Assignment::Size { symbol, value } => (self.function.symbol(symbol), self.function.size(value)),
            Assignment::Move { to, from } => (self.buffer(to), self.buffer(from)),
            Assignment::EmptyStack(stack) => (self.buffer(stack), self.call("allocate", ["0".into()])),
        };
        let (variables, values): (Vec<String>, Vec<String>) = assignments.iter().map(sides).unzip();
        match (&variables[..], &values[..]) {
            ([variable], [value]) => format!("{variable} = {value};"),
            _ => format!("{} = {};", list(variables), list(values)),
        }
    }

    /// The machine is given the name and the value of each size in the rule.
    fn guard(&mut self, Guard { condition, rule, origin, kind }: &Guard) -> String {
        let rule = if origin.is_unknown() { rule.clone() } else { format!("{rule}, of the {origin}") };
        let test = self.function.condition(*condition);
        let sizes = symbols(condition.sides())
            .into_iter()
            .flat_map(|name| [string(name), self.function.symbol(name)]);
        let arguments = chain([string(&rule)], sizes).collect_vec();
        let failure = match kind {
            GuardKind::Rule => "refuse",
            GuardKind::Assumption => "rejectCase",
        };
        format!("if (!({test})) {};", self.call(failure, arguments))
    }

    fn call(&mut self, function: &'static str, arguments: impl IntoIterator<Item = String>) -> String {
        self.machine_functions.insert(function);
        format!("{function}({})", arguments.into_iter().join(", "))
    }

    fn address(&mut self, view: &View) -> String {
        let buffer = self.buffer(view.buffer);
        if view.offset == 0 { buffer } else { format!("{buffer} + {}", self.function.size(view.offset)) }
    }

    fn buffer(&self, buffer: Buffer) -> String {
        match (self.schedule.buffers[buffer.0], self.prepared.get_index_of(&buffer)) {
            (BufferKind::Weight { place, .. }, _) => format!("w[{place}]"),
            (BufferKind::Input(number), _) => format!("x[{number}]"),
            (_, Some(number)) => format!("c[{number}]"),
            (_, None) => self.function.variable(buffer),
        }
    }
}
