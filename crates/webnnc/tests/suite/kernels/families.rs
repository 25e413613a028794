//! A random case for each family of kernels.

use itertools::Itertools;
use webnnc_ir::DType::*;
use webnnc_ir::op::*;
use webnnc_ir::{DType, Dim, Result, Value, dims};

use super::draw::{Draw, Family};

pub const ALL: &[(&str, Family)] = &[
    ("map", map),
    ("movement", movement),
    ("matmul", matmul),
    ("gemm", gemm),
    ("siblings", siblings),
    ("parts", parts_in_place),
    ("quantized", quantized),
    ("integer", integer_product),
    ("convolution", convolution),
    ("dequantized", dequantized_layer),
    ("transposed", transposed_convolution),
    ("pool", pool),
    ("planes", planes),
    ("reduce", reduce),
    ("normalize", normalize),
    ("attention", attention),
    ("indexing", indexing),
];

const NUMBERS: &[DType] = &[F32, F32, F32, F32, F16, F64, I8, U8, I16, I32, U32, I64];

/// Three sizes, of which the second or the third may be long.
fn block(d: &Draw) -> [Dim; 3] {
    let mut sizes = [d.few(), d.size(), d.any_size()];
    if d.known(sizes[2]) > 200 {
        sizes[1] = d.pick(&[1, 3, 5]).into();
    }
    sizes.swap(d.pick(&[1, 2]), 2);
    sizes.map(|size| d.maybe_open(size))
}

fn map(d: &Draw) -> Result<Vec<Value>> {
    let x = d.operand(d.pick(NUMBERS), &block(d))?;
    let y = d.epilogue(d.g.mul(x, d.companion(x)?)?)?[0];
    Ok(vec![d.g.cast(y, d.pick(&[d.g.dtype(y), F32, Bool]))?])
}

fn movement(d: &Draw) -> Result<Vec<Value>> {
    let (g, dtype, mut shape, axis) = (&d.g, d.pick(NUMBERS), block(d), d.pick(&[0, 1, 2]));
    let x = d.operand(dtype, &shape)?;
    shape[axis] = d.few();
    let margins = || (0..3).map(|_| d.few() - 1).collect_vec();
    Ok(vec![
        g.concat(&[x, d.operand(dtype, &shape)?], axis)?,
        g.pad(x, &margins(), &margins(), 3)?,
        g.transpose(x, &d.pick(&[[0, 2, 1], [2, 0, 1], [1, 0, 2], [2, 1, 0]]))?,
    ])
}

/// Rows, depth and columns, of which one may be long.
fn product_sizes(d: &Draw) -> [Dim; 3] {
    let mut sizes = [d.size(), d.size(), d.size()];
    sizes[d.pick(&[0, 1, 2])] = d.any_size();
    sizes[0] = d.maybe_open(d.pick(&[sizes[0], sizes[0], d.few()]));
    sizes
}

fn matmul(d: &Draw) -> Result<Vec<Value>> {
    let ([rows, depth, columns], dtype) = (product_sizes(d), d.pick(&[F32, F32, F32, F32, F64, I32, I64]));
    let (depth, columns, stack) = (d.maybe_open(depth), d.maybe_open(columns), d.few());
    let a = d.operand(dtype, &[d.pick(&[stack, Dim::ONE]), rows, depth])?;
    d.epilogue(d.g.matmul(a, d.operand(dtype, &[d.pick(&[stack, Dim::ONE]), depth, columns])?)?)
}

fn gemm(d: &Draw) -> Result<Vec<Value>> {
    let [rows, depth, columns] = product_sizes(d);
    let a = d.operand(F32, &[rows, depth])?;
    let b = d.g.cast(d.weight(d.pick(&[F32, F16]), &[columns, depth])?, F32)?;
    let c = d.flag().then(|| d.weight(F32, &[columns])).transpose()?;
    d.epilogue(d.g.push(Gemm { c, b_transpose: true, ..Gemm::new(a, b) })?)
}

