//! Giving a Hugging Face decoder a cache of a fixed size.
//!
//! The past always has the same length, and the attention mask says which of its slots hold tokens.
//! With plain attention the tokens sit at its end, exactly like a left-padded prompt, and each step
//! drops the oldest slots. `GroupQueryAttention` instead fills a past from its start.

mod placement;

use itertools::Itertools;
use webnnc_ir::op::Gather;
use webnnc_ir::{Builder, Dim, Error, Graph, Op, Port, Result, Value, ensure, error};

use self::placement::Placement;

const PAST: &str = "past_key_values";
const PRESENT: &str = "present";
const FED: [&str; 3] = ["input_ids", "attention_mask", "position_ids"];

/// The dimension of the tokens that one step reads. The runtime knows it by this name.
const TOKENS: &str = "tokens";

pub struct CachedDecoder {
    /// Its outputs are the last token's `logits` and each new cache.
    pub graph: Graph,
    /// Each output that is a cache, and the input that it feeds.
    pub state: Vec<(String, String)>,
    pub fills_from_start: bool,
}

fn unsuitable(problem: impl Into<String>) -> Error {
    Error::new(problem).about("--kv-cache").with_help(
        "it needs a decoder with the inputs input_ids, attention_mask, position_ids and past_key_values.*, \
         and the outputs logits and present.*",
    )
}

fn find(ports: &[Port], name: &str) -> Result<Value> {
    let port = ports.iter().find(|port| port.name == name);
    port.map(|port| port.value).ok_or_else(|| unsuitable(format!("the model has no {name:?}")))
}

/// `capacity` counts the tokens that a step can attend to, its own included.
pub fn with_fixed_cache(graph: &Graph, capacity: usize) -> Result<CachedDecoder> {
    ensure!(capacity >= 2, "--kv-cache must be at least 2");
    let mut state = Vec::new();
    for Port { name, .. } in graph.inputs().iter().filter(|input| !FED.contains(&input.name.as_str())) {
        let layer = name
            .strip_prefix(PAST)
            .ok_or_else(|| unsuitable(format!("nothing would feed the input {name:?}")))?;
        state.push((format!("{PRESENT}{layer}"), name.clone()));
    }
    if state.is_empty() {
        return Err(unsuitable("the model takes no past"));
    }
    let past = Dim::from(capacity - 1);
    let sized = with_sizes(graph, &state, past)?;
    let fills_from_start = placement::of(graph, &state, past)? == Placement::FromStart;
    match find(graph.inputs(), "position_ids") {
        Ok(positions) => check_position_tables(graph, positions, capacity)?,
        Err(missing) if !fills_from_start => return Err(missing),
        Err(_) => {}
    }

    let g = Builder::succeeding(&sized, sized.dialect());
    let whole = sized.replay(&g, |_, op| g.push_all(op))?;
    let logits = find(&whole, "logits")?;
    let &[_, length, _] = g.shape(logits) else { return Err(unsuitable("the logits must have rank 3")) };
    let mut outputs = vec![Port { name: "logits".into(), value: g.narrow(logits, 1, length - 1, 1)? }];
    for (output, input) in &state {
        let (present, expected) = (find(&whole, output)?, sized.shape(find(sized.inputs(), input)?));
        ensure!(g.rank(present) == expected.len(), "{output:?} and {input:?} differ in rank");
        let axis = expected.len() - 2;
        let value = g.narrow(
            present,
            axis,
            if fills_from_start { Dim::ZERO } else { g.shape(present)[axis] - past },
            past,
        )?;
        outputs.push(Port { name: output.clone(), value });
    }
    Ok(CachedDecoder { graph: g.finish(outputs), state, fills_from_start })
}

/// Sizes each input's dimensions by their place, since exporters name them as they please.
fn with_sizes(graph: &Graph, state: &[(String, String)], past: Dim) -> Result<Graph> {
    let shape = |name: &str| find(graph.inputs(), name).map(|input| graph.shape(input));
    let &[_, length] = shape("input_ids")? else { return Err(unsuitable("input_ids must have rank 2")) };
    let tokens = if length == 1 { Dim::ONE } else { Dim::symbol(TOKENS) };
    let mut wanted = vec![("input_ids", 1, tokens), ("attention_mask", 1, past + tokens)];
    wanted.extend(shape("position_ids").is_ok().then_some(("position_ids", 1, tokens)));
    for (_, input) in state {
        wanted.push((input, shape(input)?.len().saturating_sub(2).max(1), past));
    }

    let mut sizes = Vec::new();
    for (name, axis, size) in wanted {
        for (axis, size) in [(0, Dim::ONE), (axis, size)] {
            let declared = shape(name)?.get(axis).copied();
            match declared.and_then(Dim::as_symbol) {
                Some(symbol) => sizes.push((symbol, size)),
                None if declared == Some(size) => {}
                None => {
                    return Err(unsuitable(format!(
                        "axis {axis} of {name:?} must be an open dimension, to take the size {size}"
                    )));
                }
            }
        }
    }
    if let Some((symbol, _)) = sizes.iter().unique().duplicates_by(|(symbol, _)| symbol).next() {
        return Err(unsuitable(format!("the dimension {symbol:?} names sizes that differ")));
    }
    if let Some(open) =
        graph.symbols().into_iter().find(|open| sizes.iter().all(|(symbol, _)| symbol != open))
    {
        return Err(
            error!("--kv-cache: the dimension {open:?} has no size").with_help("pin it with --override-dim")
        );
    }
    graph.substitute(&|name| sizes.iter().find(|(symbol, _)| *symbol == name).map(|&(_, size)| size))
}

/// A lookup clamps a position past the end of its table, which would go unnoticed.
fn check_position_tables(graph: &Graph, positions: Value, capacity: usize) -> Result<()> {
    for (_, node) in graph.nodes() {
        let Op::Gather(Gather { input: table, mut indices, axis }) = node.op else { continue };
        while let op @ (Op::Reshape(_) | Op::Cast(_)) = graph.op(indices) {
            indices = op.operands()[0];
        }
        if let Some(known) =
            graph.shape(table)[axis].as_usize().filter(|&known| indices == positions && known < capacity)
        {
            return Err(error!("the model knows only {known} positions")
                .at(&node.origin)
                .with_help(format!("use --kv-cache {known} or less")));
        }
    }
    Ok(())
}
