//! A kernel: one of the shaders, with all that it leaves open. Sizes are arguments, so they are no part of it.

mod access;
mod call;
mod definition;
mod memory;
mod operators;
mod register;
mod variant;

use std::borrow::Cow;

use itertools::{Itertools, chain};
use webnnc_ir::{Op, Result};
use webnnc_plan::Term;

use self::access::Access;
pub(crate) use self::call::{Call, Work};
pub(crate) use self::definition::{Best, Definition, Section, accumulator_type};
use self::memory::Memory;
pub(crate) use self::variant::Variant;
use crate::wgsl;

#[derive(Clone, Debug, Default, PartialEq, Hash)]
pub(crate) struct Kernel {
    /// The name of its file.
    pub shader: &'static str,
    flags: Vec<&'static str>,
    variants: Vec<Variant>,
    definitions: Vec<Definition>,
    /// The names of the arguments that are not a tensor's.
    sizes: Vec<Cow<'static, str>>,
    accesses: Vec<Access>,
    memories: Vec<Memory>,
    /// Whether the runtime binds its record of faults after the memories.
    reports_faults: bool,
}

pub(crate) struct Shader {
    /// What an adapter needs for it.
    pub features: Vec<&'static str>,
    /// Its WGSL.
    pub declarations: Vec<String>,
}

/// A formula with a NaN in it differs from itself, which only costs a second copy of its kernel.
impl Eq for Kernel {}

impl Kernel {
    pub fn has(&self, flag: &str) -> bool {
        self.flags.contains(&flag)
    }

    pub fn offers(&self, variant: Variant) -> bool {
        self.variants.contains(&variant)
    }

    /// Those of its formula.
    pub fn operators(&self) -> impl Iterator<Item = &Op> {
        let formulas = self.definitions.iter().filter_map(|definition| match definition {
            Definition::Epilogue { formula, .. } => Some(formula),
            _ => None,
        });
        formulas.flat_map(|formula| &formula.terms).filter_map(|(term, _)| match term {
            Term::Apply(op) => Some(op),
            _ => None,
        })
    }

    /// For each binding after the arguments: `r` if it is read, `w` if it is written, and `f` for the faults.
    pub fn bindings(&self) -> String {
        let memories = self.memories.iter().map(|memory| if memory.is_written { 'w' } else { 'r' });
        memories.chain(self.reports_faults.then_some('f')).collect()
    }

    /// A shader for each set of its variants. The fastest comes first, and the baseline last.
    pub fn shaders(&self) -> Result<Vec<Shader>> {
        let generated = self.generated();
        let features = self.variants.iter().map(|variant| variant.feature()).unique();
        let shader = |features: Vec<&'static str>| {
            let variants = self.variants.iter().filter(|variant| features.contains(&variant.feature()));
            let flags = chain(self.flags.iter().copied(), variants.clone().map(|variant| variant.flag()));
            let directives = variants.filter_map(|variant| variant.directive().map(String::from));
            let linked = wgsl::link(self.shader, &flags.collect_vec(), &generated)?;
            Ok(Shader { declarations: chain(directives, linked).collect(), features })
        };
        features.powerset().collect_vec().into_iter().rev().map(shader).collect()
    }

    fn generated(&self) -> String {
        let memories =
            self.memories.iter().enumerate().flat_map(|(number, memory)| memory.declarations(number));
        let faults = memory::storage(self.memories.len(), "read_write", "faults: Faults");
        chain!(
            [self.arguments(), faults],
            memories,
            self.accesses.iter().flat_map(Access::declarations),
            self.definitions.iter().map(Definition::to_string)
        )
        .join("\n")
    }

    /// The runtime supplies the first three.
    fn arguments(&self) -> String {
        let of_tensors = self
            .accesses
            .iter()
            .flat_map(|access| access.parameters().into_iter().map(|parameter| access.member(parameter)));
        let members = chain(self.sizes.iter().map(|name| name.to_string()), of_tensors);
        format!(
            "struct Arguments {{\n  first_group: i32,\n  zero: u32,\n  checks_so_far: i32,\n{}}}\n\
             @group(0) @binding(0) var<uniform> arguments: Arguments;",
            members.map(|member| format!("  {member}: i32,\n")).format("")
        )
    }
}
