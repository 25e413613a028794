//! From recorded steps to a binary. A result that only the next step reads stays on the stack.

use indexmap::IndexSet;
use wasm_encoder::{self as wasm, Encode, MemArg, ValType};

use super::record::{Binding, CONSTANTS, Code, Function, Module};
use super::{F32, F64, I, I32, I64, Source, Ty, U32, U64, Val};

/// The most pages of 64 KiB that a 32-bit memory has.
const MAX_PAGES: u64 = 1 << 16;

/// A WebAssembly module.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Assembled {
    pub bytes: Vec<u8>,
    /// The byte whose second bit says that the memory is shared. The runtime sets it if there are threads.
    pub memory_flags_at: usize,
}

impl Ty {
    pub(super) fn wasm(self) -> ValType {
        match self {
            I32 | U32 => ValType::I32,
            I64 | U64 => ValType::I64,
            F32 => ValType::F32,
            F64 => ValType::F64,
            _ => ValType::V128,
        }
    }
}

pub(super) fn module(source: &Module, exported: &[usize]) -> Assembled {
    let mut signatures = IndexSet::new();
    let mut signature =
        |parameters: Vec<ValType>, result| signatures.insert_full((parameters, result)).0 as u32;

    let mut imports = wasm::ImportSection::new();
    for &(name, count) in &source.imports {
        let ty = signature(vec![ValType::F64; count], Some(ValType::F64));
        imports.import("host", name, wasm::EntityType::Function(ty));
    }
    let limits = wasm::MemoryType {
        minimum: 1,
        maximum: Some(MAX_PAGES),
        memory64: false,
        shared: false,
        page_size_log2: None,
    };
    imports.import("host", "memory", limits);

    let mut functions = wasm::FunctionSection::new();
    let mut code = wasm::CodeSection::new();
    let mut pool = IndexSet::new();
    let first_defined = source.imports.len();
    for function in &source.functions {
        let parameters = function.locals[..function.parameters].iter().map(|local| local.ty.wasm());
        functions.function(signature(parameters.collect(), None));
        code.function(&Encoder::new(function, first_defined, &mut pool).encode());
    }

    let mut exports = wasm::ExportSection::new();
    for (name, index) in exported.iter().enumerate() {
        exports.export(&name.to_string(), wasm::ExportKind::Func, (first_defined + index) as u32);
    }
    let mut types = wasm::TypeSection::new();
    signatures.into_iter().for_each(|(parameters, result)| types.ty().function(parameters, result));
    let mut data = wasm::DataSection::new();
    let literals = pool.iter().flat_map(|bits| bits.to_le_bytes());
    data.active(0, &wasm::ConstExpr::i32_const(CONSTANTS.start as i32), literals.collect::<Vec<_>>());

    let mut module = wasm::Module::new();
    module.section(&types).section(&imports);
    // The memory's limits end the imports, and start with its flags.
    let mut encoded_limits = Vec::new();
    limits.encode(&mut encoded_limits);
    let memory_flags_at = module.as_slice().len() - encoded_limits.len();
    module.section(&functions).section(&exports).section(&code).section(&data);
    Assembled { bytes: module.finish(), memory_flags_at }
}

/// Writes a function's instructions from the last to the first, so that it meets a use before its definition.
struct Encoder<'a> {
    function: &'a Function,
    first_defined: usize,
    pool: &'a mut IndexSet<u64>,
    reads: Vec<usize>,
    /// The recorded locals that need a real one.
    kept: IndexSet<usize>,
    /// How many steps are not yet written.
    remaining: usize,
    reversed: Vec<I<'static>>,
}

impl<'a> Encoder<'a> {
    fn new(function: &'a Function, first_defined: usize, pool: &'a mut IndexSet<u64>) -> Self {
        let mut reads = vec![0; function.locals.len()];
        for operand in function.steps.iter().flat_map(|step| &step.operands) {
            if let Source::Local(index) = operand.source {
                reads[index] += 1;
            }
        }
        let kept = (0..function.parameters).collect();
        let remaining = function.steps.len();
        Self { function, first_defined, pool, reads, kept, remaining, reversed: vec![I::End] }
    }

    fn encode(mut self) -> wasm::Function {
        while self.remaining > 0 {
            if let Some(result) = self.function.steps[self.remaining - 1].result {
                let slot = self.slot(result);
                self.reversed.push(I::LocalSet(slot));
            }
            self.step();
        }
        let own = self.kept.iter().skip(self.function.parameters);
        let mut encoded =
            wasm::Function::new_with_locals_types(own.map(|&index| self.function.locals[index].ty.wasm()));
        self.reversed.iter().rev().for_each(|instruction| _ = encoded.instruction(instruction));
        encoded
    }

    fn slot(&mut self, local: usize) -> u32 {
        self.kept.insert_full(local).0 as u32
    }

    fn step(&mut self) {
        self.remaining -= 1;
        let step = &self.function.steps[self.remaining];
        self.reversed.extend(match &step.code {
            Code::Instruction(instruction) => Some(instruction.clone()),
            Code::Copy => None,
            Code::Call(index) => Some(I::Call((self.first_defined + index) as u32)),
            Code::Import(index) => Some(I::Call(*index as u32)),
        });
        step.operands.iter().rev().for_each(|&operand| self.operand(operand));
    }

    fn operand(&mut self, operand: Val) {
        match operand.source {
            Source::Literal(bits) => self.literal(operand.ty, bits),
            Source::Local(index) => {
                let previous = self.function.steps[..self.remaining].last().and_then(|step| step.result);
                if previous == Some(index)
                    && self.reads[index] == 1
                    && self.function.locals[index].binding == Binding::Result
                {
                    self.step();
                } else {
                    let slot = self.slot(index);
                    self.reversed.push(I::LocalGet(slot));
                }
            }
        }
    }

    fn literal(&mut self, ty: Ty, bits: u64) {
        let instruction = match ty {
            I32 | U32 => I::I32Const(bits as i32),
            I64 | U64 => I::I64Const(bits as i64),
            F32 => I::F32Const(f32::from_bits(bits as u32).into()),
            F64 => I::F64Const(f64::from_bits(bits).into()),
            _ => {
                return self.vector(if ty.lane_bytes() == 4 {
                    bits << 32 | bits & 0xffff_ffff
                } else {
                    bits
                });
            }
        };
        self.reversed.push(instruction);
    }

    /// A vector with these bits in each half.
    fn vector(&mut self, half: u64) {
        let has_room = CONSTANTS.start + 8 * (self.pool.len() as u64) < CONSTANTS.end;
        if half == 0 || !(has_room || self.pool.contains(&half)) {
            return self.reversed.push(I::V128Const((u128::from(half) << 64 | u128::from(half)) as i128));
        }
        let address = CONSTANTS.start + 8 * self.pool.insert_full(half).0 as u64;
        self.reversed.extend([
            I::V128Load64Splat(MemArg { offset: 0, align: 3, memory_index: 0 }),
            I::I32Const(address as i32),
        ]);
    }
}
