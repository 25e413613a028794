//! Convolution in any number of dimensions.

use webnnc_ir::op::{BinaryKind, Conv2d};
use webnnc_ir::{Builder, Dim, Result, Value, ensure};

use super::window::{self, Window};
use crate::node::Node;
use crate::ops::{Operator, op};

pub(super) const OPERATORS: &[Operator] = &[op("Conv", 1, 2..=3)
    .direct(&["conv2d"])
    .lower(|g, n| conv(g, n, n.input(0)?, n.input(1)?, n.optional(2)?))];

/// Convolves with the attributes of `n`, which its quantized and fused relatives share with `Conv`.
pub(crate) fn conv(g: &Builder, n: &Node, x: Value, filter: Value, bias: Option<Value>) -> Result<Value> {
    let windows = Window::read(g, n, x, kernel_shape(g, n, filter)?, 1)?;
    convolve(g, x, filter, bias, &windows, n.attr_or("group", 1)?)
}

/// The filter's spatial sizes, which the attribute may repeat.
pub(crate) fn kernel_shape<'a>(g: &'a Builder, n: &Node, filter: Value) -> Result<&'a [Dim]> {
    ensure!(g.rank(filter) >= 3, "the filter is {}, but must have at least rank 3", g.ty(filter));
    let kernel = &g.shape(filter)[2..];
    if let Some(declared) = n.attr::<Vec<i64>>("kernel_shape")? {
        g.require_shape(
            "the filter's kernel",
            kernel,
            &declared.into_iter().map(Dim::int).collect::<Vec<_>>(),
        )?;
    }
    Ok(kernel)
}

fn convolve(
    g: &Builder,
    x: Value,
    filter: Value,
    bias: Option<Value>,
    windows: &[Window],
    groups: usize,
) -> Result<Value> {
    match *windows {
        [rows, columns] => {
            let (padding, strides, dilations) = window::options([rows, columns]);
            g.push(Conv2d { padding, strides, dilations, groups, bias, ..Conv2d::new(x, filter) })
        }
        [only] => {
            let (x, filter) = (g.unsqueeze(x, &[2])?, g.unsqueeze(filter, &[2])?);
            g.squeeze(convolve(g, x, filter, bias, &[Window::unit(Dim::ONE), only], groups)?, &[2])
        }
        _ => {
            // The first spatial axis joins the batch, and each slice of the filter adds its share.
            let depth = windows[0];
            let padded = g.move_axis(g.pad_axis(x, 2, depth.padding, 0)?, 2, 1)?;
            let (batch, count) = (g.shape(x)[0], depth.count());
            let share = |tap| {
                let planes = depth.tap(g, padded, 1, tap)?;
                let planes = g.reshape(planes, &[&[batch * count], &g.shape(planes)[2..]].concat())?;
                convolve(g, planes, g.pick(filter, 2, tap)?, bias.filter(|_| tap == 0), &windows[1..], groups)
            };
            let sum = g.combine(BinaryKind::Add, (0..depth.taps(g)?).map(share))?;
            g.move_axis(g.unflatten(sum, 0, &[batch, count])?, 1, 2)
        }
    }
}
