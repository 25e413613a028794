//! Matrix products, and the convolutions that are products of windows.

use webnnc_ir::{DType, Dim, dims, volume};
use webnnc_plan::task::{Convolution, Geometry, Map, Product};
use webnnc_plan::{Arm, Term, View};

use super::map::{apart, quad_cost, storing, with_epilogue};
use super::matrix::{Matrix, OCTET};
use super::team::{LaneLimits, Neighbours, Teams, lanes_for};
use super::window::bind_geometry;
use super::{Planner, quads_in};
use crate::kernel::{Call, Variant, Work, accumulator_type};

/// The rows and the columns of `tile.wgsl`, its step along the inner axis, and its threads.
const TILE: i64 = 32;
const STEP: i64 = 16;
const TILE_THREADS: i32 = 64;

/// Up to this many rows or columns would leave a tile nearly empty.
const THIN: i64 = 4;

/// Fewer tiles than this leave much of a GPU idle, and an inner axis that is at least `LONG` keeps it so for long.
const FEW_TILES: i64 = 64;
const LONG: i64 = 4096;

/// One group must not take so long that a watchdog ends it.
const LONGEST_SPAN: i64 = 1 << 16;

enum Left {
    /// `[items, rows, depth]`.
    Rows(View),
    /// The image is `[batch, height, width, groups, channels]`.
    Windows(View, Box<Geometry>),
}

pub(super) fn product(planner: &mut Planner, Product { left, right, epilogue }: Product<Matrix>) {
    with_epilogue(planner, 1 + right.bindings(planner), epilogue, |planner, epilogue| match &right {
        Matrix::Plain(right) if left.dtype.bits() == 64 => long_product(planner, &left, right, epilogue),
        _ => multiply(planner, &Left::Rows(left), &right, &epilogue),
    });
}

pub(super) fn convolution(planner: &mut Planner, task: Convolution<Matrix>) {
    let Convolution { image, groups, geometry, filter, epilogue } = task;
    let channels = image.shape[3].div_floor(groups);
    let is_pointwise = geometry.window == [Dim::ONE; 2]
        && geometry.strides == [1, 1]
        && [geometry.padding_before, geometry.padding_after] == [[Dim::ZERO; 2]; 2];
    let left = match image.reshaped(&dims![volume(&image.shape[..3]), groups, channels]) {
        Some(pixels) if is_pointwise => Left::Rows(pixels.permuted(&[1, 0, 2])),
        _ => {
            let grouped = planner.reshape(&image, &[&image.shape[..3], &dims![groups, channels]].concat());
            Left::Windows(grouped, geometry.into())
        }
    };
    with_epilogue(planner, 1 + filter.bindings(planner), epilogue, |planner, epilogue| {
        multiply(planner, &left, &filter, &epilogue);
    });
}

/// Cuts the inner axis into parts, if that is needed to fill the GPU or to keep each group short.
fn multiply(planner: &mut Planner, left: &Left, right: &Matrix, epilogue: &Map) {
    let [items, rows, columns] = epilogue.result.shape[..] else { unreachable!("the task says so") };
    let depth = right.depth();
    let tiles = items * rows.div_ceil(TILE) * columns.div_ceil(TILE);
    let has_few_tiles = tiles.range().1 < FEW_TILES && rows.range().0 > THIN && columns.range().0 > THIN;
    let is_paired = epilogue.formula.has(&Term::SecondAccumulator);
    if is_paired && depth.range().1 > LONGEST_SPAN {
        return apart(planner, epilogue.clone(), |planner, sums| multiply(planner, left, right, &sums));
    }
    let span = if !is_paired && has_few_tiles && depth.range().0 >= LONG { LONG / 8 } else { LONGEST_SPAN };

    planner.either(Dim::int(span).at_least(depth), |planner, arm| {
        if arm == Arm::Then {
            return Stack { left, right, items, span: depth }.multiply(planner, epilogue);
        }
        let parts = depth.div_ceil(span);
        let partial = planner.allocate(accumulator_type(&epilogue.formula), &[parts * items, rows, columns]);
        Stack { left, right, items, span: span.into() }.multiply(planner, &storing(&partial));
        let work = Work::for_each(items * rows * quads_in(columns), parts * 4 + quad_cost(&epilogue.formula));
        Call::new("sum_parts")
            .size("parts", parts)
            .size("rows", items * rows)
            .size("columns", columns)
            .read_quads("partial", &partial.reinterpreted(partial.dtype, &[parts, items * rows, columns]))
            .epilogue(epilogue.clone())
            .dispatch(planner, work);
    });
}

