//! The steps of a schedule.

use webnnc_ir::{Condition, DType, Dim, Origin, Symbol, Tensor};

use crate::View;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Buffer(pub usize);

/// Where a buffer comes from, and who frees it.
#[derive(Clone, Copy, Debug)]
pub enum BufferKind {
    /// The runtime fills it with the weight at this place in the download.
    Weight { place: usize, bytes: usize },
    /// Made while loading, and kept if a run reads it.
    SetUp { bytes: Dim },
    /// The runtime's, for the input of this number.
    Input(usize),
    /// Its block frees it. Without a size it is not allocated, but handed over.
    Local { block: usize, bytes: Option<Dim> },
}

#[derive(Debug, Default)]
pub struct Block {
    pub id: usize,
    pub statements: Vec<Statement>,
}

#[derive(Debug)]
pub enum Statement {
    Dispatch(Dispatch),
    Readback(Readback),
    /// The runtime writes a contiguous view.
    Fill(View, Contents),
    /// Makes room for another row in a stack that has `count` already. The stack may move.
    Grow {
        stack: Buffer,
        count: Dim,
        row_bytes: Dim,
    },
    /// Frees buffers that an enclosing block owns, and is about to replace.
    Free(Vec<Buffer>),
    /// Every value is computed before any is assigned.
    Assign(Vec<Assignment>),
    Guard(Guard),
    /// Ends the run with this message.
    Fail(String),
    Branch {
        condition: Condition,
        then: Block,
        otherwise: Block,
    },
    /// `trip` counts from 0 up to `limit`, for as long as `goes_on` is not 0.
    Loop {
        trip: Symbol,
        limit: Dim,
        goes_on: Symbol,
        body: Block,
    },
    Return(Vec<Output>),
    /// The set-up waits until the weight at this place has arrived.
    Await(usize),
}

/// One call of a kernel.
#[derive(Debug)]
pub struct Dispatch {
    /// Its place among the schedule's kernels.
    pub kernel: usize,
    pub launch: Launch,
    /// In the kernel's own order.
    pub arguments: Vec<Argument>,
    pub origin: Origin,
}

/// How much a dispatch has to do.
#[derive(Clone, Debug)]
pub struct Launch {
    /// What the device's runtime needs to share the work out.
    pub sizes: Vec<Dim>,
    /// Its multiplications and additions, where they are what takes its time. Profiles show them.
    pub operations: Dim,
}

#[derive(Clone, Debug)]
pub enum Argument {
    Read(View),
    Write(View),
    /// Read and written in place.
    Update(View),
    /// A count, or a stride in bytes.
    Size(Dim),
}

impl<T: Into<Dim>> From<T> for Argument {
    fn from(size: T) -> Self {
        Self::Size(size.into())
    }
}

impl Argument {
    pub fn view(&self) -> Option<&View> {
        match self {
            Self::Read(view) | Self::Write(view) | Self::Update(view) => Some(view),
            Self::Size(_) => None,
        }
    }
}

impl Dispatch {
    pub fn reads(&self) -> impl Iterator<Item = &View> {
        self.arguments
            .iter()
            .filter(|argument| !matches!(argument, Argument::Write(_)))
            .filter_map(Argument::view)
    }

    pub fn writes(&self) -> impl Iterator<Item = &View> {
        self.arguments
            .iter()
            .filter(|argument| !matches!(argument, Argument::Read(_)))
            .filter_map(Argument::view)
    }
}

/// The script learns something that a kernel has computed. On a device with memory of its own, each is a wait.
#[derive(Debug)]
pub enum Readback {
    /// Defines a size as an int64 scalar, saturated to the range from `least` to the greatest size.
    Size { symbol: Symbol, scalar: View, least: i64 },
    /// Defines a size as a truth value: 0 if it is false, and at least 1 otherwise.
    Flag { symbol: Symbol, scalar: View },
    /// Ends the run if the check of these indices has recorded a fault.
    IndexFault { indices: View, size: Dim, origin: Origin },
}

