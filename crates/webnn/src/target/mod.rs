//! What a device can run, as data in the shape of `MLContext.opSupportLimits()`.

mod legal;
mod portable;
mod quirks;

use std::ops::RangeInclusive;

use rustc_hash::FxHashMap;
use serde::Deserialize;

pub use legal::{LegalGraph, OVERFLOW_FLAGS};
pub use quirks::{Quirk, Quirks, Seen};

use webnnc_ir::op::{Layout, Leaf, Op, signatures};
use webnnc_ir::{Context, DType, Graph, Result, Type, ensure};

/// The types and ranks that one operand may have.
#[derive(Clone, Debug, PartialEq)]
pub struct Limits {
    pub dtypes: Vec<DType>,
    pub ranks: RangeInclusive<usize>,
}

impl Limits {
    pub fn admits(&self, ty: &Type) -> bool {
        self.dtypes.contains(&ty.dtype) && self.ranks.contains(&ty.rank())
    }
}

#[derive(Clone, Debug)]
pub struct Target {
    /// By operator, then by operand or result. Inputs, constants and outputs count as operators.
    operators: FxHashMap<&'static str, FxHashMap<String, Limits>>,
    preferred_layout: Layout,
    max_tensor_bytes: usize,
    quirks: Quirks,
}

/// The highest rank under [`Quirk::RanksAboveSix`].
const TRUSTED_RANK: usize = 6;

/// The limits of whatever a target does not mention.
static NOTHING: Limits = Limits { dtypes: Vec::new(), ranks: 0..=usize::MAX };

impl Target {
    /// Reads the JSON of a browser's `opSupportLimits()`.
    pub fn from_json(text: &str) -> Result<Self> {
        Self::from_json_with(text, Quirks::ALL)
    }

    pub fn from_json_with(text: &str, quirks: Quirks) -> Result<Self> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Document {
            preferred_input_layout: Option<String>,
            max_tensor_byte_length: Option<usize>,
            input: Entry,
            constant: Entry,
            output: Entry,
            #[serde(flatten)]
            operators: serde_json::Map<String, serde_json::Value>,
        }

        let subject = || "it is not the JSON of `MLContext.opSupportLimits()`";
        let mut document: Document = serde_json::from_str(text).context(subject)?;
        let mut operators: FxHashMap<_, FxHashMap<String, Limits>> = FxHashMap::default();
        for (name, entry) in
            [("input", document.input), ("constant", document.constant), ("output", document.output)]
        {
            operators.insert(name, FxHashMap::from_iter([("output".into(), entry.into())]));
        }
        for name in signatures().into_iter().map(|signature| signature.name) {
            let Some(operands) = document.operators.remove(name) else { continue };
            let operands: FxHashMap<String, Entry> = serde_json::from_value(operands).context(|| name)?;
            operators
                .insert(name, operands.into_iter().map(|(operand, entry)| (operand, entry.into())).collect());
        }
        if quirks.has(Quirk::RanksAboveSix) {
            for Limits { ranks, .. } in operators.values_mut().flat_map(|operands| operands.values_mut()) {
                *ranks = *ranks.start()..=TRUSTED_RANK.min(*ranks.end());
            }
        }
        // Where a device has no 8-bit ports, the module's loader casts at the graph's edge.
        for port in ["input", "output"] {
            for Limits { dtypes, .. } in operators.entry(port).or_default().values_mut() {
                let missing: Vec<_> =
                    [DType::I8, DType::U8].into_iter().filter(|byte| !dtypes.contains(byte)).collect();
                dtypes.extend(missing);
            }
        }
        let layout = document.preferred_input_layout.map(|layout| layout.parse::<Layout>()).transpose();
        Ok(Self {
            operators,
            preferred_layout: layout
                .map_err(|error| error.about("preferredInputLayout"))?
                .unwrap_or(Layout::Nchw),
            max_tensor_bytes: document.max_tensor_byte_length.unwrap_or(i32::MAX as usize),
            quirks,
        })
    }

    /// This target, trusted also to take any WebNN type and rank at the graph's edge and to convert it.
    pub fn with_any_ports(&self) -> Self {
        let dtypes = DType::ALL.iter().copied().filter(|dtype| dtype.is_webnn()).collect();
        let (mut target, any) = (self.clone(), Limits { dtypes, ranks: 0..=usize::MAX });
        for name in ["input", "constant", "output", "cast", "reshape"] {
            target.operators.entry(name).or_default().values_mut().for_each(|limits| *limits = any.clone());
        }
        target
    }

    /// This target, with no remedy for a quirk.
    pub fn without(self, quirk: Quirk) -> Self {
        Self { quirks: self.quirks.without(quirk), ..self }
    }

    pub fn has(&self, quirk: Quirk) -> bool {
        self.quirks.has(quirk)
    }

    pub fn preferred_layout(&self) -> Layout {
        self.preferred_layout
    }

    /// The limits on an operand, by its parameter's name. A result is `"output"`, and so are the
    /// tensors of the pseudo-operators `"input"`, `"constant"` and `"output"`.
    pub fn limits(&self, operator: &str, operand: &str) -> &Limits {
        self.operators.get(operator).and_then(|operands| operands.get(operand)).unwrap_or(&NOTHING)
    }

    /// The limits on one of an operator's results.
    pub fn result_limits(&self, op: &Op, index: usize) -> &Limits {
        match op {
            Op::Leaf(Leaf::Input { .. }) => self.limits("input", "output"),
            Op::Leaf(_) => self.limits("constant", "output"),
            Op::Split(_) => self.limits("split", "outputs"),
            _ if op.returns_list() => self.limits(op.name(), &format!("output{index}")),
            _ => self.limits(op.name(), "output"),
        }
    }

    /// Each operand and result of `op`, with its limits.
    pub fn constraints<'a>(
        &'a self,
        graph: &'a Graph,
        op: &Op,
        results: &'a [Type],
    ) -> Vec<(&'static str, &'a Type, &'a Limits)> {
        let mut all = Vec::new();
        op.for_each_operand(|name, value| all.push((name, graph.ty(value), self.limits(op.name(), name))));
        all.extend(
            results.iter().enumerate().map(|(index, ty)| ("output", ty, self.result_limits(op, index))),
        );
        all
    }

    /// Whether the device runs `op` as it is.
    pub fn check(&self, graph: &Graph, op: &Op, results: &[Type]) -> Result<()> {
        for (name, ty, limits) in self.constraints(graph, op, results) {
            ensure!(limits.admits(ty), "the target's {} does not take {ty} as `{name}`", op.name());
            let limit = self.max_tensor_bytes;
            ensure!(
                ty.byte_len().is_none_or(|bytes| bytes <= limit),
                "{ty} is past the target's limit of {limit} bytes"
            );
        }
        Ok(())
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Entry {
    #[serde(default)]
    data_types: Vec<String>,
    rank_range: Option<RankRange>,
}

#[derive(Deserialize)]
struct RankRange {
    min: usize,
    max: usize,
}

impl From<Entry> for Limits {
    fn from(entry: Entry) -> Self {
        Self {
            // A type that a later WebNN adds is one that we never emit.
            dtypes: entry.data_types.iter().filter_map(|name| name.parse().ok()).collect(),
            ranks: entry.rank_range.map_or(0..=TRUSTED_RANK, |range| range.min..=range.max),
        }
    }
}
