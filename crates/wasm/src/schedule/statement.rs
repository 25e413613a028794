//! The schedule before it is text.

use webnnc_ir::{Condition, Dim, Origin, Symbol};

use super::Work;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct Buffer(pub usize);

/// Where a buffer comes from, and who frees it.
#[derive(Clone, Copy)]
pub(super) enum Home {
    /// The runtime fills it with the weight at this place in the download.
    Arrival { place: usize, bytes: usize },
    /// Made while loading, and kept if a run reads it.
    Setup { bytes: Dim },
    /// The runtime's, for this input.
    Input(usize),
    /// Its block frees it. Without a size it is not allocated, but assigned.
    Run { block: usize, bytes: Option<Dim> },
}

#[derive(Clone)]
pub(super) enum Expression {
    Size(Dim),
    /// A buffer, and an offset in bytes.
    Address(Buffer, Dim),
    /// A buffer that gets a new owner, so its block must not free it.
    Moved(Buffer),
    Test(Condition),
    Literal(String),
    List(Vec<Expression>),
    /// A function of the runtime.
    Apply(&'static str, Vec<Expression>),
}

#[derive(Clone, Copy)]
pub(super) enum Variable {
    Size(Symbol),
    Buffer(Buffer),
}

#[derive(Default)]
pub(super) struct Block {
    pub id: usize,
    pub statements: Vec<Statement>,
}

pub(super) enum Statement {
    Call {
        kernel: usize,
        work: Work,
        arguments: Vec<Expression>,
        written: Buffer,
        origin: Origin,
    },
    /// Calls the runtime, which may write the buffer.
    Do(Expression, Option<Buffer>),
    /// Every value is computed before any is assigned.
    Assign(Vec<(Variable, Expression)>),
    Unless(Condition, Expression),
    Branch(Expression, [Block; 2]),
    /// `trip` counts from 0 up to `limit`, for as long as `goes_on` is not 0.
    Loop {
        trip: Symbol,
        limit: Dim,
        goes_on: Symbol,
        body: Block,
    },
    Return(Expression),
    /// The set-up waits until the weight at this place has arrived.
    Await(usize),
}

impl<T: Into<Dim>> From<T> for Expression {
    fn from(size: T) -> Self {
        Self::Size(size.into())
    }
}

impl Buffer {
    pub fn address(self) -> Expression {
        Expression::Address(self, Dim::ZERO)
    }
}

impl Expression {
    pub fn text(text: &str) -> Self {
        Self::Literal(webnnc_module::syntax::string(text))
    }

    pub fn sizes(sizes: &[Dim]) -> Self {
        Self::List(sizes.iter().map(Self::from).collect())
    }

    fn visit_buffers(&self, visit: &mut dyn FnMut(Buffer, bool)) {
        match self {
            Self::Address(buffer, _) => visit(*buffer, false),
            Self::Moved(buffer) => visit(*buffer, true),
            Self::List(items) | Self::Apply(_, items) => {
                items.iter().for_each(|item| item.visit_buffers(visit))
            }
            Self::Size(_) | Self::Test(_) | Self::Literal(_) => {}
        }
    }
}

impl Statement {
    pub fn blocks(&self) -> &[Block] {
        match self {
            Self::Branch(_, blocks) => blocks,
            Self::Loop { body, .. } => std::slice::from_ref(body),
            _ => &[],
        }
    }

    /// Visits each buffer that the statement or its blocks mention, and whether it is moved there.
    pub fn visit_buffers(&self, visit: &mut dyn FnMut(Buffer, bool)) {
        match self {
            Self::Call { arguments, .. } => {
                arguments.iter().for_each(|argument| argument.visit_buffers(visit))
            }
            Self::Do(value, _) | Self::Unless(_, value) | Self::Branch(value, _) | Self::Return(value) => {
                value.visit_buffers(visit);
            }
            Self::Assign(pairs) => {
                for (variable, value) in pairs {
                    value.visit_buffers(visit);
                    if let Variable::Buffer(buffer) = variable {
                        visit(*buffer, false);
                    }
                }
            }
            Self::Loop { .. } | Self::Await(_) => {}
        }
        self.blocks().iter().flat_map(|block| &block.statements).for_each(|inner| inner.visit_buffers(visit));
    }
}
