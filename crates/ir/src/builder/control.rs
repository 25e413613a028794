//! Building branches and loops.

use std::cell::RefCell;

use indexmap::IndexMap;
use itertools::{Itertools, izip};

use super::Builder;
use crate::op::{Fail, If, Loop};
use crate::{DType, Dim, Error, Graph, Port, Region, Result, Stage, Type, Value, ensure, symbols};

/// Builds a loop's body from the number of the trip and the carried values.
type LoopBody<'f, T> = dyn Fn(&Nested, Dim, &[Value]) -> Result<T> + 'f;

/// Builds a region. Values from around it become its inputs, after any that it declares itself.
pub struct Nested<'a> {
    outer: &'a Builder<'a>,
    pub g: Builder<'a>,
    /// Each value from outside, and what stands for it here.
    seen: RefCell<IndexMap<Value, Value>>,
}

/// A region, and the values that it takes from around it.
pub struct Closure {
    graph: Graph,
    captured: Vec<Value>,
}

/// What one trip of a loop gives.
pub struct Trip {
    /// A boolean scalar.
    pub goes_on: Value,
    pub carried: Vec<Value>,
    /// Rows of the results that are stacked over the trips.
    pub scanned: Vec<Value>,
}

impl Closure {
    pub fn result_types(&self) -> Vec<&Type> {
        self.graph.outputs().iter().map(|output| self.graph.ty(output.value)).collect()
    }

    /// Whether a size is known around the region too.
    fn is_outer(&self, size: Dim) -> bool {
        let used = symbols([size]);
        !self.graph.nodes().flat_map(|(_, node)| node.op.defined_sizes()).any(|name| used.contains(name))
    }
}

impl Nested<'_> {
    fn parameter(&self, ty: Type) -> Result<Value> {
        self.g.input(&self.g.node_count().to_string(), ty)
    }

    /// An outer value, as the region sees it. What is known before a run is made again here, so that it folds.
    pub fn capture(&self, value: Value) -> Result<Value> {
        let mut seen = self.seen.borrow_mut();
        if let Some(&known) = seen.get(&value) {
            return Ok(known);
        }
        if self.outer.stage(value) == Stage::Run {
            seen.insert(value, self.parameter(self.outer.ty(value).clone())?);
            return Ok(seen[&value]);
        }
        for id in self.outer.ancestors([value]) {
            let results = self.g.push_all(self.outer.node(id).op.map_operands(|operand| seen[&operand]))?;
            seen.extend(results.into_iter().enumerate().map(|(index, result)| (id.result(index), result)));
        }
        Ok(seen[&value])
    }

    pub fn finish(self, results: &[Value]) -> Closure {
        let captured =
            self.seen.take().into_keys().filter(|&value| self.outer.stage(value) == Stage::Run).collect();
        let graph = self.g.finish(numbered(results));
        graph.notes().iter().for_each(|note| self.outer.note(&note.message));
        Closure { graph, captured }
    }
}

pub(crate) fn numbered(values: &[Value]) -> Vec<Port> {
    values.iter().enumerate().map(|(index, &value)| Port { name: index.to_string(), value }).collect()
}

