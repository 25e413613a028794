//! The generated part of `model.js`: the ports, the rules for sizes, the files, and what each back end adds.

use indexmap::IndexMap;
use itertools::{Itertools, chain};
use webnnc_ir::{Condition, DType, Guard, Origin, Relation, Type, symbols};

use crate::runtime::Part;
use crate::syntax::{Sizes, list, rows, string};
use crate::{Description, Entry, Generator, ModuleOptions, Quantization, WasmSteps, WebnnPart, Weights};

/// Weights that WebNN would hold at this many times their size are better off on WebAssembly.
const COSTLY_EXPANSION: usize = 2;

/// Both back ends may hold weights of up to this many bytes, where that makes runs faster.
const CHEAP_COPY: usize = 32 << 20;

pub(crate) struct WasmFiles {
    pub script: String,
    pub plain: String,
    pub relaxed: Option<String>,
    pub sharing_flag: usize,
}

pub(crate) struct Definition<'a> {
    pub description: &'a Description,
    pub options: &'a ModuleOptions,
    pub weights: &'a Weights,
    /// The graph and then its prelude, each with the file that names the node behind each builder call.
    pub webnn: Vec<(&'a WebnnPart, String)>,
    pub wasm: Option<WasmFiles>,
}

/// In the one form that every bundler finds.
fn url(file: &str) -> String {
    format!("new URL('./{file}', import.meta.url)")
}

impl Definition<'_> {
    pub fn runtime(&self) -> Vec<Part> {
        let mut parts =
            vec![if self.description.generator.is_some() { Part::Generator } else { Part::Model }];
        parts.extend(
            self.webnn.iter().flat_map(|(part, _)| part.runtime.iter().copied().chain([Part::Webnn])),
        );
        parts
    }

    fn webnn_entries(&self) -> &[Entry] {
        &self.weights.entries[..self.weights.webnn_entries]
    }

    pub fn webnn_weight_memory(&self) -> usize {
        self.webnn_entries().iter().filter_map(|entry| entry.ty.byte_len()).sum()
    }

    pub fn generate(&self) -> String {
        let Description { declared, guards, unread, beyond_webnn, generator, .. } = self.description;
        let sizes = self.description.sizes();
        let pattern = sizes.pattern().unwrap_or_default();
        let mut script =
            String::from(if pattern.is_empty() { "" } else { "const { floor, min, max } = Math;\n\n" });
        let mut fields = vec![
            ("dims", list(sizes.names().map(string))),
            ("guards", format!("({pattern}) => {}", guard_rows(4, guards, &sizes))),
        ];

        let whole = self.webnn.first().filter(|_| beyond_webnn.is_none());
        for (side, ports) in [("inputs", &declared.inputs), ("outputs", &declared.outputs)] {
            let own = || format!("({pattern}) => {}", port_rows(ports, ports, &sizes));
            fields.push((side, whole.map_or_else(own, |_| format!("webnn.{side}"))));
        }
        if !pattern.is_empty() {
            fields.push(("axes", axes(&declared.inputs, &sizes)));
        }
        fields.push(("unread", list(unread.iter().map(|name| string(name)))));
        fields.push((
            "state",
            rows(4, self.options.state.iter().map(|(output, input)| list([string(output), string(input)]))),
        ));
        fields.extend(generator.as_ref().map(|generator| ("cache", generator_object(generator, &sizes))));
        let shards = self.weights.shards.iter();
        fields.push((
            "shards",
            rows(
                4,
                shards.map(|shard| {
                    format!("['{}', {}, {}, {}]", shard.name, shard.length, shard.crc32, url(&shard.name))
                }),
            ),
        ));
        fields.extend(beyond_webnn.as_deref().map(|reason| ("beyondWebnn", string(reason))));

        if let Some((part, nodes)) = self.webnn.first() {
            script +=
                &format!("{}\nconst webnn = {};\n\n", part.build, self.webnn_object(part, nodes, &sizes));
            fields.push(("webnn", "webnn".into()));
        }
        if let Some(files) = &self.wasm {
            script += &format!("const wasm = {};\n\n", wasm_object(files));
            fields.push(("wasm", "wasm".into()));
        }
        let class = if self.description.generator.is_some() { "Generator" } else { "Model" };
        script
            + &format!(
                "const definition = {};\n\nexport const load = (options) => {class}.load(definition, options);\n",
                object(fields)
            )
    }

    fn webnn_object(&self, part: &WebnnPart, nodes: &str, sizes: &Sizes) -> String {
        let pattern = sizes.pattern().unwrap_or_default();
        let text = |guard: &Guard| guard.condition.to_string();
        let own_guards = part
            .guards
            .iter()
            .filter(|guard| !self.description.guards.iter().map(text).contains(&text(guard)));
        let tensor = |Entry { ty, quantization, .. }: &Entry| {
            let decoder = quantization.map(|Quantization { bits, run, scales, shared_zero }| {
                let numbers = [ty.volume().as_usize().unwrap_or(0), bits, run, scales]
                    .into_iter()
                    .chain(shared_zero.map(usize::from));
                format!("dequantizer('{}', {})", ty.dtype, numbers.format(", "))
            });
            list([format!("'{}'", ty.dtype), sizes.shape(&ty.shape)].into_iter().chain(decoder))
        };
        let stored: usize = self.webnn_entries().iter().map(|entry| entry.length).sum();
        let types = chain!(part.declared.inputs.values(), part.declared.outputs.values())
            .chain(self.webnn_entries().iter().map(|entry| &entry.ty));
        let has_float16 = types.map(|ty| ty.dtype).contains(&DType::F16) || part.build.contains("'float16'");
        let mut fields = vec![
            ("Engine", "WebnnEngine".into()),
            (
                "guards",
                format!("({pattern}) => {}", guard_rows(4, &own_guards.cloned().collect_vec(), sizes)),
            ),
            ("tensors", rows(4, self.webnn_entries().iter().map(tensor))),
            ("expandsWeights", (self.webnn_weight_memory() > COSTLY_EXPANSION * stored).to_string()),
            ("handsOver", (self.description.has_slow_formula && stored <= CHEAP_COPY).to_string()),
            ("hasFloat16", has_float16.to_string()),
        ];
        fields.extend(graph_fields(part, "build", nodes, sizes));
        if let Some((prelude, nodes)) = self.webnn.get(1) {
            let places = ("places", list(prelude.places.iter().map(usize::to_string)));
            fields.push((
                "prelude",
                object(chain(graph_fields(prelude, &prelude.build, nodes, sizes), [places])),
            ));
        }
        object(fields)
    }
}

