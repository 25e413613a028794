//! Graphs that are too large for a browser as they stand.

use itertools::iproduct;
use webnnc_ir::op::{DequantizeLinear, Direction, Gemm, Gru, GruLayout, Lstm, LstmLayout};
use webnnc_ir::{
    Bindings, Builder, DType, Dialect, Dim, ErrorKind, Graph, Port, Result, Tensor, Type, dims, eval,
};
use webnnc_opt::Tuning;
use webnnc_webnn::{LegalGraph, Legalizer, Ports, Target, legalize};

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
fn steps_that_are_written_out_give_the_networks_results() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut floats = |shape: &[usize]| {
        Tensor::new(shape, (0..shape.iter().product()).map(|_| random.f32() * 2.0 - 1.0).collect())
    };
    for (&direction, gates, flag) in iproduct!(Direction::ALL, [3, 4], [false, true]) {
        let (g, lanes) = (Builder::new(Dialect::Extended), direction.count());
        let (steps, hidden) = (520 / lanes, Dim::int(3));
        let x = floats(&[steps, 2, 4]);
        let input = g.input("x", x.ty()).unwrap();
        let mut constant = |shape: &[usize]| g.constant(floats(&[&[lanes], shape].concat())).unwrap();
        let (weight, recurrent) = (constant(&[gates * 3, 4]), constant(&[gates * 3, 3]));
        let [bias, recurrent_bias] = [(); 2].map(|()| Some(constant(&[gates * 3])));
        let initial_hidden_state = flag.then(|| constant(&[2, 3]));
        let results = if gates == 3 {
            let layout = if flag { GruLayout::Rzn } else { GruLayout::Zrn };
            let layer =
                Gru { return_sequence: true, ..Gru::new(input, weight, recurrent, steps.into(), hidden) };
            g.push_all(Gru {
                direction,
                layout,
                bias,
                recurrent_bias,
                initial_hidden_state,
                reset_after: flag,
                ..layer
            })
        } else {
            let layout = if flag { LstmLayout::Ifgo } else { LstmLayout::Iofg };
            let layer = Lstm {
                return_sequence: true,
                initial_cell_state: Some(constant(&[2, 3])),
                ..Lstm::new(input, weight, recurrent, steps.into(), hidden)
            };
            g.push_all(Lstm { direction, layout, bias, recurrent_bias, initial_hidden_state, ..layer })
        };
        let ports = results
            .unwrap()
            .into_iter()
            .zip(0..)
            .map(|(value, index)| Port { name: format!("y{index}"), value });
        let graph = g.finish(ports.collect());

        let (unrolled, inputs) = (legal(&graph).unwrap(), [("x".into(), x)].into());
        assert_eq!(count(&unrolled, "lstm") + count(&unrolled, "gru"), 0);
        let (actual, expected) =
            (eval::run(&unrolled, &inputs).unwrap(), eval::run(&graph, &inputs).unwrap());
        for (actual, expected) in actual.values().zip(expected.values()) {
            let (a, b) = (actual.elements::<f32>(), expected.elements::<f32>());
            let is_close = a.iter().zip(&*b).all(|(a, b)| (a - b).abs() < 1e-4);
            assert!(actual.ty() == expected.ty() && is_close, "{direction}, {gates} gates, {flag}");
        }
    }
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

#[test]
fn the_device_is_not_left_too_many_weights_to_expand() {
    for (layers, is_kept) in [(95, true), (96, false)] {
        let g = Builder::new(Dialect::Extended);
        let integers = g.constant(Tensor::new([1024, 1024], vec![1_i8; 1 << 20])).unwrap();
        let layer = |x, scale: i32| {
            let parameter = |dtype, value| g.with_rank(g.scalar(dtype, value)?, 2);
            let weight = g.push(DequantizeLinear::new(
                integers,
                parameter(DType::F32, scale)?,
                parameter(DType::I8, 0)?,
            ))?;
            g.push(Gemm { b_transpose: true, ..Gemm::new(x, weight) })
        };
        let value =
            (1..=layers).try_fold(g.input("x", Type::new(DType::F32, [1, 1024])).unwrap(), layer).unwrap();
        let graph = g.finish(vec![Port { name: "y".into(), value }]);
        let tuning = Tuning { keeps_weights_quantized: true, ..Tuning::default() };
        let legal =
            Legalizer::new(Target::portable(), Ports::Converted, tuning).run(&graph, &mut |_, _| {}).unwrap();
        assert_eq!((count(&legal, "dequantizeLinear") > 0, legal.notes().is_empty()), (is_kept, is_kept));
    }
}
