//! The schedule: JavaScript that computes sizes, takes buffers from an arena, calls kernels, branches and loops.
//!
//! Lowering turns each node into a view of a buffer, and writes the statements that fill it. What depends on
//! weights alone goes to a set-up block, which runs as they arrive.

mod control;
mod elementwise;
mod fusion;
mod images;
mod integers;
mod lower;
mod memory;
mod print;
mod products;
mod rows;
mod statement;
mod view;
mod weights;

use indexmap::IndexSet;
use rustc_hash::{FxHashMap, FxHashSet};
use webnnc_ir::{Constant, DType, Dim, Graph, Origin, Result, volume};
use webnnc_module::WeightTable;

use self::statement::{Block, Buffer, Expression, Home, Statement};
use self::view::View;
use self::weights::Packed;
pub use self::weights::stored_constants;
use crate::kernels::{self, Kernel};
use crate::lang::Simd;

/// Inputs that keep their place between runs, and grow there along their second-last axis.
#[derive(Clone, Debug)]
pub struct Cache {
    /// The length that they have room for.
    pub capacity: usize,
    /// Each output that is such an input with more at its end, and that input.
    pub state: Vec<(String, String)>,
}

/// What to schedule.
#[derive(Clone, Copy)]
pub struct Plan<'a> {
    /// Each a graph that [`prepare`](crate::prepare) gave. A run takes the first whose assumptions hold.
    pub cases: &'a [Graph],
    /// What is left to do after WebNN's part, in a model that has one.
    pub rest: &'a [Graph],
    /// What a text generator computes once for each call.
    pub prelude: &'a [Graph],
    pub cache: Option<&'a Cache>,
    /// Whether the module reports the time of each kernel call.
    pub profiles: bool,
}

impl<'a> Plan<'a> {
    pub fn graphs(self) -> impl Iterator<Item = &'a Graph> {
        itertools::chain!(self.prelude, self.cases, self.rest)
    }
}

pub struct WasmPart {
    /// `function schedule(machine, w)`.
    pub script: String,
    pub plain: Vec<u8>,
    /// The kernels with relaxed SIMD, if any differs.
    pub relaxed: Option<Vec<u8>>,
    /// The byte of either binary that says whether its memory is shared.
    pub sharing_flag: usize,
    pub weight_memory: u64,
    pub run_memory: Option<u64>,
}

/// The schedule and the kernels, for weights that have been given their places.
pub fn emit(plan: Plan, weights: &WeightTable) -> Result<WasmPart> {
    let mut scheduler = Scheduler::new(weights, plan.graphs());
    let mut groups = Vec::new();
    for (name, graphs, cache) in
        [("prelude", plan.prelude, None), ("cases", plan.cases, plan.cache), ("rest", plan.rest, None)]
    {
        groups.push((
            name,
            graphs.iter().map(|graph| scheduler.entry(graph, cache)).collect::<Result<Vec<_>>>()?,
        ));
    }

    let runs = || groups.iter().flat_map(|(_, entries)| entries).map(|entry| &entry.body);
    let setup = memory::order_setup(std::mem::take(&mut scheduler.setup), &scheduler.buffers);
    let kept = memory::kept_buffers(runs(), &scheduler.buffers);
    let script = print::Script::new(&scheduler, &kept, plan.profiles).write(&setup, &groups)?;
    let [plain, relaxed] = [Simd::Plain, Simd::Relaxed].map(|simd| kernels::binary(simd, &scheduler.kernels));
    Ok(WasmPart {
        script,
        sharing_flag: plain.sharing_flag,
        relaxed: (relaxed != plain).then_some(relaxed.bytes),
        plain: plain.bytes,
        weight_memory: memory::kept_bytes(&kept, &scheduler.buffers),
        run_memory: runs()
            .map(|body| memory::peak_bytes(body, &scheduler.buffers))
            .try_fold(0, |most, peak| Some(peak?.max(most))),
    })
}

/// One graph as a function of its inputs' addresses and shapes.
struct Entry<'a> {
    graph: &'a Graph,
    body: Block,
}

