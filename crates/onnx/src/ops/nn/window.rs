//! The attributes that convolutions and pools share, worked out for each spatial axis.

use webnnc_ir::{Builder, Dim, Result, Value, ensure, window_count};

use crate::node::Node;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum AutoPad {
    NotSet,
    SameUpper,
    SameLower,
    Valid,
}

impl AutoPad {
    pub fn of(n: &Node) -> Result<Self> {
        use AutoPad::*;
        n.choice(
            "auto_pad",
            &[
                ("NOTSET", NotSet),
                ("SAME_UPPER", SameUpper),
                ("SAME_LOWER", SameLower),
                ("VALID", Valid),
                ("", NotSet),
            ],
        )
    }

    /// Divides a total padding between the two ends.
    pub fn share(self, total: Dim) -> [Dim; 2] {
        let less = total.div_floor(2);
        if self == Self::SameUpper { [less, total - less] } else { [total - less, less] }
    }
}

/// How a window moves along one axis.
#[derive(Clone, Copy)]
pub(crate) struct Window {
    /// The input's size on this axis.
    pub size: Dim,
    pub kernel: Dim,
    pub stride: usize,
    pub dilation: usize,
    pub padding: [Dim; 2],
}

impl Window {
    /// Leaves an axis as it is.
    pub fn unit(size: Dim) -> Self {
        Self { size, kernel: Dim::ONE, stride: 1, dilation: 1, padding: [Dim::ZERO; 2] }
    }

    /// Reads `strides`, `pads` and, where the operator has them, `dilations`. Ignores `auto_pad`.
    pub fn declared(
        g: &Builder,
        n: &Node,
        x: Value,
        kernel: &[Dim],
        dilations_since: i64,
    ) -> Result<Vec<Self>> {
        let rank = kernel.len();
        ensure!(rank > 0 && g.rank(x) == rank + 2, "a kernel of shape {kernel:?} does not suit {}", g.ty(x));
        let per_axis = |name, since, count, default| {
            let listed: Vec<usize> = n.attr_since(since, name, Vec::new())?;
            ensure!(
                listed.is_empty() || listed.len() == count,
                "`{name}` must have {count} items, not {}",
                listed.len()
            );
            ensure!(listed.iter().all(|&item| item >= default), "`{name}` must be positive");
            Ok(if listed.is_empty() { vec![default; count] } else { listed })
        };
        let lists: [Result<Vec<usize>>; 3] = [
            per_axis("strides", 1, rank, 1),
            per_axis("dilations", dilations_since, rank, 1),
            per_axis("pads", 1, 2 * rank, 0),
        ];
        let [strides, dilations, pads] = lists;
        let (strides, dilations, pads) = (strides?, dilations?, pads?);
        let window = |axis: usize| Self {
            size: g.shape(x)[axis + 2],
            kernel: kernel[axis],
            stride: strides[axis],
            dilation: dilations[axis],
            padding: [pads[axis].into(), pads[rank + axis].into()],
        };
        Ok((0..rank).map(window).collect())
    }

    /// Like [`Window::declared`], with the padding that `auto_pad` asks for.
    pub fn read(g: &Builder, n: &Node, x: Value, kernel: &[Dim], dilations_since: i64) -> Result<Vec<Self>> {
        let (mut windows, auto_pad) = (Self::declared(g, n, x, kernel, dilations_since)?, AutoPad::of(n)?);
        for window in &mut windows {
            window.padding = match auto_pad {
                AutoPad::NotSet => window.padding,
                AutoPad::Valid => [Dim::ZERO; 2],
                same => same.share((window.reach(window.size.div_ceil(window.stride)) - window.size).max(0)),
            };
        }
        Ok(windows)
    }

    /// The span that this many windows cover.
    pub fn reach(&self, count: Dim) -> Dim {
        (count - 1) * self.stride + (self.kernel - 1) * self.dilation + 1
    }

    pub fn padded(&self) -> Dim {
        self.size + self.padding[0] + self.padding[1]
    }

    /// How many whole windows fit.
    pub fn count(&self) -> Dim {
        window_count(self.padded(), self.kernel, self.stride, self.dilation)
    }

    /// What one element of the kernel sees from every window. `padded` includes the padding.
    pub fn tap(&self, g: &Builder, padded: Value, axis: usize, tap: usize) -> Result<Value> {
        g.stride(padded, axis, tap * self.dilation, self.count(), self.stride)
    }

    /// The kernel's size, where each of its elements costs nodes.
    pub fn taps(&self, g: &Builder) -> Result<usize> {
        const MAX_TAPS: usize = 4096;
        let taps = g.known_size(self.kernel, "the kernel's size")?;
        ensure!(
            (1..=MAX_TAPS).contains(&taps),
            "the kernel's size, {taps}, must be from 1 to {MAX_TAPS} here"
        );
        g.require(self.count().at_least(1), || {
            format!("a kernel of {taps} does not fit in {}", self.padded())
        })?;
        Ok(taps)
    }
}

/// WebNN's `padding`, `strides` and `dilations`.
pub(crate) fn options([rows, columns]: [Window; 2]) -> ([Dim; 4], [usize; 2], [usize; 2]) {
    let padding = [rows.padding[0], rows.padding[1], columns.padding[0], columns.padding[1]];
    (padding, [rows.stride, columns.stride], [rows.dilation, columns.dilation])
}
