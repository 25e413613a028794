//! The generated part of `model.js`: the ports, the rules for sizes, the weight files, and the list of back ends.

use indexmap::IndexMap;
use itertools::Itertools;
use webnnc_ir::{Tensor, Type};

use crate::syntax::{Object, Sizes, guard_rows, list, port_rows, rows, state_rows, string};
use crate::weights::WeightFile;
use crate::{Description, Generation, Growth, Imports, Rest, Script, Suitability};

pub(crate) struct Definition<'a> {
    pub description: &'a Description,
    pub weight_files: &'a [WeightFile],
    pub weight_lengths: Vec<usize>,
    /// They hold the values of the description's defaults.
    pub default_files: &'a [WeightFile],
    pub backends: Vec<BackendEntry<'a>>,
}

pub(crate) struct BackendEntry<'a> {
    pub name: &'static str,
    pub shortfall: Option<&'a str>,
    pub rest: Option<Rest>,
    pub suitability: Option<&'a Suitability>,
    /// Absent if it holds none of the model.
    pub code: Option<BackendCode<'a>>,
    /// The name of each of its files, by the engine's key for it.
    pub files: Vec<(&'static str, String)>,
}

pub(crate) enum BackendCode<'a> {
    Inline { script: &'a Script, engine: &'static str },
    File { name: String, is_worker: bool },
}

/// How a module gets a back end's script.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Linking {
    /// With `import()`, so that a visitor downloads only one.
    Dynamic,
    /// With all the others, for hosts that forbid `import()`.
    Static,
}

/// In the one form that every bundler finds. Without the query, Vite makes `data:` URLs, which a strict policy blocks.
fn url(file: &str, imports: &Imports) -> String {
    format!("{}(new URL('./{file}?no-inline', import.meta.url))", imports.name("fileAt"))
}

impl Definition<'_> {
    pub fn generate(&self, linking: Linking) -> Script {
        let Description { declared, guards, unread, defaults, constant_inputs, state, generation } =
            self.description;
        let imports = Imports::default();
        let sizes = self.description.sizes();
        let ports = |ports| sizes.function(&imports, port_rows(ports, ports, &sizes, &imports));
        let limits =
            |Generation { tokens, vocabulary }| format!("{{ tokens: {tokens}, vocabulary: {vocabulary} }}");
        let backend = |entry: &BackendEntry| entry.object(linking, &imports).to_string();
        let definition = Object::new()
            .field("dims", list(sizes.names().map(string)))
            .field("guards", sizes.function(&imports, guard_rows(guards, &sizes)))
            .field("inputs", ports(&declared.inputs))
            .field("outputs", ports(&declared.outputs))
            .optional("axes", sizes.pattern().map(|_| axes(&declared.inputs, &sizes)))
            .field("unread", names(unread))
            .optional("constants", (!constant_inputs.is_empty()).then(|| names(constant_inputs)))
            .optional("readDefaults", (!defaults.is_empty()).then(|| self.defaults_reader(&imports)))
            .optional("readPicture", self.description.takes_pictures().then(|| imports.name("readPicture")))
            .field("state", state_rows(state))
            .optional("generation", generation.map(limits))
            .field("weightFiles", file_rows(self.weight_files, &imports))
            .field("weightLengths", list(self.weight_lengths.iter().map(usize::to_string)))
            .field("backends", rows(self.backends.iter().map(backend)));

        let scripts = self.backends.iter().filter_map(|entry| match entry.code.as_ref()? {
            BackendCode::Inline { script, .. } => Some(script.code.clone()),
            BackendCode::File { name, .. } => (linking == Linking::Static)
                .then(|| format!("import * as {} from './{name}';", entry.script_binding())),
        });
        let class = imports.name(if generation.is_some() { "Generator" } else { "Model" });
        let code = format!(
            "{}const definition = {definition};\n\n\
             export const load = (options) => {class}.load(definition, options);\n",
            scripts.map(|code| format!("{code}\n")).join(""),
        );
        Script { code, imports }
    }

    fn defaults_reader(&self, imports: &Imports) -> String {
        let typed = |(name, value): (&String, &Tensor)| (name.clone(), value.ty());
        let types: IndexMap<String, Type> = self.description.defaults.iter().map(typed).collect();
        let inputs = port_rows(&types, &types, &Sizes::default(), imports);
        let files = file_rows(self.default_files, imports);
        format!("(options) => {}({files}, {inputs}, options)", imports.name("readDefaults"))
    }
}

impl BackendEntry<'_> {
    fn script_binding(&self) -> String {
        format!("{}Script", self.name)
    }

    fn object(&self, linking: Linking, imports: &Imports) -> Object {
        let load = |script| match linking {
            Linking::Dynamic => format!("() => import('./{script}')"),
            Linking::Static => format!("async () => {}", self.script_binding()),
        };
        let split = |Rest { backend, part }| {
            format!("{{ rest: '{}', part: {part}, {} }}", backend.name, imports.name("SplitEngine"))
        };
        let files =
            self.files.iter().fold(Object::new(), |files, (key, name)| files.field(key, url(name, imports)));
        let entry = Object::new()
            .field("name", format!("'{}'", self.name))
            .optional("shortfall", self.shortfall.map(string))
            .optional("split", self.rest.map(split))
            .optional("suitability", self.suitability.map(suitability))
            .field("files", files);
        match &self.code {
            None => entry,
            Some(BackendCode::Inline { script, engine }) => {
                imports.extend(&script.imports);
                entry.field("load", format!("async () => ({{ Engine: {}, program }})", imports.name(engine)))
            }
            Some(BackendCode::File { name, is_worker }) => entry
                .field("scriptName", format!("'{name}'"))
                .field("load", load(name))
                .optional("worker", is_worker.then(|| worker(name, imports))),
        }
    }
}

fn suitability(Suitability { payoff, growth, caveat }: &Suitability) -> Object {
    let pair = |Growth { typical_size, exponent }: &Growth| format!("[{typical_size}, {exponent:.1}]");
    Object::new()
        .field("payoff", format!("{payoff:.2e}"))
        .field("growth", list(growth.iter().map(pair)))
        .optional("caveat", caveat.as_deref().map(string))
}

fn worker(script: &str, imports: &Imports) -> Object {
    // webpack would name the Worker's chunk after a literal, and two models' chunks would clash.
    let options = "{ type: 'module', name: String('webnnc') }";
    Object::new()
        .field("url", url(script, imports))
        .field("spawn", format!("() => new Worker(new URL('./{script}', import.meta.url), {options})"))
}

fn names<'a>(names: impl IntoIterator<Item = &'a String>) -> String {
    list(names.into_iter().map(|name| string(name)))
}

fn file_rows(files: &[WeightFile], imports: &Imports) -> String {
    let row = |WeightFile { name, length, checksum }: &WeightFile| {
        format!("['{name}', {length}, {checksum}, {}]", url(name, imports))
    };
    rows(files.iter().map(row))
}

/// For each input and axis, its place among the sizes, or -1.
fn axes(inputs: &IndexMap<String, Type>, sizes: &Sizes) -> String {
    let number = |name| {
        sizes.names().position(|known| Some(known) == name).map_or("-1".into(), |index| index.to_string())
    };
    list(inputs.values().map(|ty| list(ty.shape.iter().map(|size| number(size.as_symbol())))))
}
