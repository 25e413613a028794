//! Importing a model as it is published: with any sizes, sizes from values, branches and loops.

use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;

use indexmap::IndexMap;
use itertools::Itertools;
use webnnc_ir::{Dim, Dynamic, Graph, Op, Relation, Symbol, Type};

use crate::cut::Cut;
use crate::{Blockers, ImportOptions, Model};

/// The most graphs that a model gets. Beyond these, the general answer to a question is assumed.
const MAX_CASES: usize = 4;

/// The most combinations of answers that are tried.
const MAX_ATTEMPTS: usize = 48;

/// Names that exporters give to any size that they do not know.
const PLACEHOLDERS: [&str; 4] = ["?", "None", "-1", "dynamic"];

/// A model with nothing pinned that it leaves open.
#[derive(Clone, Debug)]
pub struct Program {
    /// The inputs, with the model's own names for their sizes. In the graphs each axis may have its own.
    pub inputs: IndexMap<String, Type>,
    /// Usually one graph. Where a rank depends on a size there is one for each valid case, the general one first.
    pub cases: Vec<Graph>,
}

impl From<Graph> for Program {
    fn from(graph: Graph) -> Self {
        Self { inputs: graph.interface().inputs, cases: vec![graph] }
    }
}

/// The inputs' types with a symbol for each open axis, and the model's name for each symbol.
pub(crate) struct OpenAxes {
    pub types: IndexMap<String, Type>,
    names: IndexMap<Symbol, Symbol>,
}

impl OpenAxes {
    fn new(declared: &IndexMap<String, Type>, symbol: fn(&str) -> Dim) -> Self {
        let taken = webnnc_ir::symbols(declared.values().flat_map(|ty| ty.shape.clone()));
        let mut axes = Self { types: declared.clone(), names: IndexMap::new() };
        for (input, ty) in &mut axes.types {
            for (axis, size) in ty.shape.iter_mut().enumerate() {
                if size.as_int().is_some() {
                    continue;
                }
                // Where a cut starts, a size may be a formula.
                let name = size.as_symbol().unwrap_or(PLACEHOLDERS[0]);
                // The builder's own symbols have a `#`.
                let mut own = name.to_owned();
                if axes.names.contains_key(name) || name.contains('#') || size.as_symbol().is_none() {
                    own = format!("{}_dim{axis}", input.replace('#', "_"));
                    while taken.contains(&*own) || axes.names.contains_key(&*own) {
                        own.push('_');
                    }
                }
                *size = symbol(&own);
                axes.names.extend(size.as_symbol().map(|own| (own, name)));
            }
        }
        axes
    }

    /// The first size that the model calls by this name.
    pub fn named(&self, name: Symbol) -> Option<Dim> {
        let is_it = |size: &&Dim| size.as_symbol().is_some_and(|own| self.names[own] == name);
        self.types.values().flat_map(|ty| &ty.shape).find(is_it).copied()
    }

    fn hints(&self) -> BTreeMap<Symbol, Symbol> {
        self.names
            .iter()
            .map(|(&own, &name)| (own, name))
            .filter(|(_, name)| !PLACEHOLDERS.contains(name))
            .collect()
    }

    /// Gives one symbol to the sizes that the guards make equal, so that passes see that they are.
    fn merge_equal(&self, graph: Graph) -> Graph {
        let sizes =
            self.types.values().flat_map(|ty| ty.shape.clone()).filter(|size| size.as_int().is_none());
        let mut merged: IndexMap<Dim, Dim> = sizes.map(|size| (size, size)).collect();
        for guard in graph.guards().iter().filter(|guard| guard.condition.relation == Relation::Equal) {
            let gap = guard.condition.left - guard.condition.right;
            let own = |name| merged.keys().copied().find(|size| size.as_symbol() == Some(name));
            let Some((Some(a), Some(b))) = webnnc_ir::symbols([gap]).into_iter().map(own).collect_tuple()
            else {
                continue;
            };
            if !guard.is_assumption && (gap == a - b || gap == b - a) {
                let mut pair = [merged[&a], merged[&b]];
                pair.sort_by_key(|size| merged.get_index_of(size));
                merged.values_mut().filter(|size| **size == pair[1]).for_each(|size| *size = pair[0]);
            }
        }
        let changes: BTreeMap<_, _> = merged
            .into_iter()
            .filter(|(old, new)| old != new)
            .map(|(old, new)| (old.as_symbol(), new))
            .collect();
        if changes.is_empty() {
            return graph;
        }
        graph.substitute(&|name| changes.get(&Some(name)).copied()).unwrap_or(graph)
    }
}

impl Model {
    /// Unlike [`Model::import`], this may give operators and sizes that WebNN has not.
    pub fn import_program(&self, options: &ImportOptions) -> Result<Program, Blockers> {
        self.program_of(options, &Cut::new(self, options)?)
    }

    pub(crate) fn program_of(&self, options: &ImportOptions, cut: &Cut) -> Result<Program, Blockers> {
        let declared = |(name, ty): &(&str, webnnc_ir::Result<Type>)| {
            Some((name.to_string(), options.pinned(ty.as_ref().ok()?)))
        };
        let inputs: IndexMap<String, Type> = cut.inputs.iter().filter_map(declared).collect();
        let mut cases = self.import_cases(options, cut, &OpenAxes::new(&inputs, Dim::count));
        if cases.is_err() && inputs.values().any(|ty| ty.sizes().is_none()) {
            // Some proofs need sizes of at least 1.
            cases = self.import_cases(options, cut, &OpenAxes::new(&inputs, Dim::symbol));
        }
        Ok(Program { inputs, cases: cases? })
    }

    /// Searches the answers to the questions that lowering asks about sizes. Those with the fewest "yes" come
    /// first, and among them an early "yes", since the size that is most often 1 is a batch.
    fn import_cases(
        &self,
        options: &ImportOptions,
        cut: &Cut,
        axes: &OpenAxes,
    ) -> Result<Vec<Graph>, Blockers> {
        let (mut cases, mut first_failure) = (Vec::new(), None);
        let mut pending = VecDeque::from([Vec::new()]);
        for _ in 0..MAX_ATTEMPTS {
            let whole_cases = cases.iter().filter(|(failing, _)| *failing == 0).count();
            let Some(mut answers) = pending.pop_front().filter(|_| whole_cases < MAX_CASES) else { break };
            let dynamic =
                Rc::new(Dynamic { hints: axes.hints(), answers: answers.clone(), ..Dynamic::default() });
            match self.import_with(options, cut, Some((axes, dynamic.clone()))) {
                Ok(graph) => cases.push((failing_branches(&graph), graph)),
                Err(blockers) => _ = first_failure.get_or_insert(blockers),
            }
            while answers.len() < dynamic.questions.borrow().len() {
                pending.push_back([&answers[..], &[true]].concat());
                answers.push(false);
            }
        }
        // Where an answer makes a branch fail that another answer does not, it is not a valid case.
        let fewest = cases.iter().map(|&(failing, _)| failing).min();
        let valid = cases.into_iter().filter(|&(failing, _)| Some(failing) == fewest).take(MAX_CASES);
        let valid = valid.map(|(_, graph)| axes.merge_equal(graph)).collect_vec();
        first_failure.filter(|_| valid.is_empty()).map_or(Ok(valid), Err)
    }
}

fn failing_branches(graph: &Graph) -> usize {
    graph
        .with_nested()
        .into_iter()
        .flat_map(Graph::nodes)
        .filter(|(_, node)| matches!(node.op, Op::Fail(_)))
        .count()
}
