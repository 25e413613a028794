//! Numbers that WebNN has no type for, or makes no promise about.

use webnnc_ir::{Builder, DType, Dialect, Port, Result, Tensor, Type, Value, eval};
use webnnc_webnn::{LegalGraph, OVERFLOW_FLAGS, Ports, Target, legalize};

use crate::harness::run_converting;

type Body<'a> = &'a dyn Fn(&Builder, Value) -> Result<Value>;

/// The legal graph of `y = body(x)`, and what the graph before it gives.
fn legal(x: &Tensor, body: Body) -> (LegalGraph, Tensor) {
    let g = Builder::new(Dialect::Extended);
    let value = body(&g, g.input("x", x.ty()).unwrap()).unwrap();
    let graph = g.finish(vec![Port { name: "y".into(), value }]);
    let expected = eval::run(&graph, &[("x".into(), x.clone())].into()).unwrap()["y"].clone();
    (legalize(&graph, &Target::portable(), Ports::Converted).unwrap(), expected)
}

/// Whether the legal graph raises a flag. If it does not, its result must be exact.
#[track_caller]
fn is_flagged(x: &Tensor, body: Body) -> bool {
    let (legal, expected) = legal(x, body);
    let outputs = run_converting(&legal, &[("x".into(), x.clone())].into());
    let flags = outputs.get(OVERFLOW_FLAGS).inspect(|flags| assert_eq!(flags.dtype(), DType::I32));
    let is_flagged = flags.is_some_and(|flags| flags.elements::<i32>().contains(&1));
    assert!(
        is_flagged || outputs["y"].cast(expected.dtype()) == expected,
        "{:?} is not {expected:?}",
        outputs["y"]
    );
    is_flagged
}

#[test]
fn a_sentinel_is_exact_or_flagged_whatever_reads_it() {
    let exact: [Body; 6] = [
        &|g, x| g.cast(x, DType::F32),
        &|g, x| g.min(g.max(x, -9)?, 9),
        &|g, x| g.equal(x, i32::MAX),
        &|g, x| g.greater(x, i32::MAX),
        &|g, x| g.lesser(x, i32::MIN),
        &|g, x| g.sign(x),
    ];
    let flagged: [Body; 7] = [
        &|_, x| Ok(x),
        &|g, x| g.cast(x, DType::I32),
        &|g, x| g.cast(x, DType::U8),
        &|g, x| g.div(x, 1024),
        &|g, x| g.div(i32::MAX, x),
        &|g, x| g.sub(x, g.sign(x)?),
        &|g, x| g.cast(g.div(g.reverse(g.concat(&[x, x], 0)?, &[0])?, 2)?, DType::F32),
    ];
    // Zeros become the sentinel.
    let [with, without] = [0, 7].map(|first| Tensor::vector(vec![first, 5, i64::from(i32::MAX)]));
    for sentinel in [i64::MIN, i64::MAX] {
        let readers =
            exact.iter().map(|reader| (reader, false)).chain(flagged.iter().map(|reader| (reader, true)));
        for (index, (reader, needs_flag)) in readers.enumerate() {
            let body = |g: &Builder, x| reader(g, g.select(g.equal(x, 0)?, sentinel, x)?);
            assert_eq!(is_flagged(&with, &body), needs_flag, "reader {index} of {sentinel}");
            assert!(!is_flagged(&without, &body), "reader {index} beside {sentinel}");
        }
    }
}

#[test]
fn a_cast_to_bfloat16_rounds_to_nearest_even() {
    let mut random = fastrand::Rng::with_seed(3);
    // Every normal bfloat16, and the float32s at, beside and away from the tie after it.
    let tails = |random: &mut fastrand::Rng| [0, 0x7fff, 0x8000, 0x8001, random.u32(..1 << 16)];
    let bits = (0x80..0x7f80_u32).flat_map(|head| tails(&mut random).map(|tail| head << 16 | tail));
    let floats: Vec<f32> =
        bits.map(f32::from_bits).chain([0.0, f32::INFINITY]).flat_map(|x| [x, -x]).collect();
    let nearest_even =
        |x: &f32| f32::from_bits((x.to_bits() + 0x7fff + (x.to_bits() >> 16 & 1)) & 0xffff_0000);
    let expected: Vec<f32> = floats.iter().map(nearest_even).collect();

    let x = Tensor::vector(floats);
    let (legal, _) = legal(&x, &|g, x| g.cast(g.cast(x, DType::BF16)?, DType::F32));
    let outputs = run_converting(&legal, &[("x".into(), x)].into());
    assert!(*outputs["y"].elements::<f32>() == expected);
}

#[test]
fn a_subnormal_constant_is_noted() {
    let x = Tensor::vector(vec![1_f32]);
    let is_noted =
        |body: Body| legal(&x, body).0.notes().iter().any(|note| note.message.contains("subnormal"));
    assert!(is_noted(&|g, x| g.add(x, 1e-40)) && is_noted(&|g, x| g.clamp(x, 1e-45, 1)));
    assert!(!is_noted(&|g, x| g.add(x, f64::from(f32::MIN_POSITIVE))));
}

#[test]
fn only_positive_scales_reach_dequantize_linear() {
    let x = Tensor::vector(vec![3_i8, -4]);
    for (scales, is_native) in [([0.5_f32, 2.0], true), ([0.5, -2.0], false), ([0.0, 2.0], false)] {
        let body = |g: &Builder, x| {
            let zero_points = g.full(&Type::new(DType::I8, [2]), 1)?;
            g.push(webnnc_ir::op::DequantizeLinear::new(
                x,
                g.constant(Tensor::vector(scales.to_vec()))?,
                zero_points,
            ))
        };
        assert!(!is_flagged(&x, &body));
        assert_eq!(
            legal(&x, &body).0.nodes().any(|(_, node)| node.op.name() == "dequantizeLinear"),
            is_native
        );
    }
}