/// Products of one operand, apart or as a gate and its partner.
fn siblings(d: &Draw) -> Result<Vec<Value>> {
    let g = &d.g;
    let depth = Dim::int(d.pick(&[7, 32, 64]));
    let x = d.operand(F32, &[d.maybe_open(d.pick(&[d.size(), d.few()])), depth])?;
    let dtype = d.pick(&[F32, F16, U8, U4]);
    let runs = if depth == 64 { d.pick(&[1, 2]) } else { 1 };
    let layer = |columns: Dim| {
        let stored = d.weight(dtype, &[columns, depth])?;
        let weight = if dtype.is_float() {
            g.cast(stored, F32)?
        } else {
            let scale =
                g.constant(d.filled(F32, &dims![columns, runs], |random| [0.125, 0.25][random.usize(..2)]))?;
            g.push(DequantizeLinear::new(stored, scale, d.weight(dtype, &dims![columns, runs])?))?
        };
        let c = d.flag().then(|| d.weight(F32, &[columns])).transpose()?;
        g.push(Gemm { c, b_transpose: true, ..Gemm::new(x, weight) })
    };
    let columns = d.size();
    if d.flag() {
        return d.epilogue(g.sub(g.max(layer(columns)?, 0)?, layer(columns)?)?);
    }
    [columns, d.size(), d.size()].into_iter().map(layer).collect()
}

/// Concatenations whose parts are computed in their places, and a rotary embedding that ends in one.
fn parts_in_place(d: &Draw) -> Result<Vec<Value>> {
    let g = &d.g;
    let rows = d.maybe_open(d.size());
    let half = d.size();
    let operand = |columns| d.operand(F32, &[rows, columns]);
    let x = operand(half * 2)?;
    let swapped = g.concat(&[g.neg(g.narrow(x, 1, half, half)?)?, g.narrow(x, 1, 0, half)?], 1)?;
    let turned = g.add(g.mul(x, operand(half * 2)?)?, g.mul(swapped, d.operand(F32, &[half * 2])?)?)?;
    let scale = g.add(g.max_over(x, &[0, 1])?, 1)?;
    let product = g.mul(g.matmul(operand(half)?, d.operand(F32, &[half, d.size()])?)?, scale)?;
    let past = d.operand(F32, &[d.few(), half * 2])?;
    Ok(vec![
        g.concat(&[past, g.mul(turned, 0.5)?], 0)?,
        g.concat(&[g.mul(operand(d.size())?, scale)?, product, operand(d.size())?], 1)?,
    ])
}

/// One quantized weight, as a product's operand and as a table.
fn quantized(d: &Draw) -> Result<Vec<Value>> {
    let (g, dtype, [rows, _, columns]) = (&d.g, d.pick(&[I8, U8, I4, U4]), product_sizes(d));
    let (blocks, block) = (d.few(), Dim::int(d.pick(&[6, 8, 16, 32, 32, 64, 128])));
    let grid = d.pick(&[[columns, blocks], [columns, blocks], [columns, Dim::ONE], [Dim::ONE; 2]]);
    let scale = g.constant(d.filled(F32, &grid, |random| [0.125, 0.25, -0.5][random.usize(..3)]))?;
    let zero_point =
        if d.flag() { d.weight(dtype, &grid)? } else { g.constant(d.filled(dtype, &grid, |_| 0.0))? };
    let weight =
        g.push(DequantizeLinear::new(d.weight(dtype, &[columns, blocks * block])?, scale, zero_point))?;
    let product = Gemm { b_transpose: true, ..Gemm::new(d.operand(F32, &[rows, blocks * block])?, weight) };
    let mut results = d.epilogue(g.push(product)?)?;
    results.push(g.gather(weight, d.indices(&[d.size()], columns)?, 0)?);
    Ok(results)
}