struct Scheduler<'a> {
    weights: &'a WeightTable,
    kernels: IndexSet<Kernel>,
    buffers: Vec<Home>,
    setup: Vec<Statement>,
    /// The block that statements go to, unless they go to the set-up.
    block: Block,
    blocks: usize,
    is_setting_up: bool,
    /// The node being lowered.
    origin: Origin,
    constants: FxHashMap<Constant, View>,
    /// The buffer that each stored weight arrives in.
    arrivals: FxHashMap<usize, Buffer>,
    packed: FxHashMap<weights::Source, Packed>,
    /// The stored weights that some product reads.
    multiplied: FxHashSet<usize>,
}

impl<'a> Scheduler<'a> {
    fn new<'g>(weights: &'a WeightTable, graphs: impl Iterator<Item = &'g Graph>) -> Self {
        Self {
            weights,
            kernels: IndexSet::new(),
            buffers: Vec::new(),
            setup: Vec::new(),
            block: Block::default(),
            blocks: 0,
            is_setting_up: false,
            origin: Origin::default(),
            constants: FxHashMap::default(),
            arrivals: FxHashMap::default(),
            packed: FxHashMap::default(),
            multiplied: weights::multiplied(graphs, weights),
        }
    }

    fn push(&mut self, statement: Statement) {
        if self.is_setting_up { &mut self.setup } else { &mut self.block.statements }.push(statement);
    }

    /// Runs `lower` with its statements going to the set-up.
    fn in_setup<T>(&mut self, lower: impl FnOnce(&mut Self) -> T) -> T {
        let was_setting_up = std::mem::replace(&mut self.is_setting_up, true);
        let result = lower(self);
        self.is_setting_up = was_setting_up;
        result
    }

    /// The statements that `lower` writes, as a block of their own.
    fn nested(&mut self, lower: impl FnOnce(&mut Self) -> Result<()>) -> Result<Block> {
        self.blocks += 1;
        let outer = std::mem::replace(&mut self.block, Block { id: self.blocks, statements: Vec::new() });
        let outcome = lower(self);
        let inner = std::mem::replace(&mut self.block, outer);
        outcome.map(|()| inner)
    }

    fn buffer(&mut self, home: Home) -> Buffer {
        self.buffers.push(home);
        Buffer(self.buffers.len() - 1)
    }

    /// A buffer that is allocated before its first use, and freed after its last.
    fn allocate_bytes(&mut self, bytes: Dim) -> Buffer {
        let block = self.block.id;
        self.buffer(if self.is_setting_up {
            Home::Setup { bytes }
        } else {
            Home::Run { block, bytes: Some(bytes) }
        })
    }

    fn allocate(&mut self, dtype: DType, shape: &[Dim]) -> View {
        View::whole(self.allocate_bytes(volume(shape) * dtype.bytes_for(1)), dtype, shape)
    }

    fn call(&mut self, kernel: impl Into<Kernel>, work: Work, arguments: Vec<Expression>, written: Buffer) {
        let kernel = self.kernels.insert_full(kernel.into()).0;
        self.push(Statement::Call { kernel, work, arguments, written, origin: self.origin.clone() });
    }
}

/// How much a call has to do, so that the runtime can share it out.
#[derive(Clone, Copy)]
struct Work {
    units: Dim,
    /// Roughly the processor cycles of one unit.
    cost: Dim,
    /// The bytes that each thread needs.
    scratch: Dim,
    /// The multiplications and additions of the whole call, where they are what takes its time.
    operations: Dim,
}

impl Work {
    fn new(units: impl Into<Dim>, cost: impl Into<Dim>) -> Self {
        Self { units: units.into(), cost: cost.into(), scratch: Dim::ZERO, operations: Dim::ZERO }
    }

    fn with_scratch(self, scratch: Dim) -> Self {
        Self { scratch, ..self }
    }

    fn with_multiply_adds(self, count: Dim) -> Self {
        Self { operations: count * 2, ..self }
    }
}
