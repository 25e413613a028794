//! Views against the evaluator, which really moves the elements.

use fastrand::Rng;
use itertools::Itertools;
use webnnc_ir::op::Op;
use webnnc_ir::{Builder, DType, Dialect, Dim, Result, Tensor, Value};
use webnnc_plan::View;
use webnnc_plan::schedule::Buffer;

/// The number of the element at each place of a view of bytes, in row-major order.
fn elements(view: &View) -> Vec<i64> {
    let int = |size: &Dim| size.as_int().unwrap();
    let places = view.shape.iter().map(|size| 0..int(size)).multi_cartesian_product();
    let offset =
        |place: Vec<i64>| place.iter().zip(&view.strides).map(|(at, stride)| at * int(stride)).sum::<i64>();
    places.map(|place| int(&view.offset) + offset(place)).collect()
}

/// Gives `None` for a reshape that no view can do.
fn rearranged(g: &Builder, rng: &mut Rng, value: Value, view: &View) -> Result<Option<(Value, View)>> {
    let axis = rng.usize(..view.rank());
    let mut order = (0..view.rank()).collect_vec();
    rng.shuffle(&mut order);
    Ok(match rng.u8(..4) {
        0 => Some((g.transpose(value, &order)?, view.permuted(&order))),
        1 => Some((g.reverse(value, &[axis])?, view.reversed(&[axis]))),
        2 => {
            let mut starts = vec![Dim::ZERO; view.rank()];
            let mut counts = view.shape.clone();
            let mut strides = vec![1; view.rank()];
            starts[axis] = counts[axis].modulo(2).min(counts[axis] - 1);
            counts[axis] = (counts[axis] - starts[axis]).div_ceil(2);
            strides[axis] = 2;
            let sliced = g.slice(value, &starts, &counts, &strides)?;
            match g.op(sliced) {
                Op::Slice(slice) if slice.input == value => Some((sliced, view.sliced(slice, &counts))),
                _ => None,
            }
        }
        _ => {
            let outer = view.shape[order[0]];
            let shape = [outer, Dim::ONE, view.volume().div_floor(outer)];
            view.reshaped(&shape).map(|reshaped| Ok((g.reshape(value, &shape)?, reshaped))).transpose()?
        }
    })
}

#[test]
fn a_view_reads_what_its_operators_would_give() {
    for seed in 0..300 {
        let mut rng = Rng::with_seed(seed);
        let shape = [(); 3].map(|()| rng.usize(1..7));
        let g = Builder::verbatim(Dialect::Extended);
        let numbers = (0..shape.iter().product::<usize>() as i64).collect_vec();
        let mut value = g.constant(Tensor::new(shape, numbers)).unwrap();
        let mut view = View::whole(Buffer(0), DType::U8, &shape.map(Dim::from));
        for _ in 0..5 {
            (value, view) = rearranged(&g, &mut rng, value, &view).unwrap().unwrap_or((value, view));
            let expected = g.force(value, "a view").unwrap().elements::<i64>().to_vec();
            assert_eq!(elements(&view), expected, "seed {seed}");
            let is_in_order = expected.iter().tuple_windows().all(|(a, b)| a + 1 == *b);
            assert_eq!(view.is_contiguous(), is_in_order, "seed {seed}");
        }
    }
}
