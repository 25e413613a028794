//! A WGSL file as its top-level declarations. It reads only our own files, which keep each comment on its own line.

use itertools::Itertools;

#[derive(Default)]
pub(super) struct File<'a> {
    pub imports: Vec<&'a str>,
    pub declarations: Vec<Declaration<'a>>,
}

pub(super) struct Declaration<'a> {
    pub name: &'a str,
    /// A flag, or `!` and a flag.
    condition: Option<&'a str>,
    /// The names in it that may be those of other declarations.
    pub mentions: Vec<&'a str>,
    /// Without its comments.
    pub text: String,
}

impl<'a> File<'a> {
    pub fn parse(source: &'a str) -> Self {
        let is_code = |line: &&str| !line.is_empty() && !line.trim_start().starts_with("//");
        let mut file = Self::default();
        let mut condition = None;
        let mut pending = Vec::new();
        for line in source.lines().filter(is_code) {
            if let Some(name) = between(line, "import ", ";") {
                file.imports.push(name);
            } else if let Some(flag) = between(line, "@if(", ")") {
                condition = Some(flag);
            } else {
                pending.push(line);
                if !line.starts_with(' ') && line.ends_with([';', '}']) {
                    file.declarations.push(Declaration::new(&std::mem::take(&mut pending), condition.take()));
                }
            }
        }
        file
    }
}

fn between<'a>(line: &'a str, start: &str, end: &str) -> Option<&'a str> {
    line.strip_prefix(start)?.strip_suffix(end)
}

/// Without numbers and members.
fn identifiers(line: &str) -> impl Iterator<Item = &str> {
    let paths = line.split(|letter: char| !letter.is_ascii_alphanumeric() && !matches!(letter, '_' | '.'));
    let heads = paths.filter_map(|path| path.split('.').next());
    heads.filter(|head| head.starts_with(|letter: char| letter.is_ascii_alphabetic()))
}

impl<'a> Declaration<'a> {
    fn new(lines: &[&'a str], condition: Option<&'a str>) -> Self {
        const KEYWORDS: [&str; 5] = ["fn", "const", "alias", "struct", "var"];
        const QUALIFIERS: [&str; 5] = ["workgroup", "uniform", "storage", "read", "read_write"];
        let mut words = lines
            .iter()
            .flat_map(|line| identifiers(line))
            .skip_while(|word| !KEYWORDS.contains(word))
            .skip(1);
        let name = words.find(|word| !QUALIFIERS.contains(word)).expect("a declaration has a name");
        // The members of a structure are no mentions.
        let mentions = lines.iter().flat_map(|line| match line.split_once(": ") {
            Some((_, ty)) if lines[0].starts_with("struct") => identifiers(ty),
            _ => identifiers(line),
        });
        Self { name, condition, mentions: mentions.collect(), text: lines.iter().join("\n") }
    }

    pub fn is_present(&self, flags: &[&str]) -> bool {
        self.condition.is_none_or(|condition| match condition.strip_prefix('!') {
            Some(flag) => !flags.contains(&flag),
            None => flags.contains(&condition),
        })
    }
}
