//! Trading channels for space, and reversing sequences.

use webnnc_ir::{Builder, DType, Dim, Result, Value, bail, dims, ensure};

use super::gather::check_indices;
use crate::node::{self, Node};
use crate::ops::{Operator, op};

pub(super) const OPERATORS: &[Operator] = &[
    op("DepthToSpace", 1, 1..=1).direct(&["transpose"]).lower(|g, n| shuffle(g, n, true)),
    op("ReverseSequence", 10, 2..=2).direct(&["gather"]).lower(reverse_sequence),
    op("SpaceToDepth", 1, 1..=1).direct(&["transpose"]).lower(|g, n| shuffle(g, n, false)),
];

/// In the layouts, `y` and `x` are the place within a block.
fn shuffle(g: &Builder, n: &Node, to_space: bool) -> Result<Value> {
    const SPACE: &str = "nchywx";
    let (x, block) = (n.input(0)?, n.required::<usize>("blocksize")?);
    ensure!(block > 0, "`blocksize` must be positive");
    let orders = [("DCR", "nyxchw"), ("CRD", "ncyxhw")];
    let depth =
        if n.opset >= if to_space { 11 } else { 28 } { n.choice("mode", &orders)? } else { orders[0].1 };
    let &[batch, channels, height, width] = g.shape(x) else { bail!("{} must have rank 4", g.ty(x)) };
    let divided = |size: Dim, by: Dim| {
        g.require(size.modulo(by).equals(0), || format!("blocks of {block} do not divide {}", g.ty(x)))?;
        Ok::<_, webnnc_ir::Error>(size.div_floor(by))
    };
    let block = Dim::from(block);
    let (from, to, cuts, [c, h, w]) = if to_space {
        (depth, SPACE, [1, 2, 4], [divided(channels, block * block)?, height, width])
    } else {
        (SPACE, depth, [1, 4, 5], [channels, divided(height, block)?, divided(width, block)?])
    };
    let size = |letter| match letter {
        'n' => batch,
        'c' => c,
        'h' => h,
        'w' => w,
        _ => block,
    };
    g.flatten(g.relayout(g.reshape(x, &from.chars().map(size).collect::<Vec<_>>())?, from, to)?, &cuts)
}

fn reverse_sequence(g: &Builder, n: &Node) -> Result<Value> {
    let [x, lengths] = n.inputs()?;
    let listed = [n.attr_or("time_axis", 0)?, n.attr_or("batch_axis", 1)?];
    let (time, batch) = match node::axes(&listed, g.rank(x))?[..] {
        [time @ ..2, batch @ ..2] => (time, batch),
        _ => bail!("`time_axis` and `batch_axis` must be 0 and 1, in either order"),
    };
    let plane = &g.shape(x)[..2];
    g.require_shape("`sequence_lens`", g.shape(lengths), &dims![plane[batch]])?;
    let lengths = check_indices(g, lengths, &[plane[time] + 1])?;
    let (lengths, step) =
        (g.along_axis(g.cast(lengths, DType::I32)?, batch, 2)?, g.coordinates(DType::I32, plane, time)?);
    let mut source = [g.coordinates(DType::I32, plane, batch)?; 2];
    source[time] = g.select(g.lesser(step, lengths)?, g.sub(g.sub(lengths, 1)?, step)?, step)?;
    let rows = g.add(g.mul(source[0], plane[1])?, source[1])?;
    g.reshape(g.gather(g.flatten(x, &[2])?, rows, 0)?, g.shape(x))
}
