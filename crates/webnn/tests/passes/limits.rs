//! Graphs that are too large for a browser as they stand.

use webnnc_ir::op::{Direction, Lstm};
use webnnc_ir::{Bindings, Builder, DType, Dialect, Dim, ErrorKind, Graph, Port, Result, Tensor, Type, dims};
use webnnc_webnn::{LegalGraph, Ports, Target, legalize};

fn legal(graph: &Graph) -> Result<LegalGraph> {
    legalize(graph, &Target::portable(), Ports::Converted)
}

fn count(graph: &Graph, operator: &str) -> usize {
    graph.nodes().filter(|(_, node)| node.op.name().starts_with(operator)).count()
}

/// Two two-way layers, so four steps for each element of the sequence.
fn network(steps: Dim) -> Result<Graph> {
    let g = Builder::new(Dialect::Extended);
    let mut x = g.input("x", Type::new(DType::F32, dims![steps, 1, 2]))?;
    let weight = |columns: usize| g.constant(Tensor::new([2, 4, columns], vec![0.5_f32; 8 * columns]));
    for _ in 0..2 {
        let layer = Lstm::new(x, weight(2)?, weight(1)?, steps, Dim::ONE);
        let results = g.push_all(Lstm { direction: Direction::Both, return_sequence: true, ..layer })?;
        x = g.reshape(results[2], &dims![steps, 1, 2])?;
    }
    Ok(g.finish(vec![Port { name: "y".into(), value: x }]))
}

#[test]
fn recurrent_steps_are_counted_over_the_whole_graph() {
    let with = |steps: usize| legal(&network(steps.into()).unwrap());
    assert_eq!(count(&with(128).unwrap(), "lstm"), 2);
    assert_eq!(count(&with(129).unwrap(), "lstm"), 0);
    let error = with(3000).unwrap_err();
    assert!(
        error.kind() == ErrorKind::Unsupported && error.message().contains("12000 recurrent steps"),
        "{error}"
    );
}

#[test]
fn open_recurrent_steps_get_a_limit_at_load() {
    let open = legal(&network(Dim::symbol("steps")).unwrap()).unwrap();
    let loads = |steps| open.bind(&Bindings::from([("steps".into(), steps)])).is_ok();
    assert!(count(&open, "lstm") == 2 && loads(300) && !loads(301));
}

#[test]
fn a_split_into_too_many_parts_becomes_slices() {
    let g = Builder::new(Dialect::Extended);
    let x = g.input("x", Type::new(DType::F32, [10_000])).unwrap();
    let parts = g.split(x, 0, &[Dim::ONE; 10_000]).unwrap();
    let value = g.add(parts[1], parts[9_999]).unwrap();
    let legal = legal(&g.finish(vec![Port { name: "y".into(), value }])).unwrap();
    assert_eq!((count(&legal, "split"), count(&legal, "slice")), (0, 2));
}
