//! `autoPad`, which WebNN once had and webnn-graph's converter still writes.

use webnnc_ir::op::{Layout, Rounding, layout_permutation};
use webnnc_ir::{Dim, Graph, Op, Result, Value, bail, ensure};

/// Pads so that the stride alone divides each size, or in a transposed convolution multiplies it.
/// `share` is the division that gives the start its half of the padding.
pub(super) fn pad_same(g: &Graph, mut op: Op, share: fn(Dim, i64) -> Dim) -> Result<Op> {
    let plane = |value: Value, layout: &str| {
        ensure!(g.rank(value) == 4, "{} must have rank 4", g.ty(value));
        let axes = layout_permutation(layout, "hw");
        Ok([0, 1].map(|index| g.shape(value)[axes[index]]))
    };
    let image = |input, layout: Layout| plane(input, layout.name());
    let (padding, [sizes, window], strides, dilations, transposed) = match &mut op {
        Op::Conv2d(op) => {
            let planes = [image(op.input, op.input_layout)?, plane(op.filter, op.filter_layout.name())?];
            (&mut op.padding, planes, op.strides, op.dilations, None)
        }
        Op::ConvTranspose2d(op) => {
            let planes = [image(op.input, op.input_layout)?, plane(op.filter, op.filter_layout.name())?];
            (&mut op.padding, planes, op.strides, op.dilations, Some((op.output_padding, op.output_sizes)))
        }
        Op::Pool2d(op) => {
            op.output_shape_rounding = Rounding::Floor;
            (
                &mut op.padding,
                [image(op.input, op.layout)?, op.window_dimensions],
                op.strides,
                op.dilations,
                None,
            )
        }
        _ => bail!("`autoPad` has no meaning here"),
    };
    ensure!(!strides.contains(&0), "`strides` must be positive");
    for axis in 0..2 {
        let (size, stride) = (sizes[axis], strides[axis]);
        let span = |count: Dim| (count - 1) * stride + (window[axis] - 1) * dilations[axis] + 1;
        let total = match transposed {
            None => (span(size.div_ceil(stride)) - size).max(0),
            Some((extra, wanted)) => {
                span(size) + extra[axis] - wanted.map_or(size * stride, |sizes| sizes[axis])
            }
        };
        let start = share(total, 2);
        (padding[2 * axis], padding[2 * axis + 1]) = (start, total - start);
    }
    Ok(op)
}