impl<'a> Builder<'a> {
    pub fn nested(&'a self) -> Nested<'a> {
        let mut g =
            Builder { rule: self.rule, dynamic: self.dynamic.clone(), ..Builder::new(self.dialect()) }
                .with_premises(self.premises_here());
        (g.graph.depth, g.makes_recipes) = (self.graph.depth + 1, self.makes_recipes);
        g.set_origin(self.origin());
        Nested { outer: self, g, seen: RefCell::default() }
    }

    /// The results of the first branch where the condition holds, and else of the second. They may differ in
    /// shape. A branch that could not be built fails when it is taken.
    pub fn branch(&'a self, condition: Value, branches: [Result<Closure>; 2]) -> Result<Vec<Value>> {
        let [then, otherwise] = match branches {
            [Ok(then), Ok(otherwise)] => [then, otherwise],
            [Ok(then), Err(cause)] => {
                let otherwise = self.failing(&then, &cause)?;
                [then, otherwise]
            }
            [Err(cause), Ok(otherwise)] => [self.failing(&otherwise, &cause)?, otherwise],
            [Err(cause), Err(_)] => return Err(cause),
        };
        let (these, those) = (then.result_types(), otherwise.result_types());
        ensure!(these.len() == those.len(), "there are either {} or {} results", these.len(), those.len());
        // Results whose sizes agree in both branches get one size.
        let (mut sizes, mut types) = (IndexMap::new(), Vec::new());
        for (a, b) in izip!(these, those) {
            ensure!(a.dtype == b.dtype && a.rank() == b.rank(), "a result is either {a} or {b}");
            let joined = |(&a, &b): (&Dim, &Dim)| match a == b && then.is_outer(a) {
                true => a,
                false => *sizes.entry((a, b)).or_insert_with(|| self.fresh_count("size")),
            };
            types.push(Type::new(a.dtype, izip!(&a.shape, &b.shape).map(joined).collect_vec()));
        }
        let inputs = [then.captured, otherwise.captured].concat();
        let branches = [then.graph, otherwise.graph].map(Region::from);
        self.push_all(If::new(condition, inputs, branches, types, sizes.into_values().collect()))
    }

    fn failing(&'a self, other: &Closure, cause: &Error) -> Result<Closure> {
        let nested = self.nested();
        let outer = |size| if other.is_outer(size) { size } else { Dim::ZERO };
        let results =
            nested.g.fail(cause, other.result_types().iter().map(|ty| ty.map_dims(outer)).collect())?;
        Ok(nested.finish(&results))
    }

    /// Results that never come to be: running this far is an error.
    pub(crate) fn fail(&self, cause: &Error, types: Vec<Type>) -> Result<Vec<Value>> {
        cause.origin().inspect(|&origin| self.set_origin(origin.clone()));
        self.push_all(Fail::new(cause.message().into(), types))
    }

    /// A loop of at most `limit` trips, for as long as the condition holds. The results are the last
    /// carried values, and then the stacked ones.
    pub fn repeat(
        &'a self,
        limit: Dim,
        condition: Value,
        initial: &[Value],
        body: &LoopBody<Trip>,
    ) -> Result<Vec<Value>> {
        let trips = self.fresh_count("trips");
        let (mut sizes, mut types) =
            (vec![trips], initial.iter().map(|&value| self.ty(value).clone()).collect_vec());
        // A size that a trip changes becomes one of the loop's own, and the body is built again for it.
        let closure = loop {
            let nested = self.nested();
            let carried: Vec<Value> = types.iter().map(|ty| nested.parameter(ty.clone())).try_collect()?;
            let Trip { goes_on, carried, scanned } = body(&nested, trips, &carried)?;
            let closure = nested.finish(&[vec![goes_on], carried, scanned].concat());
            let known = sizes.len();
            for (before, after) in izip!(&mut types, &closure.result_types()[1..]) {
                ensure!(
                    before.dtype == after.dtype && before.rank() == after.rank(),
                    "a trip turns {before} into {after}"
                );
                for (size, next) in izip!(&mut before.shape, &after.shape) {
                    if size != next && !sizes[1..].contains(size) {
                        *size = self.fresh_count("size");
                        sizes.push(*size);
                    }
                }
            }
            if sizes.len() == known {
                break closure;
            }
        };
        let varying = symbols(sizes.iter().copied());
        for row in &closure.result_types()[1 + initial.len()..] {
            let steady = |&size: &Dim| {
                if closure.is_outer(size) && symbols([size]).is_disjoint(&varying) {
                    return size;
                }
                sizes.push(self.fresh_count("size"));
                sizes[sizes.len() - 1]
            };
            types.push(Type::new(
                row.dtype,
                std::iter::once(trips).chain(row.shape.iter().map(steady)).collect_vec(),
            ));
        }
        let inputs = [initial, &closure.captured].concat();
        self.push_all(Loop::new(condition, inputs, closure.graph.into(), limit, initial.len(), types, sizes))
    }

    /// A loop of exactly `count` trips. `body` answers with the carried values, and then the rows to stack.
    pub fn repeat_times(
        &'a self,
        count: Dim,
        initial: &[Value],
        body: &LoopBody<Vec<Value>>,
    ) -> Result<Vec<Value>> {
        let results =
            self.repeat(count, self.scalar(DType::Bool, 1)?, initial, &|nested, trip, carried| {
                let mut carried = body(nested, trip, carried)?;
                let scanned = carried.split_off(initial.len());
                Ok(Trip { goes_on: nested.g.scalar(DType::Bool, 1)?, carried, scanned })
            })?;
        let counted = |&stack: &Value| self.reshape(stack, &[&[count], &self.shape(stack)[1..]].concat());
        let (last, stacks) = results.split_at(initial.len());
        last.iter().copied().map(Ok).chain(stacks.iter().map(counted)).collect()
    }
}
