//! One file of the runtime, as its top-level declarations.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use oxc_allocator::Allocator;
use oxc_ast::ast::{Program, Statement};
use oxc_codegen::{Codegen, CodegenOptions};
use oxc_mangler::{MangleOptions, Mangler};
use oxc_parser::Parser;
use oxc_semantic::{Semantic, SemanticBuilder};
use oxc_span::{GetSpan, SourceType, Span};

pub struct SourceFile {
    pub path: PathBuf,
    pub imports: Vec<PathBuf>,
    pub declarations: Vec<Declaration>,
    /// The names that it expects of the host.
    pub globals: BTreeSet<String>,
}

pub struct Declaration {
    pub names: Vec<String>,
    pub is_exported: bool,
    /// The top-level names that it mentions, imported ones included.
    pub references: Vec<String>,
    /// Minified, and without `export`.
    pub code: String,
}

impl SourceFile {
    pub fn read(path: PathBuf) -> Self {
        let allocator = Allocator::default();
        let source = fs::read_to_string(&path).unwrap_or_else(|cause| panic!("{}: {cause}", path.display()));
        let minified = minify(&parse(&allocator, &source, &path));
        let program = parse(&allocator, &minified, &path);
        let semantic = SemanticBuilder::new().with_build_nodes(true).build(&program).semantic;

        let mut imports = Vec::new();
        let mut declarations = Vec::new();
        for statement in &program.body {
            let (span, is_exported) = match statement {
                Statement::ImportDeclaration(import) => {
                    imports.push(path.with_file_name(import.source.value.as_str()));
                    continue;
                }
                Statement::ExportDeclaration(export) => (export.declaration.span(), true),
                _ if statement.is_declaration() => (statement.span(), false),
                _ => panic!("{}: the top level may only import and declare", path.display()),
            };
            declarations.push(Declaration { is_exported, ..Declaration::at(span, &minified, &semantic) });
        }
        let unresolved = semantic.scoping().root_unresolved_references();
        let globals = unresolved.keys().map(|name| name.to_string()).collect();
        Self { path, imports, declarations, globals }
    }
}

impl Declaration {
    fn at(span: Span, source: &str, semantic: &Semantic) -> Self {
        let scoping = semantic.scoping();
        let mut names = Vec::new();
        let mut references = Vec::new();
        for symbol in scoping.iter_bindings_in(scoping.root_scope_id()) {
            let name = scoping.symbol_name(symbol).to_owned();
            let mut uses = scoping.get_resolved_references(symbol);
            if span.contains_inclusive(scoping.symbol_span(symbol)) {
                names.push(name);
            } else if uses.any(|reference| span.contains_inclusive(semantic.reference_span(reference))) {
                references.push(name);
            }
        }
        names.sort();
        references.sort();
        let code = format!("{};", span.source_text(source).trim_end_matches(';'));
        Self { names, is_exported: false, references, code }
    }
}

fn parse<'a>(allocator: &'a Allocator, source: &'a str, path: &Path) -> Program<'a> {
    let parsed = Parser::new(allocator, source, SourceType::mjs()).parse();
    assert!(parsed.diagnostics.is_empty(), "{}: {:?}", path.display(), parsed.diagnostics);
    parsed.program
}

/// Top-level and public names stay, for linking and for stack traces.
fn minify(program: &Program) -> String {
    let options = MangleOptions { top_level: Some(false), ..MangleOptions::default() };
    let mangled = Mangler::new().with_options(options).build(program);
    Codegen::new()
        .with_options(CodegenOptions::minify())
        .with_scoping(Some(mangled.scoping))
        .with_private_member_mappings(Some(mangled.class_private_mappings))
        .build(program)
        .code
}
