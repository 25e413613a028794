//! Open sizes: reading them from values, and checking them before any kernel relies on them.

use std::collections::BTreeSet;

use itertools::Itertools;
use rustc_hash::FxHashSet;
use webnnc_ir::op::{Leaf, Op, ReadSize};
use webnnc_ir::{Dim, Graph, Guard, MAX_SIZE, Node, Origin, Result, Symbol, internal, is_made_up, symbols};

use super::Lowering;
use crate::schedule::{Assignment, GuardKind, Readback, Statement};
use crate::{Device, Planner, View};

pub(super) struct SizeChecks<'a> {
    /// The sizes that later nodes define.
    undefined: BTreeSet<Symbol>,
    /// The graph's guards that wait for those. Assumptions come first, since another case may take over.
    waiting: Vec<&'a Guard>,
    not_negative: FxHashSet<Dim>,
    within_limit: FxHashSet<Dim>,
    /// Those of them that have a guard of their own.
    guarded: Vec<Dim>,
}

impl<'a> SizeChecks<'a> {
    pub fn new(graph: &'a Graph) -> Self {
        Self {
            undefined: graph.nodes().flat_map(|(_, node)| node.op.defined_sizes()).collect(),
            waiting: graph.guards().iter().sorted_by_key(|guard| !guard.is_assumption).collect(),
            not_negative: FxHashSet::default(),
            within_limit: FxHashSet::default(),
            guarded: Vec::new(),
        }
    }

    /// Checks the guards whose sizes are all defined.
    pub fn check_guards(&mut self, planner: &mut Planner<impl Device>) {
        let is_ready = |guard: &mut &Guard| symbols(guard.condition.sides()).is_disjoint(&self.undefined);
        for guard in self.waiting.extract_if(.., is_ready) {
            let kind = if guard.is_assumption { GuardKind::Assumption } else { GuardKind::Rule };
            planner.guard(guard.condition, &guard.condition.to_string(), &guard.origin, kind);
        }
    }

    pub fn are_defined(&self, sizes: &[Dim]) -> bool {
        self.undefined.is_empty() || symbols(sizes.iter().copied()).is_disjoint(&self.undefined)
    }

    /// Comes after a node that defines sizes.
    pub fn define(&mut self, planner: &mut Planner<impl Device>, node: &Node) {
        for name in node.op.defined_sizes() {
            self.undefined.remove(name);
        }
        self.check_guards(planner);
        self.check_limits(planner, node);
    }

    /// Comes before any other node. A window that is larger than its image, for one, gives a negative size.
    pub fn check_results(&mut self, planner: &mut Planner<impl Device>, node: &Node) {
        for &size in node.types.iter().flat_map(|ty| &ty.shape) {
            if self.not_negative.insert(size) && !size.at_least(0).is_proven() {
                planner.guard(size.at_least(0), &size.at_least(0).to_string(), &node.origin, GuardKind::Rule);
            }
        }
        self.check_limits(planner, node);
    }

    /// Kernels count in 32 bits. The bytes bound the elements, but in an empty tensor they do not bound the sizes.
    fn check_limits(&mut self, planner: &mut Planner<impl Device>, node: &Node) {
        for ty in &node.types {
            for &size in &ty.shape {
                self.limit(planner, size, "that a size is at most 2³¹ - 1", &node.origin);
            }
            let bytes = ty.volume() * ty.dtype.bytes_for(1);
            self.limit(planner, bytes, "that a tensor has at most 2³¹ - 1 bytes", &node.origin);
        }
    }

    fn limit(&mut self, planner: &mut Planner<impl Device>, count: Dim, rule: &str, origin: &Origin) {
        if !self.within_limit.insert(count) {
            return;
        }
        // A size that is read from a value saturates, so the greatest stands for any beyond it.
        let may_be_saturated = symbols([count]).iter().any(|name| is_made_up(name));
        let condition = Dim::int(MAX_SIZE - i64::from(may_be_saturated)).at_least(count);
        if !condition.is_proven() && !self.guarded.iter().any(|larger| larger.at_least(count).is_proven()) {
            self.guarded.push(count);
            planner.guard(condition, rule, origin, GuardKind::Rule);
        }
    }
}

impl<D: Device> Lowering<'_, '_, D> {
    pub(super) fn read_size(&mut self, op: &ReadSize) -> Result<View> {
        let scalar = self.view(op.input)?;
        let symbol = op.size.as_symbol().ok_or_else(|| internal!("a size that is read has no name"))?;
        let (least, _) = op.size.range();
        self.planner.push(match self.graph.op(op.input) {
            // The script has computed it, so nothing needs to come back.
            Op::Leaf(Leaf::Dims { values, .. }) => {
                Statement::Assign(vec![Assignment::Size { symbol, value: values[0].max(least) }])
            }
            _ => Statement::Readback(Readback::Size { symbol, scalar: scalar.clone(), least }),
        });
        Ok(scalar)
    }
}