fn integer_product(d: &Draw) -> Result<Vec<Value>> {
    let ([rows, depth, columns], [left, right]) = (product_sizes(d), [(); 2].map(|()| d.pick(&[I8, U8])));
    let depth = d.pick(&[depth, depth.div_ceil(4) * 4, depth.div_ceil(16) * 16]);
    let (a, a_zero) = (d.operand(left, &[rows, depth])?, d.input(left, &[Dim::ONE; 2])?);
    let b_zero = match d.flag() {
        true => d.weight(right, &[Dim::ONE, d.pick(&[columns, Dim::ONE])])?,
        false => d.g.constant(d.filled(right, &[Dim::ONE; 2], |_| if right == U8 { 128.0 } else { 0.0 }))?,
    };
    let sums = d.g.push(IntegerMatmul::new(a, d.weight(right, &[depth, columns])?, a_zero, b_zero))?;
    if d.flag() { d.epilogue(d.g.mul(d.g.cast(sums, F32)?, 0.25)?) } else { Ok(vec![sums]) }
}

/// An image in NHWC, and a window on it.
struct Window {
    image: Value,
    size: [Dim; 2],
    padding: [Dim; 4],
    strides: [usize; 2],
    dilations: [usize; 2],
}

fn window(d: &Draw, channels: Dim) -> Result<Window> {
    let side = || d.maybe_open(d.pick(&[3, 4, 5, 7, 8, 9, 13]).into());
    let [rows, columns] = d.pick(&[[1, 1], [3, 3], [3, 3], [2, 2], [1, 3], [3, 1], [5, 5], [2, 4]]);
    let is_padded = d.flag();
    let margin = |size: usize| d.pick(&[size / 2, size / 2, size - 1, 0]) * usize::from(is_padded);
    Ok(Window {
        image: d.operand(F32, &[d.pick(&[1, 1, 2]).into(), side(), side(), channels])?,
        size: [rows.into(), columns.into()],
        padding: [rows, rows, columns, columns].map(|size| margin(size).into()),
        strides: d.pick(&[[1, 1], [1, 1], [2, 2], [1, 3]]),
        dilations: d.pick(&[[1, 1], [1, 1], [1, 1], [2, 2], [2, 1]]),
    })
}

/// Groups, and the inputs and outputs of each: dense, grouped or depthwise.
fn channels(d: &Draw) -> [Dim; 3] {
    let dense = [Dim::ONE, d.size(), d.size()];
    d.pick(&[dense, dense, [d.few() + 1, d.size().min(17), d.size().min(17)], [d.size(), Dim::ONE, Dim::ONE]])
}

fn convolution(d: &Draw) -> Result<Vec<Value>> {
    let [groups, inputs, outputs] = channels(d);
    let Window { image, size: [rows, columns], padding, strides, dilations } = window(d, groups * inputs)?;
    let shape = [groups * outputs, rows, columns, inputs];
    let filter = if d.flag() { d.weight(F32, &shape)? } else { d.operand(F32, &shape)? };
    d.epilogue(d.g.push(Conv2d {
        padding,
        strides,
        dilations,
        groups: d.known(groups),
        input_layout: Layout::Nhwc,
        filter_layout: FilterLayout::Ohwi,
        bias: d.flag().then(|| d.weight(F32, &[groups * outputs])).transpose()?,
        ..Conv2d::new(image, filter)
    })?)
}

