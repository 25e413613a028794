//! Describing a kernel and its arguments together, so that they cannot disagree.

use std::borrow::Cow;

use indexmap::IndexMap;
use itertools::{Itertools, chain, izip};
use webnnc_ir::{DType, Dim};
use webnnc_plan::schedule::Buffer;
use webnnc_plan::task::Map;
use webnnc_plan::{Argument, KnownScalar, Launch, View, merge_axes};

use super::access::{Access, Layout, Parameter, Unit};
use super::memory::Memory;
use super::{Definition, Kernel, Section, Variant};
use crate::device::Planner;

/// A GPU moves this many in less time than a dispatch takes to start.
const FEW_QUADS: i64 = 1 << 14;

/// How much a dispatch has to do.
#[derive(Clone, Copy)]
pub(crate) struct Work {
    /// In a group.
    pub threads: i32,
    pub groups: Dim,
    /// Roughly the operations of one thread. The runtime keeps a submission's sum of them short of a watchdog.
    pub thread_cost: Dim,
}

impl Work {
    /// For threads that do not work together.
    pub fn for_each(count: Dim, thread_cost: impl Into<Dim>) -> Self {
        const THREADS: i32 = 128;
        Self { threads: THREADS, groups: count.div_ceil(THREADS), thread_cost: thread_cost.into() }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Usage {
    Read,
    /// Of quads whose lanes past the row's end may hold anything.
    ReadLoosely,
    Write,
}

#[derive(Clone)]
struct Tensor {
    name: Cow<'static, str>,
    view: View,
    unit: Unit,
    usage: Usage,
}

#[derive(Clone)]
#[must_use]
pub(crate) struct Call {
    kernel: Kernel,
    sizes: Vec<Dim>,
    tensors: Vec<Tensor>,
    takes_any_strides: bool,
    shares_bindings: bool,
}

impl Call {
    pub fn new(shader: &'static str) -> Self {
        Self {
            kernel: Kernel { shader, ..Kernel::default() },
            sizes: Vec::new(),
            tensors: Vec::new(),
            takes_any_strides: false,
            shares_bindings: true,
        }
    }

    /// For a call that only moves this many quads. If it is brief or runs once, a faster layout would save less
    /// than its own pipeline costs, so all such calls share the form that takes any strides.
    pub fn moving(self, planner: &Planner, quads: Dim) -> Self {
        Self { takes_any_strides: planner.is_in_set_up() || quads.range().1 <= FEW_QUADS, ..self }
    }

    /// Gives each tensor that it reads a binding, so that its kernel is the same wherever they lie.
    pub fn with_own_bindings(self) -> Self {
        Self { shares_bindings: false, ..self }
    }

    pub fn flag(mut self, name: &'static str, is_set: bool) -> Self {
        self.kernel.flags.extend(is_set.then_some(name));
        self
    }

    pub fn variant(mut self, variant: Variant, applies: bool) -> Self {
        self.kernel.variants.extend(applies.then_some(variant));
        self
    }

    pub fn define(mut self, definition: Definition) -> Self {
        self.kernel.definitions.push(definition);
        self
    }

    pub fn alias(self, name: &'static str, dtype: DType) -> Self {
        self.define(Definition::Alias { name, dtype })
    }

    /// A member of `arguments`.
    pub fn size(mut self, name: impl Into<Cow<'static, str>>, size: impl Into<Dim>) -> Self {
        self.kernel.sizes.push(name.into());
        self.sizes.push(size.into());
        self
    }

    /// Whether it records indices that are out of range.
    pub fn checking(mut self, checks: bool) -> Self {
        self.kernel.reports_faults = checks;
        self.flag("checks", checks)
    }

    fn tensor(mut self, name: impl Into<Cow<'static, str>>, view: &View, unit: Unit, usage: Usage) -> Self {
        self.tensors.push(Tensor { name: name.into(), view: view.clone(), unit, usage });
        self
    }

    pub fn read(self, name: &'static str, view: &View) -> Self {
        self.tensor(name, view, Unit::Element, Usage::Read)
    }

    /// Lanes past the end of a row are zeros.
    pub fn read_quads(self, name: &'static str, view: &View) -> Self {
        self.tensor(name, view, Unit::Quad, Usage::Read)
    }

    pub fn write(self, name: &'static str, view: &View) -> Self {
        self.tensor(name, view, Unit::Element, Usage::Write)
    }

    pub fn write_quads(self, name: &'static str, view: &View) -> Self {
        self.tensor(name, view, Unit::Quad, Usage::Write)
    }

    /// `indices(at)` over all of a contiguous view, and `as_index`, which makes an int64 of one.
    pub fn indices(self, view: &View) -> Self {
        self.read("indices", &view.reinterpreted(view.dtype, &[view.volume()])).define(Definition::Cast {
            name: "as_index",
            from: view.dtype,
            to: DType::I64,
        })
    }

    /// See [`Definition::Epilogue`].
    pub fn epilogue(self, task: Map) -> Self {
        self.section(Section(0), task)
    }

    /// One of several formulas in a kernel.
    pub fn section(mut self, section: Section, Map { formula, operands, result }: Map) -> Self {
        let mut views = with_fewest_outer_axes(chain(operands, [result]).collect());
        let result = views.pop().expect("it was added last");
        let outer_rank = result.rank() - 1;
        for axis in 1..outer_rank {
            self = self.size(format!("size{section}_{axis}"), result.shape[axis]);
        }
        for (number, view) in views.iter().enumerate() {
            self = self.tensor(format!("operand{section}_{number}"), view, Unit::Quad, Usage::ReadLoosely);
        }
        self.tensor(format!("result{section}"), &result, Unit::Quad, Usage::Write)
            .define(Definition::Epilogue { section, formula, outer_rank })
    }

    /// Whether each buffer that it writes is reached in elements of one width. It has one binding, and so one word.
    pub fn has_one_word_for_each_result(&self) -> bool {
        let agrees = |written: &Tensor| {
            let mut sharers = self.tensors.iter().filter(|other| other.view.buffer == written.view.buffer);
            sharers.all(|other| other.view.width() == written.view.width())
        };
        self.tensors.iter().filter(|tensor| tensor.usage == Usage::Write).all(agrees)
    }

    /// How many storage buffers it binds.
    pub fn binding_count(self, planner: &Planner) -> usize {
        self.bound(planner).bindings.0.len()
    }

    fn bound(self, planner: &Planner) -> Bound {
        let Self { mut kernel, mut sizes, tensors, takes_any_strides, shares_bindings } = self;
        let layout_of = |tensor: &Tensor| match tensor.layout(planner) {
            // Narrow elements would be written with atomics.
            Layout::Aligned | Layout::Repeated if takes_any_strides && tensor.view.dtype.bits() >= 32 => {
                Layout::Strided
            }
            layout => layout,
        };
        let layouts = tensors.iter().map(layout_of).collect_vec();
        let mut bindings = Bindings::default();
        // The written ones come first, since they choose the word of a buffer that is also read.
        for (tensor, &own) in
            izip!(&tensors, &layouts).sorted_by_key(|(tensor, _)| tensor.usage != Usage::Write)
        {
            let sharers =
                || izip!(&tensors, &layouts).filter(|(other, _)| other.view.buffer == tensor.view.buffer);
            let must_agree = sharers().any(|(other, _)| other.usage == Usage::Write);
            let layout =
                if must_agree && sharers().any(|(_, &other)| other != own) { Layout::Strided } else { own };
            let known = planner.known_scalar(&tensor.view).filter(|_| layout == Layout::Known);
            let mut access = tensor.access(layout);
            if known.is_none() {
                let memory = Memory { word: access.word(), is_written: access.writes };
                let owner = (!shares_bindings).then_some(kernel.accesses.len());
                access.memory = bindings.add(&tensor.view, memory, owner);
            }
            sizes.extend(
                access.parameters().into_iter().map(|parameter| value_of(parameter, &tensor.view, known)),
            );
            kernel.accesses.push(access);
        }
        kernel.memories = bindings.0.keys().map(|binding| binding.memory).collect();
        Bound { kernel, bindings, sizes }
    }

    pub fn dispatch(self, planner: &mut Planner, Work { threads, groups, thread_cost }: Work) {
        let call = self.define(Definition::Constant { name: "THREADS", value: threads });
        let Bound { kernel, bindings, sizes } = call.bound(planner);
        let group_cost = thread_cost * threads;
        let launch = Launch { sizes: vec![groups, group_cost], operations: groups * group_cost };
        let arguments = chain(bindings.0.into_values(), sizes.into_iter().map(Argument::Size));
        planner.dispatch(kernel, launch, arguments.collect());
    }
}

/// A whole kernel, and its arguments.
struct Bound {
    kernel: Kernel,
    bindings: Bindings,
    sizes: Vec<Dim>,
}

#[derive(PartialEq, Eq, Hash)]
struct Binding {
    buffer: Buffer,
    memory: Memory,
    /// The tensor that has it to itself, if one does.
    owner: Option<usize>,
}

#[derive(Default)]
struct Bindings(IndexMap<Binding, Argument>);

impl Bindings {
    /// WebGPU allows a buffer that is written no second binding.
    fn add(&mut self, view: &View, memory: Memory, owner: Option<usize>) -> usize {
        let whole = View { offset: Dim::ZERO, ..view.clone() };
        let mut written = self.0.keys().map(|other| other.buffer == view.buffer && other.memory.is_written);
        if let Some(number) = written.position(|is_same| is_same) {
            if !memory.is_written {
                self.0[number] = Argument::Update(whole);
            }
            return number;
        }
        let argument = if memory.is_written { whole.written() } else { whole.read() };
        self.0.insert_full(Binding { buffer: view.buffer, memory, owner }, argument).0
    }
}

impl Tensor {
    fn layout(&self, planner: &Planner) -> Layout {
        let view = &self.view;
        let may_be_known =
            self.usage == Usage::ReadLoosely || (self.usage == Usage::Read && self.unit == Unit::Element);
        if may_be_known && planner.known_scalar(view).is_some() {
            return Layout::Known;
        }
        if self.unit == Unit::Element {
            return Layout::Strided;
        }
        let last = view.rank() - 1;
        let mut starts = chain([view.offset], (0..last).map(|axis| view.step(axis)));
        let is_aligned = view.dtype.bits() <= 32
            && view.is_dense_along(last)
            && view.shape[last].modulo(4) == 0
            && starts.all(|bytes| bytes.modulo(view.width() * 4) == 0);
        match self.usage {
            _ if is_aligned => Layout::Aligned,
            Usage::ReadLoosely if view.step(last) == 0 => Layout::Repeated,
            _ => Layout::Strided,
        }
    }

    fn access(&self, layout: Layout) -> Access {
        Access {
            name: self.name.clone(),
            dtype: self.view.dtype,
            rank: self.view.rank(),
            unit: self.unit,
            layout,
            writes: self.usage == Usage::Write,
            memory: 0,
        }
    }
}

/// The runtime keeps the low 32 bits of each.
fn value_of(parameter: Parameter, view: &View, known: Option<KnownScalar>) -> Dim {
    match (parameter, known) {
        (Parameter::Offset, _) => view.offset.div_floor(view.width()),
        (Parameter::Stride(axis), _) => view.step(axis).div_floor(view.width()),
        (Parameter::Length, _) => view.shape[view.rank() - 1],
        (Parameter::LowWord, Some(KnownScalar::Bits(bits))) => Dim::int((bits as i32).into()),
        (Parameter::HighWord, Some(KnownScalar::Bits(bits))) => Dim::int(bits as i64 >> 32),
        (Parameter::LowWord, Some(KnownScalar::Size(size))) => {
            size.as_int().map_or(size, |int| Dim::int((int as i32).into()))
        }
        (Parameter::HighWord, Some(KnownScalar::Size(size))) => size.div_floor(1_i64 << 32),
        (Parameter::LowWord | Parameter::HighWord, None) => unreachable!("only a known tensor has words"),
    }
}

/// Views of one shape, with at least one axis before the last.
fn with_fewest_outer_axes(mut views: Vec<View>) -> Vec<View> {
    let take_last = |view: &mut View| view.shape.pop().zip(view.strides.pop()).expect("it has rows");
    let rows = views.iter_mut().map(take_last).collect_vec();
    merge_axes(&mut views);
    for (view, (length, stride)) in views.iter_mut().zip(rows) {
        view.shape.push(length);
        view.strides.push(stride);
    }
    views
}