/// The products of each part of the inner axis, for each item.
struct Stack<'a> {
    left: &'a Left,
    right: &'a Matrix,
    items: Dim,
    span: Dim,
}

impl Stack<'_> {
    fn multiply(&self, planner: &mut Planner, epilogue: &Map) {
        let [stacked, rows, columns] = epilogue.result.shape[..] else { unreachable!("the task says so") };
        let depth = self.span * if epilogue.formula.has(&Term::SecondAccumulator) { 2 } else { 1 };
        let narrowest = if columns.range().1 <= THIN { columns } else { rows };
        planner.either(Dim::int(THIN).at_least(narrowest), |planner, arm| {
            if arm == Arm::Then {
                let teams = Teams {
                    count: stacked * rows * quads_in(columns),
                    threads: 128,
                    lanes: lanes_for(self.span, 32, LaneLimits { typical: 32, most: 128 }),
                    neighbours: Neighbours::Lanes,
                };
                let call = self.call("thin_product", OCTET, epilogue).variant(Variant::Subgroups, true);
                teams.bind(call).dispatch(planner, teams.work(depth * 8));
            } else {
                let groups = stacked * rows.div_ceil(TILE) * columns.div_ceil(TILE);
                let work = Work { threads: TILE_THREADS, groups, thread_cost: depth * 32 };
                let has_bytes = accumulator_type(&epilogue.formula) == DType::I32 && self.right.is_bytes();
                self.call("product", if has_bytes { 2 * STEP } else { STEP }, epilogue)
                    .variant(Variant::HalfSums, self.right.allows_half_sums())
                    .variant(Variant::PackedDot, has_bytes)
                    .dispatch(planner, work);
            }
        });
    }

    fn call(&self, shader: &'static str, step: i64, epilogue: &Map) -> Call {
        let call = Call::new(shader)
            .alias("Sum", accumulator_type(&epilogue.formula))
            .size("items", self.items)
            .size("rows", epilogue.result.shape[1])
            .flag("paired", epilogue.formula.has(&Term::SecondAccumulator))
            .size("outputs", epilogue.result.shape[2])
            .variant(Variant::HalfStorage, matches!(self.right, Matrix::Halves(_)))
            .size("span", self.span);
        let call = match self.left {
            Left::Rows(rows) => call.read_quads("left", rows),
            Left::Windows(image, geometry) => {
                let channels = image.shape[4];
                let has_whole_quads = channels.modulo(4) == 0;
                let call = bind_geometry(call, geometry)
                    .flag("windows", true)
                    .flag("deep", self.right.depth().range().1 > 1 << 19)
                    .flag("whole_quads", has_whole_quads)
                    .size("channels", channels);
                if has_whole_quads { call.read_quads("image", image) } else { call.read("image", image) }
            }
        };
        self.right.bind(call, step).epilogue(epilogue.clone())
    }
}

fn long_product(planner: &mut Planner, left: &View, right: &View, epilogue: Map) {
    let [items, rows, depth] = left.shape[..] else { unreachable!("the task says so") };
    let columns = right.shape[2];
    Call::new("long_product")
        .size("items", items)
        .size("rows", rows)
        .size("columns", columns)
        .size("depth", depth)
        .size("matrices", right.shape[1])
        .read("left", left)
        .read_quads("right", &right.transposed())
        .epilogue(epilogue)
        .dispatch(planner, Work::for_each(items * rows * quads_in(columns), depth * 100));
}
