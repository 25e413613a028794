//! Linking a shader: `main`, and each declaration that it needs, from the files and from generated text.
//!
//! The files use two things that WGSL lacks, as WESL spells them. `import NAME;` brings in a file of `parts/`, and
//! `@if(FLAG)` or `@if(!FLAG)` makes a declaration depend on a flag. The library is always at hand.

mod files;
mod parse;

use rustc_hash::{FxHashMap, FxHashSet};
use webnnc_ir::{Result, internal};

use self::parse::{Declaration, File};

/// The text of each declaration, with what it needs before it.
pub(crate) fn link(shader: &str, flags: &[&str], generated: &str) -> Result<Vec<String>> {
    let generated = File::parse(generated);
    let mut own = vec![&generated];
    add_with_imports(shader, &mut own)?;
    let declarations = own.iter().flat_map(|file| &file.declarations);
    let scope = declarations.filter(|declaration| declaration.is_present(flags));

    let mut linker = Linker {
        scope: scope.map(|declaration| (declaration.name, declaration)).collect(),
        seen: FxHashSet::default(),
        linked: Vec::new(),
    };
    // The runtime always binds the arguments, and a reader wants them first.
    linker.add("arguments");
    linker.add("main");
    Ok(linker.linked)
}

fn add_with_imports<'a>(name: &str, files: &mut Vec<&'a File<'a>>) -> Result<()> {
    let file = files::SHADERS.get(name).ok_or_else(|| internal!("no shader is called {name}"))?;
    if files.iter().any(|&known| std::ptr::eq(known, file)) {
        return Ok(());
    }
    files.push(file);
    file.imports.iter().try_for_each(|import| add_with_imports(import, files))
}

struct Linker<'a> {
    scope: FxHashMap<&'a str, &'a Declaration<'a>>,
    seen: FxHashSet<&'a str>,
    linked: Vec<String>,
}

impl<'a> Linker<'a> {
    /// A name that nothing declares is WGSL's own, or a local one.
    fn add(&mut self, name: &'a str) {
        if !self.seen.insert(name) {
            return;
        }
        if let Some(declaration) = self.scope.get(name).copied().or_else(|| files::LIBRARY.get(name)) {
            declaration.mentions.iter().for_each(|other| self.add(other));
            self.linked.push(declaration.text.clone());
        }
    }
}
