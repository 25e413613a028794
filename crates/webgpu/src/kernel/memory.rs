//! A kernel's bindings.
//!
//! Only the one-line functions here touch a binding, so that the runtime can rewrite them for a tensor that is too
//! large for one, and lies in several pages.

/// What one load or store moves.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Word {
    Single,
    Pair,
    Quad,
    /// A single one that several threads write parts of.
    Atomic,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Memory {
    pub word: Word,
    pub is_written: bool,
}

/// The arguments have the first binding.
pub(super) fn storage(number: usize, access: &str, variable: &str) -> String {
    format!("@group(0) @binding({}) var<storage, {access}> {variable};", number + 1)
}

impl Memory {
    pub fn declarations(self, number: usize) -> Vec<String> {
        let word = match self.word {
            Word::Single => "u32",
            Word::Pair => "vec2u",
            Word::Quad => "vec4u",
            Word::Atomic => "atomic<u32>",
        };
        let access = if self.is_written { "read_write" } else { "read" };
        let variable = storage(number, access, &format!("memory_{number}: array<{word}>"));
        let place = format!("memory_{number}[at]");
        if self.word == Word::Atomic {
            let merge = format!("atomicAnd(&{place}, ~field); atomicOr(&{place}, word & field);");
            return vec![
                variable,
                format!("fn load_{number}(at: i32) -> u32 {{ return atomicLoad(&{place}); }}"),
                format!("fn store_{number}(at: i32, word: u32, field: u32) {{ {merge} }}"),
            ];
        }
        vec![
            variable,
            format!("fn load_{number}(at: i32) -> {word} {{ return {place}; }}"),
            format!("fn store_{number}(at: i32, word: {word}) {{ {place} = word; }}"),
        ]
    }
}
