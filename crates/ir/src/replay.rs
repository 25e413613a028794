//! Passes: making a new graph by replaying an old one through the builder.

use std::sync::Arc;

use itertools::Itertools;

use crate::builder::numbered;
use crate::dim::Facts;
use crate::op::Leaf;
use crate::{
    Bindings, Builder, Dim, Error, Graph, NamedTensors, Node, Op, Port, Result, Rule, Symbol, Value, ensure,
    error,
};

impl Graph {
    /// Calls `each` for every node, with its operator's operands already replaced by values of `g`,
    /// and returns the outputs in `g`. Origins and names carry over.
    pub fn replay(
        &self,
        g: &Builder,
        mut each: impl FnMut(&Node, Op) -> Result<Vec<Value>>,
    ) -> Result<Vec<Port>> {
        let uses = self.use_counts();
        let mut replaced: Vec<Vec<Value>> = Vec::with_capacity(self.node_count());
        for (id, node) in self.nodes() {
            g.set_origin(node.origin.clone());
            let first_new = g.node_count();
            let op = node.op.map_operands(|old| replaced[old.node().index()][old.index()]);
            let operands = op.operands();
            let results = each(node, op).map_err(|error| error.at(&node.origin))?;
            for (index, &new) in results.iter().enumerate() {
                let old = id.result(index);
                let replaces_reader =
                    new.node().index() < first_new && operands.iter().all(|read| read.node() >= new.node());
                g.expect_uses(new, uses.get(&old).copied().unwrap_or(0), replaces_reader);
                if let Some(name) = self.names.get(&old) {
                    g.set_name(new, name.clone());
                }
            }
            replaced.push(results);
        }
        let moved = |old: Value| replaced[old.node().index()][old.index()];
        Ok(self
            .outputs
            .iter()
            .map(|port| Port { name: port.name.clone(), value: moved(port.value) })
            .collect())
    }

    /// Applies a rule to every node, and to every node that the rule makes.
    pub fn rewrite(&self, rule: &Rule) -> Result<Self> {
        let g = Builder::succeeding(self, self.dialect).with_rule(rule);
        let outputs = self.replay(&g, |_, op| g.push_all(op))?;
        Ok(g.finish(outputs))
    }

    /// Gives sizes to some dimensions, and checks the guards on them.
    pub fn bind(&self, sizes: &Bindings) -> Result<Self> {
        self.substitute(&|name| sizes.get(name).map(|&size| Dim::int(size.try_into().unwrap_or(i64::MAX))))
    }

    /// Replaces some dimensions with expressions, and checks the guards on them.
    pub fn substitute(&self, binding: &dyn Fn(Symbol) -> Option<Dim>) -> Result<Self> {
        self.substitute_given(self.premises.as_ref().map(|_| Arc::default()), binding)
    }

    fn substitute_given(
        &self,
        premises: Option<Arc<Facts>>,
        binding: &dyn Fn(Symbol) -> Option<Dim>,
    ) -> Result<Self> {
        let g = Builder::in_place_of(self, self.dialect).with_premises(premises);
        let outputs = self.replay_with(&g, binding, &[])?;
        Ok(g.finish(outputs))
    }

    /// Repeats the graph in a builder, with these values for its inputs and the sizes that they have.
    pub fn call(&self, g: &Builder, arguments: &[Port]) -> Result<Vec<Port>> {
        let pairs = arguments.iter().filter_map(|argument| {
            let input = self.inputs.iter().find(|input| input.name == argument.name)?;
            Some((&argument.name, self.shape(input.value), g.shape(argument.value)))
        });
        let axes = pairs.clone().flat_map(|(_, declared, given)| declared.iter().zip(given));
        let sizes = axes.filter_map(|(declared, &given)| Some((declared.as_symbol()?, given))).collect_vec();
        let binding = |name| sizes.iter().find(|&&(known, _)| known == name).map(|&(_, size)| size);
        for (name, declared, given) in pairs {
            let declared = declared.iter().map(|size| size.substitute(&binding)).collect_vec();
            g.require_shape(&format!("the input {name:?}"), given, &declared)?;
        }
        self.replay_with(g, &binding, arguments)
    }

    fn replay_with(
        &self,
        g: &Builder,
        binding: &dyn Fn(Symbol) -> Option<Dim>,
        arguments: &[Port],
    ) -> Result<Vec<Port>> {
        for note in &self.notes {
            g.set_origin(note.origin.clone());
            g.note(&note.message);
        }
        for guard in &self.guards {
            let rule = guard.condition;
            let failure = || {
                let involved = crate::symbols([rule.left, rule.right]);
                let mut given =
                    involved.into_iter().filter_map(|name| Some(format!("{name} = {}", binding(name)?)));
                format!("{} breaks the rule {rule}", given.join(", "))
            };
            g.set_origin(guard.origin.clone());
            g.guard(rule.map(|dim| dim.substitute(binding)), guard.is_assumption, failure)
                .map_err(|error| error.at(&guard.origin))?;
        }
        self.replay(g, |_, mut op| {
            if let Op::Leaf(Leaf::Input { name, .. }) = &op
                && let Some(argument) = arguments.iter().find(|argument| argument.name == **name)
            {
                return Ok(vec![argument.value]);
            }
            op.dims_mut(&mut |dim| *dim = dim.substitute(binding));
            // A guard on a loop's own sizes is about their last values, and not those of a trip.
            let own_sizes = op.defined_sizes().collect();
            for region in op.regions_mut() {
                *region = region
                    .substitute_given(
                        g.premises_here().map(|facts| facts.without(&own_sizes).into()),
                        binding,
                    )
                    .or_else(|cause| region.failing(&cause, binding))?
                    .into();
            }
            g.push_all(op)
        })
    }

    /// A region with the same ports that fails, for sizes that cannot suit this one.
    fn failing(&self, cause: &Error, binding: &dyn Fn(Symbol) -> Option<Dim>) -> Result<Self> {
        let g = Builder::in_place_of(self, self.dialect);
        for input in &self.inputs {
            g.input(&input.name, self.ty(input.value).map_dims(|dim| dim.substitute(binding)))?;
        }
        let types = self.outputs.iter().map(|output| self.ty(output.value).map_dims(|_| Dim::ZERO));
        let results = g.fail(cause, types.collect())?;
        Ok(g.finish(numbered(&results)))
    }

    /// The sizes that these input tensors give to the graph's dimensions.
    pub fn sizes_of(&self, tensors: &NamedTensors) -> Result<Bindings> {
        let mut sizes = Bindings::new();
        for input in &self.inputs {
            let (name, ty) = (&input.name, self.ty(input.value));
            let tensor =
                tensors.get(name).ok_or_else(|| error!("the input {name:?} is missing: it must be {ty}"))?;
            ensure!(
                tensor.shape().len() == ty.rank(),
                "the input {name:?} is {}, but must be {ty}",
                tensor.ty()
            );
            for (symbol, &size) in
                ty.shape.iter().zip(tensor.shape()).filter_map(|(dim, size)| Some((dim.as_symbol()?, size)))
            {
                let first = *sizes.entry(symbol.into()).or_insert(size as u64);
                ensure!(
                    first == size as u64,
                    "the input {name:?} has {symbol} = {size}, but an earlier one has {first}"
                );
            }
        }
        Ok(sizes)
    }
}