fn graph_fields(part: &WebnnPart, build: &str, nodes: &str, sizes: &Sizes) -> [(&'static str, String); 5] {
    let pattern = sizes.pattern().unwrap_or_default();
    let ports = |declared, actual| format!("({pattern}) => {}", port_rows(declared, actual, sizes));
    [
        ("inputs", ports(&part.declared.inputs, &part.actual.inputs)),
        ("outputs", ports(&part.declared.outputs, &part.actual.outputs)),
        ("overflowChecks", rows(4, part.overflow_checks.iter().map(|origin| string(&subject(origin))))),
        ("nodes", url(nodes)),
        ("build", build.trim_end().into()),
    ]
}

/// For each input and axis, its place among the sizes, or -1.
fn axes(inputs: &IndexMap<String, Type>, sizes: &Sizes) -> String {
    let number = |name| {
        sizes.names().position(|known| Some(known) == name).map_or("-1".into(), |index| index.to_string())
    };
    list(inputs.values().map(|ty| list(ty.shape.iter().map(|size| number(size.as_symbol())))))
}

fn generator_object(generator: &Generator, sizes: &Sizes) -> String {
    let Generator { tokens, vocabulary, given, fills_from_start, wasm } = generator;
    let inputs = format!("({}) => {}", sizes.pattern().unwrap_or_default(), port_rows(given, given, sizes));
    let steps = |WasmSteps { caches, carried, reads_many, only_appends }: &WasmSteps| {
        object([
            ("caches", list(caches.iter().map(|ty| format!("['{}', {}]", ty.dtype, sizes.shape(&ty.shape))))),
            ("carried", list(carried.iter().map(|dtype| format!("'{dtype}'")))),
            ("readsMany", reads_many.to_string()),
            ("onlyAppends", only_appends.to_string()),
        ])
    };
    let fields = [
        ("tokens", tokens.to_string()),
        ("vocabulary", vocabulary.to_string()),
        ("fillsFromStart", fills_from_start.to_string()),
        ("given", object([("inputs", inputs), ("axes", axes(given, sizes))])),
    ];
    object(chain(fields, wasm.as_ref().map(|wasm| ("wasm", steps(wasm)))))
}

fn wasm_object(WasmFiles { script, plain, relaxed, sharing_flag }: &WasmFiles) -> String {
    object([
        ("script", url(script)),
        // webpack would name the Worker's chunk after a literal, and two models' chunks would clash.
        ("spawn", format!("() => new Worker({}, {{ type: 'module', name: String('webnnc') }})", url(script))),
        ("load", format!("() => import('./{script}')")),
        ("plain", url(plain)),
        ("relaxed", url(relaxed.as_ref().unwrap_or(plain))),
        ("sharingFlag", sharing_flag.to_string()),
    ])
}

fn object(fields: impl IntoIterator<Item = (&'static str, String)>) -> String {
    let field = |(name, value): (&str, String)| {
        if name == value { format!("  {name},\n") } else { format!("  {name}: {value},\n") }
    };
    format!("{{\n{}}}", fields.into_iter().map(field).join(""))
}

fn subject(origin: &Origin) -> String {
    if origin.is_unknown() { "The model".into() } else { format!("The {origin}") }
}

fn port_rows(declared: &IndexMap<String, Type>, actual: &IndexMap<String, Type>, sizes: &Sizes) -> String {
    let port = |(name, ty): (&String, &Type)| {
        let tensor = match actual.get(name) {
            None => ", null".into(),
            Some(tensor) if tensor.shape != ty.shape => {
                format!(", '{}', {}", tensor.dtype, sizes.shape(&tensor.shape))
            }
            Some(tensor) if tensor.dtype != ty.dtype => format!(", '{}'", tensor.dtype),
            Some(_) => String::new(),
        };
        format!("port({}, '{}', {}{tensor})", string(name), ty.dtype, sizes.shape(&ty.shape))
    };
    rows(4, declared.iter().map(port))
}

/// For each guard: whether it holds, its words, and the dimensions in it.
pub fn guard_rows(indent: usize, guards: &[Guard], sizes: &Sizes) -> String {
    let row = |Guard { condition, origin, .. }: &Guard| {
        let Condition { left, relation, right } = *condition;
        let operator = if relation == Relation::Equal { "===" } else { ">=" };
        let rule =
            if origin.is_unknown() { condition.to_string() } else { format!("{condition}, of the {origin}") };
        let names = list(symbols([left, right]).into_iter().map(string));
        format!("[{} {operator} {}, {}, {names}]", sizes.dim(left), sizes.dim(right), string(&rule))
    };
    rows(indent, guards.iter().map(row))
}
