//! Symbolic sizes against plain integer arithmetic.

use webnnc_ir::{Builder, DType, Dialect, Dim, MAX_SIZE};

const NAMES: [&str; 3] = ["a", "b", "c"];

/// A random expression, and its value where the symbols have these sizes.
fn expression(random: &mut fastrand::Rng, sizes: &[i64; 3], depth: usize) -> (Dim, i64) {
    if depth == 0 {
        let (symbol, number) = (random.usize(..3), random.i64(-9..=9));
        return if random.bool() {
            (Dim::symbol(NAMES[symbol]), sizes[symbol])
        } else {
            (Dim::int(number), number)
        };
    }
    let shallower = random.usize(..depth);
    let ((x, a), (y, b)) = (expression(random, sizes, depth - 1), expression(random, sizes, shallower));
    let floor = |a: i64, b: i64| (a as f64 / b as f64).floor() as i64;
    match random.u8(..10) {
        0 => (x - y, a - b),
        1 => (x * y, a * b),
        2 => (x.min(y), a.min(b)),
        3 => (x.max(y), a.max(b)),
        4 if b != 0 => (x.div_floor(y), floor(a, b)),
        5 if b != 0 => (x.modulo(y), a - floor(a, b) * b),
        6 if b != 0 => (x.div_trunc(y), a / b),
        7 => (x.is_less(y), (a < b).into()),
        8 => (x.is_equal(y), (a == b).into()),
        _ => (x + y, a + b),
    }
}

#[test]
fn simplifying_keeps_the_value_and_bounds_contain_it() {
    let mut defined = 0;
    for seed in 0..5000 {
        let mut random = fastrand::Rng::with_seed(seed);
        let sizes = [0; 3].map(|_| if random.bool() { random.i64(1..4) } else { random.i64(1..200) });
        let (dim, value) = expression(&mut random, &sizes, 3);
        if dim.is_defined() {
            let bound =
                dim.substitute(&|name| Some(Dim::int(sizes[NAMES.iter().position(|each| *each == name)?])));
            assert_eq!(bound, Dim::int(value), "{dim} at {sizes:?}");
            assert!(
                (dim.range().0..=dim.range().1).contains(&value),
                "{dim} at {sizes:?} is outside {:?}",
                dim.range()
            );
            defined += 1;
        }
    }
    assert!(defined > 4900);
}

#[test]
fn equal_polynomials_are_one_value() {
    let [a, b, _] = NAMES.map(Dim::symbol);
    assert_eq!((a + b) * (a - b), a * a - b * b);
    assert_eq!((a * b * 768).div_floor(a * b * 12), Dim::int(64));
    assert_eq!((a * a - 1).div_floor(a + 1), a - 1);
    assert_eq!(a.div_ceil(2).div_ceil(2), a.div_ceil(4));
    assert_eq!(a.min(b), b.min(a));
}

#[test]
fn proofs_use_the_range_of_symbols() {
    let [a, b, _] = NAMES.map(Dim::symbol);
    assert_eq!(a.min(i64::MAX), a);
    assert_eq!(a.is_equal(-1), Dim::ZERO);
    assert!(a.at_least(a.min(512)).is_proven() && a.at_least(a.div_floor(2) * 2).is_proven());
    assert_eq!(a.at_least(MAX_SIZE + 1).truth(), Some(false));
    assert_eq!(a.equals(b).truth(), None);
    assert_eq!(a.min(512).equals(a).to_string(), "a <= 512");
}

#[test]
fn overflow_and_division_by_zero_spread() {
    let a = Dim::symbol("a");
    assert!(!(a * i64::MAX * 2 + 1).is_defined());
    assert!(!a.div_floor(0).max(1).is_defined());
}

#[test]
fn padding_to_a_multiple_stays_one_term() {
    let [a, b, _] = NAMES.map(Dim::symbol);
    let padded = |size: Dim| size + (Dim::int(7) - size.modulo(7)).modulo(7);
    assert_eq!(padded(a), a.div_ceil(7) * 7);
    assert_eq!((padded(a) * (b - 3)).div_trunc(b - 3), padded(a));
}

/// The padding before an axis for TensorFlow's "same", as PyTorch works it out in floats.
#[test]
fn float_arithmetic_on_sizes_folds() -> webnnc_ir::Result<()> {
    let g = Builder::new(Dialect::Extended);
    let size = g.cast(g.scalar(DType::I64, Dim::symbol("a"))?, DType::F32)?;
    let reach = g.add(g.mul(g.sub(g.ceil(g.div(size, 2)?)?, 1)?, 2)?, 5)?;
    let total = g.clamp(g.sub(reach, size)?, 0, f64::INFINITY)?;
    let half = g.cast(g.cast(g.div(total, 2)?, DType::I64)?, DType::F32)?;
    let after = g.as_dims(g.cast(g.sub(total, half)?, DType::I64)?).unwrap()[0];
    let before = g.as_dims(g.cast(half, DType::I64)?).unwrap()[0];
    let at = |size| [before, after].map(|dim| dim.substitute(&|_| Some(Dim::int(size))));
    assert_eq!([at(8), at(9)], [[1, 2], [2, 2]].map(|pair| pair.map(Dim::int)));

    let rounded_twice = g.mul(g.div(size, 3)?, 3)?;
    assert_eq!(g.as_dims(g.cast(rounded_twice, DType::I64)?), None);
    Ok(())
}
