//! A Hugging Face decoder as one step of a text generator: from new tokens and the caches, to the last token's
//! logits and the next caches.
//!
//! On WebAssembly the past has its true length. WebNN needs one size, so there the past is padded: behind the
//! model's own attention mask if that is enough, and otherwise by [`padding`].

mod checks;
mod padding;
mod placement;
mod probe;
mod roles;

use std::rc::Rc;

use indexmap::IndexMap;
use itertools::Itertools;
use webnnc_ir::op::*;
use webnnc_ir::{
    Builder, DType, Dialect, Dim, Error, Graph, Port, Result, Type, Value, dims, ensure, unsupported, volume,
};

use self::placement::Placement;
use self::roles::{Input, LOGITS, Role, unsuitable};

/// The sizes of a step: the tokens that it reads, and those in the cache. The runtime knows the first by name.
const TOKENS: &str = "tokens";
const PAST: &str = "past tokens";

/// The inputs that the runtime feeds, if a step has them.
const IDS: &str = "input_ids";
const MASK: &str = "attention_mask";
const POSITIONS: &str = "position_ids";
const SHIFT: &str = "cache_shift";

/// Lowers the model in a builder, with these values for its inputs.
pub type Call<'a, E> = &'a (dyn Fn(&Builder, &[Port]) -> Result<Vec<Port>, E> + Sync);

pub struct Decoder<'a, E> {
    inputs: Vec<Input>,
    dialect: Dialect,
    call: Call<'a, E>,
    /// The tokens that a step can attend to, its own included.
    capacity: usize,
}

/// A step whose caches have one size.
pub struct FixedStep {
    pub graph: Graph,
    /// Whether it can read several tokens at once.
    pub reads_many: bool,
    /// Whether tokens sit at the start of the cache, or at its end.
    pub fills_from_start: bool,
}

/// A step whose caches grow. Its inputs are the ids, the caches, and what the caller gives.
pub struct GrowingStep {
    pub graph: Graph,
    /// Whether it can read several tokens at once.
    pub reads_many: bool,
    /// Whether a cache that is cut short is the cache of a shorter text.
    pub only_appends: bool,
}

/// Where a step learns which slots of the past hold tokens.
#[derive(Clone, Copy, PartialEq)]
enum Filling {
    Full,
    /// From inputs for the mask and the positions.
    Masked,
}

fn find(ports: &[Port], name: &str) -> Result<Value> {
    let port = ports.iter().find(|port| port.name == name);
    port.map(|port| port.value).ok_or_else(|| unsuitable(format!("the model has no {name:?}")))
}

impl<'a, E: From<Error>> Decoder<'a, E> {
    pub fn new(
        inputs: &IndexMap<String, Type>,
        dialect: Dialect,
        call: Call<'a, E>,
        capacity: usize,
    ) -> Result<Self> {
        ensure!(capacity >= 2, "--kv-cache must be at least 2");
        let mut decoder = Self { inputs: roles::assign(inputs)?, dialect, call, capacity };
        decoder.size_caches()?;
        Ok(decoder)
    }

    /// onnxruntime-genai leaves the width of its heads open, under one name for all layers. A first step shows each.
    fn size_caches(&mut self) -> Result<()> {
        let mut open = Vec::new();
        for (index, cache) in self.inputs.iter_mut().enumerate() {
            for axis in cache.open_axes() {
                let own = Dim::symbol(&format!("axis {axis} of {}", cache.name));
                open.push((index, axis, std::mem::replace(&mut cache.ty.shape[axis], own)));
            }
        }
        if open.is_empty() {
            return Ok(());
        }
        let first = self.step(self.dynamic_builder(), Dim::ONE, Dim::ZERO, Filling::Full).ok();
        for (index, axis, declared) in open {
            let cache = &mut self.inputs[index];
            let found =
                |step: &Graph| step.shape(find(step.outputs(), &cache.present()).ok()?)[axis].as_int();
            let missing = || {
                unsuitable(format!("the dimension \"{declared}\" has no size"))
                    .replace_help("pin it with --override-dim")
            };
            cache.ty.shape[axis] = Dim::int(first.as_ref().and_then(found).ok_or_else(missing)?);
        }
        Ok(())
    }