/// A convolution or a product between quantized tensors.
fn dequantized_layer(d: &Draw) -> Result<Vec<Value>> {
    let (g, outputs, inputs) = (&d.g, d.size(), d.size().div_ceil(4) * 4);
    let Window { image, size: [rows, columns], padding, strides, dilations } = window(d, inputs)?;
    let is_image = d.flag();
    let (x, shape) = match is_image {
        true => (image, vec![outputs, rows, columns, inputs]),
        false => (d.operand(F32, &[d.size(), inputs])?, vec![outputs, inputs]),
    };
    let scales = |grid: &[Dim]| g.constant(d.filled(F32, grid, |random| [0.125, 0.25][random.usize(..2)]));
    let mut grid = vec![Dim::ONE; shape.len()];
    let (scale, zero_point) = (scales(&grid)?, d.weight(d.pick(&[I8, U8]), &grid)?);
    let round_trip = |x, scale, zero_point| {
        g.push(DequantizeLinear::new(g.push(QuantizeLinear::new(x, scale, zero_point))?, scale, zero_point))
    };
    let x = round_trip(x, scale, zero_point)?;
    grid[0] = d.pick(&[outputs, Dim::ONE]);
    let zeros = g.constant(d.filled(I8, &grid, |_| 0.0))?;
    let weight = g.push(DequantizeLinear::new(d.weight(I8, &shape)?, scales(&grid)?, zeros))?;
    let (input_layout, filter_layout) = (Layout::Nhwc, FilterLayout::Ohwi);
    let sums = match is_image {
        true => g.push(Conv2d {
            padding,
            strides,
            dilations,
            input_layout,
            filter_layout,
            ..Conv2d::new(x, weight)
        })?,
        false => g.push(Gemm { b_transpose: true, ..Gemm::new(x, weight) })?,
    };
    Ok(vec![round_trip(sums, g.mul(scale, 64)?, zero_point)?])
}

fn transposed_convolution(d: &Draw) -> Result<Vec<Value>> {
    let [groups, inputs, outputs] = channels(d);
    let Window { image, size: [rows, columns], padding, strides, dilations } = window(d, groups * inputs)?;
    d.epilogue(d.g.push(ConvTranspose2d {
        padding,
        strides,
        dilations,
        groups: d.known(groups),
        input_layout: Layout::Nhwc,
        ..ConvTranspose2d::new(image, d.weight(F32, &[groups * inputs, outputs, rows, columns])?)
    })?)
}

fn pool(d: &Draw) -> Result<Vec<Value>> {
    let Window { image, size, padding, strides, dilations } = window(d, d.size())?;
    let plain = Pool2d::new(d.pick(PoolKind::ALL), image, size);
    d.epilogue(d.g.push(Pool2d { padding, strides, dilations, layout: Layout::Nhwc, ..plain })?)
}

/// Long lines of few channels, and large windows, in either layout.
fn planes(d: &Draw) -> Result<Vec<Value>> {
    let g = &d.g;
    let [groups, inputs, outputs] = [d.pick(&[1, 1, 3, 9]).into(), d.few(), d.few()];
    let width = d.maybe_open(d.pick(&[d.size() + 7, d.size() + 7, 530.into()]));
    let shape = [d.pick(&[1, 2]).into(), groups * inputs, d.maybe_open(d.few() * 3), width];
    let image = if d.flag() {
        d.input(F32, &shape)?
    } else {
        g.relayout(d.input(F32, &permuted(&shape, &[0, 2, 3, 1]))?, "nhwc", "nchw")?
    };
    let [rows, columns] = d.pick(&[[1, 1], [3, 3], [1, 9], [5, 5], [7, 6], [2, 2]]);
    let padding = [rows, rows, columns, columns].map(|size: usize| d.pick(&[size / 2, size / 2, 0]).into());
    let strides = d.pick(&[[1, 1], [1, 1], [2, 2], [1, 5]]);
    let dilations = d.pick(&[[1, 1], [1, 1], [1, 2]]);
    if d.flag() {
        let output_shape_rounding = d.pick(Rounding::ALL);
        let plain = Pool2d::new(d.pick(PoolKind::ALL), image, [rows.into(), columns.into()]);
        return d.epilogue(g.push(Pool2d { padding, strides, dilations, output_shape_rounding, ..plain })?);
    }
    let filter = d.weight(F32, &dims![groups * outputs, inputs, rows, columns])?;
    let bias = d.flag().then(|| d.weight(F32, &[groups * outputs])).transpose()?;
    let groups = d.known(groups);
    d.epilogue(g.push(Conv2d { padding, strides, dilations, groups, bias, ..Conv2d::new(image, filter) })?)
}