impl Readback {
    /// Whether the script needs its answer to go on. A fault can wait for the end of the run.
    pub fn defines_size(&self) -> bool {
        !matches!(self, Self::IndexFault { .. })
    }
}

#[derive(Clone, Debug)]
pub enum Contents {
    /// A small constant, whose elements stand in the script.
    Elements(Tensor),
    Sizes(DType, Vec<Dim>),
    /// Uniform float32s from 0 up to 1.
    Random,
}

#[derive(Debug)]
pub enum Assignment {
    Size {
        symbol: Symbol,
        value: Dim,
    },
    /// Hands a buffer over, so that its block does not free it.
    Move {
        to: Buffer,
        from: Buffer,
    },
    EmptyStack(Buffer),
}

/// Ends the run unless a condition holds.
#[derive(Debug)]
pub struct Guard {
    pub condition: Condition,
    /// The condition, in words.
    pub rule: String,
    pub origin: Origin,
    pub kind: GuardKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GuardKind {
    /// A rule of the model.
    Rule,
    /// What one case of the model takes for granted. Another may suit the sizes.
    Assumption,
}

/// A row-major result, whose buffer goes to the caller.
#[derive(Debug)]
pub struct Output {
    pub buffer: Buffer,
    pub shape: Vec<Dim>,
}

/// What a statement does with a buffer that it mentions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mention {
    Borrows,
    Moves,
}

impl Statement {
    pub fn blocks(&self) -> Vec<&Block> {
        match self {
            Self::Branch { then, otherwise, .. } => vec![then, otherwise],
            Self::Loop { body, .. } => vec![body],
            _ => Vec::new(),
        }
    }

    pub(super) fn blocks_mut(&mut self) -> Vec<&mut Block> {
        match self {
            Self::Branch { then, otherwise, .. } => vec![then, otherwise],
            Self::Loop { body, .. } => vec![body],
            _ => Vec::new(),
        }
    }

    /// The buffers whose contents it changes, not counting its blocks.
    pub fn written_buffers(&self) -> Vec<Buffer> {
        match self {
            Self::Dispatch(dispatch) => dispatch.writes().map(|view| view.buffer).collect(),
            Self::Fill(view, _) => vec![view.buffer],
            Self::Grow { stack, .. } => vec![*stack],
            _ => Vec::new(),
        }
    }

    /// Visits each buffer that the statement or its blocks mention.
    pub fn visit_buffers(&self, visit: &mut dyn FnMut(Buffer, Mention)) {
        match self {
            Self::Dispatch(Dispatch { arguments, .. }) => {
                arguments
                    .iter()
                    .filter_map(Argument::view)
                    .for_each(|view| visit(view.buffer, Mention::Borrows));
            }
            Self::Readback(
                Readback::Size { scalar: view, .. }
                | Readback::Flag { scalar: view, .. }
                | Readback::IndexFault { indices: view, .. },
            )
            | Self::Fill(view, _) => visit(view.buffer, Mention::Borrows),
            Self::Grow { stack, .. } => visit(*stack, Mention::Borrows),
            Self::Free(buffers) => buffers.iter().for_each(|&buffer| visit(buffer, Mention::Borrows)),
            Self::Assign(assignments) => {
                for assignment in assignments {
                    match *assignment {
                        Assignment::Size { .. } => {}
                        Assignment::Move { to, from } => {
                            visit(from, Mention::Moves);
                            visit(to, Mention::Borrows);
                        }
                        Assignment::EmptyStack(stack) => visit(stack, Mention::Borrows),
                    }
                }
            }
            Self::Return(outputs) => outputs.iter().for_each(|output| visit(output.buffer, Mention::Moves)),
            Self::Branch { .. } | Self::Loop { .. } => {
                let inner = self.blocks().into_iter().flat_map(|block| &block.statements);
                inner.for_each(|statement| statement.visit_buffers(visit));
            }
            Self::Guard(_) | Self::Fail(_) | Self::Await(_) => {}
        }
    }
}
