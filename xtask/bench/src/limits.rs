//! What the machine can do at most in WebAssembly, on all cores: multiply-adds, and reading memory.

use anyhow::Result;
use serde::Deserialize;
use serde_json::json;
use wasm_encoder::{self as wasm, BlockType, InstructionSink, MemArg, ValType};
use xshell::Shell;

use super::site::Site;

/// Independent sums: enough to hide an instruction's latency, and few enough to stay in registers.
const SUMS: u32 = 12;

/// Memory is read as this many streams, since a core fetches several at once.
const STREAMS: u32 = 8;
const STREAM_BYTES: u32 = 48 << 20;
const LINE_BYTES: u32 = 64;

/// Each a second.
#[derive(Deserialize)]
pub struct Limits {
    pub operations: f64,
    pub bytes: f64,
}

pub fn measure(sh: &Shell, site: &Site) -> Result<Limits> {
    sh.write_file(site.folder.path().join("limits.wasm"), probes())?;
    let trips = STREAM_BYTES / LINE_BYTES;
    let job = json!({ "end": STREAM_BYTES, "operations": trips * SUMS * 8, "bytes": STREAMS * STREAM_BYTES });
    Ok(site.call(sh, "limits", job)?.0)
}

const AT: u32 = 0;
const FACTOR: u32 = 1;
const FIRST_SUM: u32 = 2;

fn at(offset: u32) -> MemArg {
    MemArg { offset: offset.into(), align: 4, memory_index: 0 }
}

/// A function that repeats `trip` for each line up to the address that it is given, and then stores the sums.
fn looping(trip: impl Fn(&mut InstructionSink)) -> wasm::Function {
    const END: u32 = FIRST_SUM + SUMS;
    let mut function = wasm::Function::new([(1 + SUMS, ValType::V128), (1, ValType::I32)]);
    let code = &mut function.instructions();
    code.local_get(AT).local_set(END).i32_const(0).local_set(AT);
    for local in FACTOR..END {
        code.i32_const(0).v128_load(at(16 * local)).local_set(local);
    }
    trip(code.loop_(BlockType::Empty));
    code.local_get(AT)
        .i32_const(LINE_BYTES as i32)
        .i32_add()
        .local_tee(AT)
        .local_get(END)
        .i32_lt_u()
        .br_if(0)
        .end();
    for local in FIRST_SUM..END {
        code.i32_const(0).local_get(local).v128_store(at(16 * local));
    }
    code.end();
    function
}

fn probes() -> Vec<u8> {
    let multiply = looping(|code| {
        for sum in FIRST_SUM..FIRST_SUM + SUMS {
            code.local_get(FACTOR).local_get(FACTOR).local_get(sum).f32x4_relaxed_madd().local_set(sum);
        }
    });
    let read = looping(|code| {
        for (stream, sum) in (0..STREAMS).zip(FIRST_SUM..) {
            code.local_get(AT).v128_load(at(stream * STREAM_BYTES)).local_get(sum).v128_or().local_set(sum);
        }
    });
    let (mut types, mut functions) = (wasm::TypeSection::new(), wasm::FunctionSection::new());
    let (mut memories, mut exports) = (wasm::MemorySection::new(), wasm::ExportSection::new());
    let mut bodies = wasm::CodeSection::new();
    types.ty().function([ValType::I32], []);
    for (index, (name, body)) in (0..).zip([("operations", multiply), ("bytes", read)]) {
        functions.function(0);
        exports.export(name, wasm::ExportKind::Func, index);
        bodies.function(&body);
    }
    let pages = u64::from(STREAMS * STREAM_BYTES) >> 16;
    memories.memory(wasm::MemoryType {
        minimum: pages,
        maximum: None,
        memory64: false,
        shared: false,
        page_size_log2: None,
    });
    exports.export("memory", wasm::ExportKind::Memory, 0);
    let mut module = wasm::Module::new();
    module.section(&types).section(&functions).section(&memories).section(&exports).section(&bodies);
    module.finish()
}