fn reduce(d: &Draw) -> Result<Vec<Value>> {
    let (g, x) = (&d.g, d.operand(d.pick(&[F32, F32, F32, F64, I32, I64, U8]), &block(d))?);
    let (axes, axis) =
        (d.pick(&[&[2][..], &[2], &[1], &[1], &[0, 2], &[1, 2], &[0, 1, 2]]), d.pick(&[0, 1, 2]));
    let mean = if g.dtype(x).is_float() { ReduceKind::Mean } else { ReduceKind::Sum };
    Ok(vec![
        g.reduce(d.pick(&[ReduceKind::Sum, ReduceKind::Max, ReduceKind::Min, mean]), x, axes, d.flag())?,
        g.push(ArgMinMax::new(d.pick(ArgKind::ALL), x, axis))?,
        g.push(CumulativeSum { input: x, axis, exclusive: d.flag(), reversed: d.flag() })?,
    ])
}

fn normalize(d: &Draw) -> Result<Vec<Value>> {
    let (g, shape, axis) = (&d.g, block(d), d.pick(&[2, 2, 1]));
    let (input, optional) =
        (d.operand(F32, &shape)?, || d.flag().then(|| d.operand(F32, &[shape[axis]])).transpose());
    Ok(vec![
        g.softmax(input, axis)?,
        g.push(LayerNormalization {
            input,
            axes: vec![axis],
            scale: optional()?,
            bias: optional()?,
            epsilon: 0.01,
        })?,
        g.push(RmsNormalization { input, axes: vec![axis], scale: optional()?, epsilon: 0.01 })?,
    ])
}

fn attention(d: &Draw) -> Result<Vec<Value>> {
    let (batch, key_heads, group) = (d.few().min(2), d.few().min(2), d.few());
    let (queries, keys) = (d.maybe_open(d.pick(&[d.size(), d.few()])), d.maybe_open(d.any_size().min(257)));
    let [width, value_width] = [(); 2].map(|()| Dim::int(d.pick(&[4, 6, 8, 12, 16, 20, 32, 64])));
    let query = d.operand(F32, &[batch, key_heads * group, queries, width])?;
    let (key, value) = (
        d.operand(F32, &[batch, key_heads, keys, width])?,
        d.operand(F32, &[batch, key_heads, keys, value_width])?,
    );
    let shape = dims![d.pick(&[batch, Dim::ONE]), 1, d.pick(&[queries, Dim::ONE]), keys];
    let masked = d.filled(F32, &shape, |random| [0.0, -1.0, f32::NEG_INFINITY][random.usize(..3)]);
    let mask = d.flag().then(|| d.given(masked, &shape)).transpose()?;
    Ok(vec![d.g.push(Attention { query: d.g.mul(query, 0.125)?, key, value, mask, zeroes_nan: d.flag() })?])
}

fn indexing(d: &Draw) -> Result<Vec<Value>> {
    let (g, dtype, [_, rows, columns], axis) = (&d.g, d.pick(NUMBERS), block(d), d.pick(&[0, 1]));
    let (input, count) = (d.operand(dtype, &[rows, columns])?, d.maybe_open(d.size()));
    let k = d.size().min(d.known([rows, columns][axis]));
    let mut results = g.push_all(TopK { input, k, axis, largest: d.flag() })?;
    results.push(g.gather(input, d.indices(&[count], [rows, columns][axis])?, axis)?);
    let (rows, updates) = (d.indices(&[count], rows)?, d.operand(dtype, &[count, columns])?);
    let reduction = d.pick(&[Reduction::None, Reduction::Add, Reduction::Max]);
    results.push(g.push(ScatterRows { input, rows, updates, reduction })?);
    Ok(results)
}
