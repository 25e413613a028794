//! Tests that plant a fault and expect the finder to name its node.

use webnnc_ir::{
    Builder, DType, Dialect, Graph, NamedTensors, Node, Op, Origin, Port, Result, Tensor, Type, Value, eval,
};

use super::compare::Tolerance;
use super::locate::{Fault, Finder, NonFinite, Runner, Side};
use super::seeded;

const WIDTH: usize = 8;

/// Layers of self-attention with residual connections. The node `NAME` of layer N is `/layer.N/NAME`.
fn transformer(layers: usize) -> Result<Graph> {
    let g = Builder::new(Dialect::Extended);
    let mut random = fastrand::Rng::with_seed(1);
    let mut weight =
        || g.constant(Tensor::new([WIDTH, WIDTH], (0..WIDTH * WIDTH).map(|_| random.f32() - 0.5).collect()));
    let mut x = g.gather(weight()?, g.input("ids", Type::new(DType::I32, [5]))?, 0)?;
    for layer in 0..layers {
        let at = |name: &str| {
            g.set_origin(Origin::new(name, format!("/layer.{layer}/{name}"), None));
            &g
        };
        let (query, key) = (at("Query").matmul(x, weight()?)?, at("Key").matmul(x, weight()?)?);
        let key = at("Transpose").transpose(key, &[1, 0])?;
        let scores = at("Scores").matmul(query, key)?;
        let attention = at("Softmax").softmax(scores, 1)?;
        let mixed = at("Mix").matmul(attention, x)?;
        let sum = at("Add").add(x, mixed)?;
        x = at("Tanh").tanh(sum)?;
    }
    Ok(g.finish(vec![Port { name: "y".into(), value: x }]))
}

/// The evaluator as a back end, with the results of the nodes that `is_faulty` picks multiplied.
fn faulty(
    factor: f64,
    is_faulty: impl Fn(&Graph, &Node) -> bool,
) -> impl FnMut(&Graph, &NamedTensors) -> Result<NamedTensors> {
    move |graph, inputs| {
        let g = Builder::verbatim(graph.dialect());
        let outputs = graph.replay(&g, |node, op| {
            let is_hit = !matches!(op, Op::Leaf(_)) && is_faulty(graph, node);
            let result = g.push(op)?;
            Ok(vec![if is_hit { g.mul(result, factor)? } else { result }])
        })?;
        eval::run(&g.finish(outputs), inputs)
    }
}

fn locate(graph: &Graph, tolerance: Tolerance, runner: &mut Runner) -> Option<Fault> {
    let inputs = seeded::inputs(graph, 0).unwrap();
    Finder::new(graph, &inputs, tolerance, &mut |subgraph, inputs| runner(subgraph, inputs))
        .locate(graph.outputs()[0].value)
        .unwrap()
}

fn name(graph: &Graph, value: Value) -> &str {
    graph.node(value.node()).origin.name()
}

fn names<'g>(graph: &'g Graph, fault: &Fault) -> Vec<&'g str> {
    fault.probe.subgraph.nodes.iter().map(|&id| name(graph, id.into())).collect()
}

#[test]
fn a_fault_in_any_node_is_found_in_few_runs() {
    let graph = transformer(4).unwrap();
    let by_norm = Tolerance { norm: Some(1e-5), ..Tolerance::default() };
    for (_, planted) in
        graph.nodes().filter(|(_, node)| !node.origin.is_unknown() && !matches!(node.op, Op::Leaf(_)))
    {
        let (mut back_end, mut runs) = (faulty(-3.0, |_, node| node.origin == planted.origin), 0);
        let fault = locate(&graph, by_norm, &mut |subgraph, inputs| {
            runs += 1;
            back_end(subgraph, inputs)
        });
        assert_eq!(names(&graph, &fault.unwrap()), [planted.origin.name()]);
        assert!(runs <= 10, "{runs} runs for {}", planted.origin);
    }
}

#[test]
fn a_sound_back_end_has_no_fault() {
    assert!(locate(&transformer(2).unwrap(), Tolerance::default(), &mut eval::run).is_none());
}

#[test]
fn a_fault_that_needs_a_fusion_is_found_with_the_nodes_that_fuse() {
    let graph = transformer(4).unwrap();
    // Like a real fusion, it happens only if the tensor between the two is neither input nor output.
    let fuses = |graph: &Graph, node: &Node| match &node.op {
        Op::Matmul(op) if node.origin.name() == "/layer.2/Mix" => {
            matches!(graph.op(op.a), Op::Softmax(_)) && graph.use_counts()[&op.a] == 1
        }
        _ => false,
    };
    let fault = locate(&graph, Tolerance::default(), &mut faulty(2.0, fuses)).unwrap();
    assert_eq!(names(&graph, &fault), ["/layer.2/Softmax", "/layer.2/Mix"]);
}

#[test]
fn a_fault_that_needs_another_output_is_found() -> Result<()> {
    let g = Builder::new(Dialect::Extended);
    let root = g.exp(g.input("x", Type::new(DType::F32, [4]))?)?;
    let outputs = [("a", g.neg(g.sin(root)?)?), ("b", g.cos(root)?)];
    let graph = g.finish(outputs.map(|(name, value)| Port { name: name.into(), value }).into());
    let beside_cos = |graph: &Graph, node: &Node| {
        node.op.name() == "sin" && graph.nodes().any(|(_, node)| node.op.name() == "cos")
    };
    let fault = locate(&graph, Tolerance::default(), &mut faulty(2.0, beside_cos)).unwrap();
    assert_eq!((graph.op(fault.probe.value).name(), fault.is_isolated), ("sin", false));
    Ok(())
}

#[test]
fn a_nan_is_traced_to_the_overflow_behind_it() -> Result<()> {
    let graph = transformer(3)?;
    let inputs = seeded::inputs(&graph, 0)?;
    let mut back_end = faulty(f64::INFINITY, |_, node| node.origin.name() == "/layer.1/Scores");
    let mut finder = Finder::new(&graph, &inputs, Tolerance::default(), &mut back_end);
    let found = finder.trace_non_finite(graph.outputs()[0].value, Side::Browser)?;
    assert_eq!(
        found.into_iter().map(|(kind, value)| (kind, name(&graph, value))).collect::<Vec<_>>(),
        [(NonFinite::Infinity, "/layer.1/Scores"), (NonFinite::NaN, "/layer.1/Softmax")]
    );
    assert_eq!(finder.trace_non_finite(graph.outputs()[0].value, Side::Evaluator)?, []);
    Ok(())
}
