//! The hand-written part of a module. Its sources are in `runtime/`, and a module gets only the
//! top-level declarations that it reaches.

use rustc_hash::FxHashSet;

/// A class comes after the one that it extends.
const SOURCES: &[&str] = &[
    include_str!("../../runtime/arrays.js"),
    include_str!("../../runtime/ports.js"),
    include_str!("../../runtime/weights.js"),
    include_str!("../../runtime/session.js"),
    include_str!("../../runtime/model.js"),
    include_str!("../../runtime/dequantize.js"),
    include_str!("../../runtime/state.js"),
    include_str!("../../runtime/sampling.js"),
    include_str!("../../runtime/generate.js"),
    include_str!("../../runtime/weights-file.js"),
];

const KEYWORDS: [&str; 4] = ["async function ", "function ", "class ", "const "];

struct Declaration {
    name: &'static str,
    code: String,
}

/// Splits the sources at each unindented declaration, without imports, comments and type annotations.
fn declarations() -> Vec<Declaration> {
    let mut all: Vec<Declaration> = Vec::new();
    for line in SOURCES.iter().flat_map(|source| source.lines()) {
        let line = line.strip_prefix("export ").unwrap_or(line);
        let trimmed = line.trim_start();
        let is_comment = ["//", "* ", "*/"].iter().any(|start| trimmed.starts_with(start));
        let code = without_annotations(line);
        if is_comment || line.starts_with("import ") || code.trim().is_empty() {
            continue;
        }
        if let Some(rest) = KEYWORDS.iter().find_map(|keyword| line.strip_prefix(keyword)) {
            all.push(Declaration { name: words(rest).next().unwrap_or_default(), code: String::new() });
        }
        if let Some(current) = all.last_mut() {
            current.code += &code;
            current.code.push('\n');
        }
    }
    all
}

fn without_annotations(line: &str) -> String {
    let mut parts = line.split("/**");
    let first = parts.next();
    first.into_iter().chain(parts.filter_map(|part| Some(part.split_once("*/")?.1.trim_start()))).collect()
}

fn words(code: &str) -> impl Iterator<Item = &str> {
    code.split(|c: char| !c.is_ascii_alphanumeric() && c != '_' && c != '$').filter(|word| !word.is_empty())
}

/// The declarations that `generated` mentions, and those that they mention in turn.
pub(super) fn needed_by(generated: &str) -> String {
    let all = declarations();
    let (mut mentioned, mut pending) = (FxHashSet::default(), vec![generated]);
    while let Some(code) = pending.pop() {
        for word in words(code).filter(|word| mentioned.insert(*word)) {
            pending.extend(all.iter().filter(|each| each.name == word).map(|each| each.code.as_str()));
        }
    }
    all.iter()
        .filter(|each| mentioned.contains(each.name))
        .flat_map(|each| [each.code.as_str(), "\n"])
        .collect()
}