    fn dynamic_builder(&self) -> Builder<'static> {
        let g = Builder::new(self.dialect);
        if self.dialect == Dialect::Extended { g.with_dynamic(Rc::default()) } else { g }
    }

    fn with_role(&self, role: Role) -> impl Iterator<Item = &Input> {
        self.inputs.iter().filter(move |input| input.role == role)
    }

    fn has(&self, role: Role) -> bool {
        self.with_role(role).next().is_some()
    }

    /// The caches, and then the states of fixed size.
    fn carried(&self) -> impl Iterator<Item = &Input> {
        self.with_role(Role::Cache).chain(self.with_role(Role::State))
    }

    /// Each output that is a cache or a state, and the input that it feeds.
    pub fn state(&self) -> Vec<(String, String)> {
        self.carried().map(|cache| (cache.present(), cache.name.clone())).collect()
    }

    /// The inputs that stay the same for a whole generation.
    pub fn given(&self) -> IndexMap<String, Type> {
        self.with_role(Role::Given).map(|input| (input.name.clone(), input.ty.clone())).collect()
    }

    pub fn growing_step(&self) -> Result<GrowingStep, E> {
        let (graph, reads_many) = self.longest_step(|tokens| {
            self.step(self.dynamic_builder(), tokens, Dim::count(PAST), Filling::Full)
        })?;
        checks::positions(&graph, self.capacity)?;
        if let Some(guard) = graph.guards().iter().find(|guard| guard.is_assumption) {
            return Err(unsuitable("the ranks in a step depend on the length of the past")
                .at(&guard.origin)
                .into());
        }
        let appends = |(output, input): &(String, String)| {
            let (present, past) = (find(graph.outputs(), output).ok()?, find(graph.inputs(), input).ok()?);
            let Op::Concat(Concat { inputs, axis }) = graph.op(present) else { return None };
            (inputs[0] == past && axis + 2 == graph.rank(past)).then_some(())
        };
        Ok(GrowingStep {
            only_appends: self.state().iter().all(|pair| appends(pair).is_some()),
            graph,
            reads_many,
        })
    }

    pub fn fixed_step(&self) -> Result<FixedStep, E> {
        if let Some(Input { name, .. }) = self.with_role(Role::State).next() {
            let problem =
                unsupported!("--kv-cache: a cache of fixed slots cannot take back what {name:?} has read");
            return Err(problem.with_help("compile for WebAssembly too").into());
        }
        let exact = self.step(Builder::new(self.dialect), Dim::ONE, Dim::count(PAST), Filling::Full);
        if let Ok(graph) = &exact {
            checks::positions(graph, self.capacity)?;
        }
        match self.masked_step()? {
            Some(step) => Ok(step),
            None => Ok(FixedStep {
                graph: padding::pad(&exact?, self.capacity)?,
                reads_many: false,
                fills_from_start: true,
            }),
        }
    }

    /// With plain attention the tokens sit at the end of the past, exactly like a left-padded prompt, and each
    /// step drops the oldest slots. `GroupQueryAttention` instead fills a past from its start.
    fn masked_step(&self) -> Result<Option<FixedStep>, E> {
        if !self.has(Role::Mask) {
            return Ok(None);
        }
        let (state, slots) = (self.state(), Dim::from(self.capacity - 1));
        let step = |tokens, past| self.step(Builder::new(self.dialect), tokens, past, Filling::Masked);
        let probed = step(Dim::ONE, placement::PROBED_SLOTS.into()).or_else(|_| step(Dim::ONE, slots))?;
        let fills_from_start = placement::of(&probed, &state)? == Placement::FromStart;
        if !fills_from_start && !self.has(Role::Positions) {
            return Ok(None);
        }
        // What is computed once for a call belongs to one graph, so such a model has no second for long prompts.
        let (whole, reads_many) = match self.has(Role::Given) {
            true => (step(Dim::ONE, slots)?, false),
            false => self.longest_step(|tokens| step(tokens, slots))?,
        };
        Ok(Some(FixedStep {
            graph: keep_slots(&whole, slots, fills_from_start)?,
            reads_many,
            fills_from_start,
        }))
    }

    /// A step for any number of tokens if the model allows that, and otherwise for one.
    fn longest_step(&self, step: impl Fn(Dim) -> Result<Graph, E>) -> Result<(Graph, bool), E> {
        // A merged decoder's branch with a past may have been traced on one token, and then lacks its causal mask.
        let is_sound = |graph: &Graph| {
            checks::takes_any_count(graph) && (!self.has(Role::UsesCache) || checks::is_causal(graph))
        };
        match step(Dim::symbol(TOKENS)).ok().filter(is_sound) {
            Some(graph) => Ok((graph, true)),
            None => Ok((step(Dim::ONE)?, false)),
        }
    }

    fn step(&self, g: Builder, tokens: Dim, past: Dim, filling: Filling) -> Result<Graph, E> {
        let g = g.with_rule(&count_ones);
        let ids = g.input(IDS, Type::new(DType::I32, dims![1, tokens]))?;
        let mut arguments = Vec::new();
        for input in self.with_role(Role::Cache) {
            arguments.push(Port {
                name: input.name.clone(),
                value: g.input(&input.name, input.with_length(past)?)?,
            });
        }
        for Input { name, ty, .. } in self.with_role(Role::State) {
            // A new text finds what the last one left.
            let has_past = g.greater(g.scalar(DType::I32, past)?, 0)?;
            arguments
                .push(Port { name: name.clone(), value: g.select(has_past, g.input(name, ty.clone())?, 0)? });
        }
        let mut given = Vec::new();
        for (name, ty) in self.given() {
            given.push(Port { value: g.input(&name, ty)?, name });
        }
        arguments.extend(self.cross_caches(&g, ids, &given)?);
        arguments.extend([given, self.steering(&g, ids, past, filling, true)?].concat());

        let results = (self.call)(&g, &arguments)?;
        let logits = find(&results, LOGITS)?;
        let &[_, length, _] = g.shape(logits) else {
            return Err(unsuitable("the logits must have rank 3").into());
        };
        let last = g.cast(g.narrow(logits, 1, length - 1, 1)?, DType::F32)?;
        let mut outputs = vec![Port { name: LOGITS.into(), value: last }];
        for cache in self.with_role(Role::Cache) {
            let (name, mut grown) = (cache.present(), cache.with_length(past)?);
            let value = find(&results, &name)?;
            if filling == Filling::Full {
                grown.shape[cache.ty.rank() - 2] = past + tokens;
                g.require_shape(&format!("--kv-cache: {name:?}"), g.shape(value), &grown.shape)?;
            }
            if (g.dtype(value), g.rank(value)) != (grown.dtype, grown.rank()) {
                return Err(
                    unsuitable(format!("{name:?} and {:?} differ in type or rank", cache.name)).into()
                );
            }
            outputs.push(Port { name, value });
        }
        for state in self.with_role(Role::State) {
            let name = state.present();
            let value = g.cast(find(&results, &name)?, state.ty.dtype)?;
            g.require_shape(&format!("--kv-cache: {name:?}"), g.shape(value), &state.ty.shape)?;
            outputs.push(Port { name, value: g.reshape(value, &state.ty.shape)? });
        }
        Ok(g.finish(outputs))
    }

    /// What a merged decoder's first step makes of the encoder's results. The rest of that step is dropped.
    fn cross_caches(&self, g: &Builder, ids: Value, given: &[Port]) -> Result<Vec<Port>, E> {
        if !self.has(Role::CrossCache) {
            return Ok(Vec::new());
        }
        let mut arguments = self.steering(g, g.narrow(ids, 1, 0, 1)?, Dim::ZERO, Filling::Full, false)?;
        for input in self.with_role(Role::Cache).chain(self.with_role(Role::CrossCache)) {
            let mut empty = input.ty.clone();
            input.token_axis().into_iter().for_each(|axis| empty.shape[axis] = Dim::ZERO);
            arguments.push(Port { name: input.name.clone(), value: g.full(&empty, 0)? });
        }
        let results = (self.call)(g, &[&arguments, given].concat())?;
        let cross =
            |input: &Input| Ok(Port { name: input.name.clone(), value: find(&results, &input.present())? });
        Ok(self.with_role(Role::CrossCache).map(cross).collect::<Result<_>>()?)
    }

    /// The arguments that follow from the tokens and the length of the past.
    fn steering(
        &self,
        g: &Builder,
        ids: Value,
        past: Dim,
        filling: Filling,
        has_past: bool,
    ) -> Result<Vec<Port>> {
        let tokens = g.shape(ids)[1];
        let fed = |name, length| g.input(name, Type::new(DType::I32, dims![1, length]));
        let mut arguments = Vec::new();
        for input in &self.inputs {
            let slots = || g.add(g.iota(input.ty.dtype, tokens)?, past);
            let (value, ty) = match (input.role, filling) {
                (Role::Tokens, _) => (ids, input.with_length(tokens)?),
                (Role::Mask, Filling::Masked) => {
                    (fed(MASK, past + tokens)?, input.with_length(past + tokens)?)
                }
                (Role::Mask, _) => (g.scalar(input.ty.dtype, 1)?, input.with_length(past + tokens)?),
                (Role::Positions, Filling::Masked) => (fed(POSITIONS, tokens)?, input.with_length(tokens)?),
                (Role::Positions | Role::Slots, _) => (slots()?, input.with_length(tokens)?),
                (Role::LogitsToKeep, _) => (g.scalar(input.ty.dtype, 1)?, input.ty.map_dims(|_| Dim::ONE)),
                (Role::UsesCache, _) => {
                    (g.scalar(input.ty.dtype, i32::from(has_past))?, input.ty.map_dims(|_| Dim::ONE))
                }
                (Role::Cache | Role::State | Role::CrossCache | Role::Given, _) => continue,
            };
            arguments.push(Port {
                name: input.name.clone(),
                value: g.expand(g.cast(value, ty.dtype)?, &ty.shape)?,
            });
        }
        Ok(arguments)
    }
}

/// The sum of a mask of ones is a size, by which `GroupQueryAttention` knows that the past is full.
fn count_ones(g: &Builder, op: &Op, types: &[Type]) -> Result<Option<Vec<Value>>> {
    let Op::Reduce(Reduce { kind: ReduceKind::Sum, input, axes, .. }) = op else { return Ok(None) };
    let mut source = *input;
    while let op @ (Op::Expand(_) | Op::Reshape(_) | Op::Cast(_)) = g.op(source) {
        source = op.operands()[0];
    }
    if !types[0].dtype.is_integer() || g.as_scalar(source).is_none_or(|number| number.as_f64() != 1.0) {
        return Ok(None);
    }
    let count = volume(&axes.iter().map(|&axis| g.shape(*input)[axis]).collect_vec());
    Ok(Some(vec![g.full(&types[0], count)?]))
}

/// Cuts each cache back to its slots. Where the tokens sit at the end, an input says how many slots they move
/// towards the start: as many as the step reads, or a negative number to forget the latest.
fn keep_slots(step: &Graph, slots: Dim, fills_from_start: bool) -> Result<Graph> {
    let g = Builder::succeeding(step, step.dialect());
    let mut outputs = step.replay(&g, |_, op| g.push_all(op))?;
    let shifted =
        || g.max(g.add(g.iota(DType::I32, slots)?, g.input(SHIFT, Type::new(DType::I32, dims![1]))?)?, 0);
    let sources = (!fills_from_start).then(shifted).transpose()?;
    for Port { value, .. } in &mut outputs[1..] {
        let axis = g.rank(*value) - 2;
        // A layer that borrows another's cache hands it on as it is.
        *value = match sources.filter(|_| g.shape(*value)[axis] != slots) {
            Some(sources) => g.gather(*value, sources, axis)?,
            None => g.narrow(*value, axis, 0, slots)?,
        };
    }
    Ok(g.finish(outputs))
}
