//! A random call of one operator. Operands and options are drawn loosely, until the builder accepts them.

use std::cell::RefCell;
use std::fmt::Debug;
use std::ops::RangeInclusive;
use std::str::FromStr;

use fastrand::Rng;
use itertools::Itertools;
use webnnc_ir::DType::*;
use webnnc_ir::op::*;
use webnnc_ir::{Builder, DType, Dialect, Dim, Graph, NamedTensors, Port, Result, Tensor, Value, ensure};

const FLOATS: &[DType] = &[F32, F32, F32, F16, F64];
const SIGNED: &[DType] = &[F32, F16, F64, I8, I16, I32, I64];
const NUMBERS: &[DType] = &[F32, F16, F64, I8, U8, I16, U16, I32, I64];
const ANY: &[DType] = &[F32, F16, F64, I8, U8, I16, U16, I32, U32, I64, U64, Bool];

/// A graph of one call, and its inputs.
pub fn call(name: &str, seed: u64) -> (Graph, NamedTensors) {
    let mut random =
        Rng::with_seed(name.bytes().fold(seed, |hash, byte| hash.wrapping_mul(31) ^ u64::from(byte)));
    let attempt = |_| {
        let (g, random) = (Builder::verbatim(Dialect::Extended), RefCell::new(random.fork()));
        let draw = Draw { g, random, inputs: RefCell::default() };
        let results = draw.g.push_all(draw.operator(name).ok()?).ok()?;
        let has_elements = !draw.g.ty(results[0]).is_empty();
        let outputs =
            results.into_iter().enumerate().map(|(at, value)| Port { name: format!("y{at}"), value });
        has_elements.then(|| (draw.g.finish(outputs.collect()), draw.inputs.into_inner()))
    };
    (0..1000).find_map(attempt).unwrap_or_else(|| panic!("no call of {name} is valid"))
}

struct Draw {
    g: Builder<'static>,
    random: RefCell<Rng>,
    inputs: RefCell<NamedTensors>,
}

fn dims(sizes: &[usize]) -> Vec<Dim> {
    sizes.iter().map(|&size| size.into()).collect()
}

impl Draw {
    fn int(&self, range: RangeInclusive<usize>) -> usize {
        self.random.borrow_mut().usize(range)
    }

    fn flag(&self) -> bool {
        self.int(0..=1) == 1
    }

    fn pick<T: Copy>(&self, items: &[T]) -> T {
        items[self.int(0..=items.len() - 1)]
    }

    fn word<T: FromStr<Err: Debug>>(&self, words: &str) -> T {
        self.pick(&words.split(' ').collect_vec()).parse().unwrap()
    }

    fn several<T: From<usize>, const N: usize>(&self, range: RangeInclusive<usize>) -> [T; N] {
        std::array::from_fn(|_| self.int(range.clone()).into())
    }

    fn shape(&self, ranks: RangeInclusive<usize>) -> Vec<usize> {
        (0..self.int(ranks)).map(|_| self.int(1..=3)).collect()
    }

    /// A shape of any rank from `least`, which is now and then empty.
    fn any_shape(&self, least: usize) -> Vec<usize> {
        self.shape(least..=7).into_iter().map(|size| if self.int(0..=15) == 0 { 0 } else { size }).collect()
    }

    fn broadcastable(&self, shape: &[usize]) -> Vec<usize> {
        let skipped = if self.flag() { 0 } else { self.int(0..=shape.len()) };
        shape[skipped..].iter().map(|&size| self.pick(&[1, size, size])).collect()
    }

    fn order(&self, count: usize) -> Vec<usize> {
        let mut order = (0..count).collect_vec();
        self.random.borrow_mut().shuffle(&mut order);
        order
    }

    fn axes(&self, rank: usize) -> Vec<usize> {
        self.order(rank)[..self.int(0..=rank)].to_vec()
    }

    /// An input or a constant.
    fn filled(&self, dtype: DType, shape: &[usize], mut element: impl FnMut() -> f64) -> Result<Value> {
        let tensor = Tensor::new(shape, (0..shape.iter().product()).map(|_| element()).collect()).cast(dtype);
        let mut inputs = self.inputs.borrow_mut();
        if tensor.is_empty() || (!inputs.is_empty() && self.flag()) {
            return self.g.constant(tensor);
        }
        let name = format!("x{}", inputs.len());
        inputs.insert(name.clone(), tensor.clone());
        self.g.input(&name, tensor.ty())
    }

    /// Floats are eighths, so that ties occur and sums are exact. Small integers are large enough to wrap.
    fn operand(&self, dtype: DType, shape: &[usize]) -> Result<Value> {
        let (low, high, unit) = match dtype {
            Bool => (0, 1, 1.0),
            U8 | U16 | U32 | U64 => (0, 200, 1.0),
            _ if dtype.is_float() => (-16, 16, 0.125),
            _ => (-120, 120, 1.0),
        };
        self.filled(dtype, shape, || f64::from(self.random.borrow_mut().i32(low..=high)) * unit)
    }

    fn positive(&self, dtype: DType, shape: &[usize]) -> Result<Value> {
        self.filled(dtype, shape, || self.int(1..=3) as f64)
    }

    fn optional(&self, dtype: DType, shape: &[usize]) -> Result<Option<Value>> {
        self.flag().then(|| self.operand(dtype, shape)).transpose()
    }

    fn operator(&self, name: &str) -> Result<Op> {
        let families =
            [Self::elementwise, Self::reduction, Self::movement, Self::indexing, Self::spatial, Self::layer];
        let op = families.iter().find_map(|family| family(self, name).transpose());
        op.unwrap_or_else(|| self.recurrent(name))
    }

    fn elementwise(&self, name: &str) -> Result<Option<Op>> {
        let (shape, float, number) = (self.any_shape(0), self.pick(FLOATS), self.pick(NUMBERS));
        let any = |dtype| self.operand(dtype, &self.broadcastable(&shape));
        let positive = |dtype| self.positive(dtype, &self.broadcastable(&shape));
        let (signed, alpha, beta) = (self.pick(SIGNED), self.pick(&[0.25, 1.0, 2.0]), self.pick(&[0.0, 0.5]));
        Ok(Some(match name {
            "log" | "sqrt" | "reciprocal" => Unary::new(name.parse()?, positive(float)?).into(),
            "abs" | "neg" | "sign" | "relu" => Unary::new(name.parse()?, any(signed)?).into(),
            "identity" => Unary::new(name.parse()?, any(self.pick(ANY))?).into(),
            "div" | "pow" => Binary::new(name.parse()?, any(number)?, positive(number)?).into(),
            "logicalNot" => Predicate::new(name.parse()?, any(Bool)?).into(),
            _ if let Ok(kind) = name.parse() => Unary::new(kind, any(float)?).into(),
            _ if let Ok(kind) = name.parse() => Binary::new(kind, any(number)?, any(number)?).into(),
            _ if let Ok(kind) = name.parse() => Compare::new(kind, any(number)?, any(number)?).into(),
            _ if let Ok(kind) = name.parse() => Logical::new(kind, any(Bool)?, any(Bool)?).into(),
            _ if let Ok(kind) = name.parse() => {
                let special = || self.pick(&[f64::NAN, f64::INFINITY, f64::NEG_INFINITY, 1.0]);
                Predicate::new(kind, self.filled(float, &shape, special)?).into()
            }
            "where" => Where::new(any(Bool)?, any(number)?, any(number)?).into(),
            "cast" if self.flag() => Cast::new(positive(self.pick(ANY))?, self.pick(ANY)).into(),
            "cast" => Cast::new(any(self.pick(&[I8, U8, I16, I32, I64]))?, self.pick(NUMBERS)).into(),
            "clamp" => {
                let [min_value, max_value] = [0, 1].map(|bound| self.flag().then_some(Number::from(bound)));
                Clamp { input: any(number)?, min_value, max_value }.into()
            }
            "elu" => Elu { input: any(float)?, alpha }.into(),
            "hardSigmoid" => HardSigmoid { input: any(float)?, alpha, beta }.into(),
            "leakyRelu" => LeakyRelu { input: any(float)?, alpha }.into(),
            "linear" => Linear { input: any(float)?, alpha, beta }.into(),
            "prelu" => Prelu::new(any(signed)?, any(signed)?).into(),
            "quantizeLinear" | "dequantizeLinear" => {
                let (integer, per_tensor) = (self.pick(&[I8, U8, I16]), self.flag());
                let blocks =
                    self.shape(0..=7).iter().map(|&size| if per_tensor { 1 } else { size }).collect_vec();
                let shape = blocks.iter().map(|&count| count * self.pick(&[1, 1, 2])).collect_vec();
                let scale = self.filled(float, &blocks, || self.pick(&[0.015625, 0.25, 0.5]))?;
                let zero_point = self.operand(integer, &blocks)?;
                match name {
                    "quantizeLinear" => {
                        QuantizeLinear::new(self.operand(float, &shape)?, scale, zero_point).into()
                    }
                    _ => DequantizeLinear::new(self.operand(integer, &shape)?, scale, zero_point).into(),
                }
            }
            _ => return Ok(None),
        }))
    }

    fn reduction(&self, name: &str) -> Result<Option<Op>> {
        let (shape, float, number) = (self.any_shape(0), self.pick(FLOATS), self.pick(NUMBERS));
        let (axis, keep_dimensions) = (self.int(0..=shape.len()), self.flag());
        Ok(Some(match name {
            _ if let Ok(kind) = name.parse() => {
                let input = match kind {
                    ReduceKind::LogSum => self.positive(float, &shape)?,
                    ReduceKind::L2 | ReduceKind::LogSumExp | ReduceKind::Mean => {
                        self.operand(float, &shape)?
                    }
                    // Anything larger would soon leave 32 bits.
                    ReduceKind::Product => {
                        self.filled(number, &shape, || 1.0 + f64::from(self.int(0..=99) == 0))?
                    }
                    _ => self.operand(number, &shape)?,
                };
                let is_unbounded = matches!(kind, ReduceKind::Max | ReduceKind::Min) && number == I64;
                ensure!(!(is_unbounded && shape.contains(&0)), "the result is past 32 bits");
                Reduce { kind, input, axes: self.axes(shape.len()), keep_dimensions }.into()
            }
            _ if let Ok(kind) = name.parse() => {
                let (input, output_data_type) = (self.operand(number, &shape)?, self.pick(&[I32, I64]));
                ensure!(!shape.contains(&0), "nothing has no extreme");
                ArgMinMax { kind, input, axis, keep_dimensions, output_data_type }.into()
            }
            "cumulativeSum" => {
                let input = self.operand(number, &shape)?;
                CumulativeSum { input, axis, exclusive: self.flag(), reversed: self.flag() }.into()
            }
            "softmax" => Softmax::new(self.operand(float, &shape)?, axis).into(),
            _ => return Ok(None),
        }))
    }

    fn movement(&self, name: &str) -> Result<Option<Op>> {
        let (shape, dtype) = (self.any_shape(0), self.pick(ANY));
        let (x, rank) = (|| self.operand(dtype, &shape), shape.len());
        let each = |low, high| (0..rank).map(|_| self.int(low..=high)).collect_vec();
        let axis = self.int(0..=rank.saturating_sub(1));
        Ok(Some(match name {
            "reshape" => Reshape::new(x()?, dims(&permuted(&shape, &self.order(rank)))).into(),
            "expand" => Expand::new(self.operand(dtype, &self.broadcastable(&shape))?, dims(&shape)).into(),
            "transpose" => Transpose::new(x()?, self.order(rank)).into(),
            "reverse" => Reverse::new(x()?, self.axes(rank)).into(),
            "tile" => Tile::new(x()?, dims(&each(1, 2))).into(),
            "slice" => {
                let starts = shape.iter().map(|&size| self.int(0..=size / 2)).collect_vec();
                let sizes = shape.iter().zip(&starts).map(|(size, start)| (size - start).into()).collect();
                Slice { input: x()?, starts: dims(&starts), sizes, strides: each(1, 2) }.into()
            }
            "split" => {
                let size = shape.get(axis).copied().unwrap_or_default();
                let first = self.int(0..=size);
                Split { input: x()?, splits: dims(&[first, size - first]), axis }.into()
            }
            "concat" => {
                let resized = |(at, &size)| if at == axis { self.int(0..=2) } else { size };
                let part = |_| self.operand(dtype, &shape.iter().enumerate().map(resized).collect_vec());
                Concat::new((0..self.int(1..=3)).map(part).try_collect()?, axis).into()
            }
            "pad" => {
                let (mode, value) = (self.word("constant edge reflection"), Number::from(self.pick(&[0, 1])));
                let widths = || {
                    shape
                        .iter()
                        .map(|&size| {
                            self.int(0..=if mode == PadMode::Reflection { size / 2 } else { 1 }).into()
                        })
                        .collect()
                };
                ensure!(mode == PadMode::Constant || !shape.contains(&0), "there is nothing to repeat");
                Pad { mode, value, ..Pad::new(x()?, widths(), widths()) }.into()
            }
            "triangular" => {
                Triangular { input: x()?, upper: self.flag(), diagonal: Dim::from(self.int(0..=6)) - 3 }
                    .into()
            }
            _ => return Ok(None),
        }))
    }

    fn indexing(&self, name: &str) -> Result<Option<Op>> {
        let (shape, dtype, index) = (self.shape(1..=7), self.pick(ANY), self.pick(&[I32, I64]));
        let (x, axis) = (|| self.operand(dtype, &shape), self.int(0..=shape.len() - 1));
        // Some are out of range, and must be clamped.
        let anywhere = |shape: &[usize]| self.filled(index, shape, || self.int(0..=8) as f64 - 4.0);
        let resized = |size| [&shape[..axis], &[size], &shape[axis + 1..]].concat();
        Ok(Some(match name {
            "gather" => Gather { input: x()?, indices: anywhere(&self.shape(0..=3))?, axis }.into(),
            "gatherElements" => {
                GatherElements { input: x()?, indices: anywhere(&resized(self.int(1..=3)))?, axis }.into()
            }
            "gatherND" => {
                GatherND::new(x()?, anywhere(&[self.shape(0..=3), vec![axis + 1]].concat())?).into()
            }
            // One update a row, since it is undefined which of two wins.
            "scatterElements" => {
                let (input, indices, updates) =
                    (x()?, anywhere(&resized(1))?, self.operand(dtype, &resized(1))?);
                ScatterElements { input, indices, updates, axis }.into()
            }
            "scatterND" => {
                let ones = vec![1; self.int(0..=2)];
                let (input, indices) = (x()?, anywhere(&[&ones[..], &[axis + 1]].concat())?);
                ScatterND::new(input, indices, self.operand(dtype, &[&ones, &shape[axis + 1..]].concat())?)
                    .into()
            }
            _ => return Ok(None),
        }))
    }

    fn spatial(&self, name: &str) -> Result<Option<Op>> {
        let (dtype, layout, groups) = (self.pick(FLOATS), self.word::<Layout>("nchw nhwc"), self.int(1..=3));
        let ([batch, inputs, outputs, rows, columns], [height, width]) =
            (self.several(1..=3), self.several(1..=7));
        let laid = |sizes: [usize; 4], from, to| permuted(&sizes, &layout_permutation(from, to));
        let shape = laid([batch, groups * inputs, height, width], "nchw", layout.name());
        let (x, strides) = (|| self.operand(dtype, &shape), self.several(1..=2));
        let dilations = if self.flag() { [1, 1] } else { self.several(1..=2) };
        let padding = [rows, rows, columns, columns].map(|size| self.int(0..=size - 1).into());
        let bias = || self.optional(dtype, &[groups * outputs]);
        Ok(Some(match name {
            "conv2d" => {
                let filter_layout: FilterLayout = self.word("oihw hwio ohwi ihwo");
                let filter = laid([groups * outputs, inputs, rows, columns], "oihw", filter_layout.name());
                let (input, filter, bias) = (x()?, self.operand(dtype, &filter)?, bias()?);
                Conv2d {
                    input,
                    filter,
                    padding,
                    strides,
                    dilations,
                    groups,
                    input_layout: layout,
                    filter_layout,
                    bias,
                }
                .into()
            }
            "convTranspose2d" => {
                let filter_layout: TransposedFilterLayout = self.word("iohw hwoi ohwi");
                let filter = laid([groups * inputs, outputs, rows, columns], "iohw", filter_layout.name());
                let plain = ConvTranspose2d::new(x()?, self.operand(dtype, &filter)?);
                let (output_padding, bias) = (strides.map(|stride| self.int(0..=stride - 1).into()), bias()?);
                ConvTranspose2d {
                    padding,
                    strides,
                    dilations,
                    output_padding,
                    groups,
                    input_layout: layout,
                    filter_layout,
                    bias,
                    ..plain
                }
                .into()
            }
            _ if let Ok(kind) = name.parse() => {
                let plain = Pool2d::new(kind, x()?, [rows.into(), columns.into()]);
                let output_shape_rounding = self.word("floor ceil");
                Pool2d { padding, strides, dilations, layout, output_shape_rounding, ..plain }.into()
            }
            "resample2d" => {
                let (mode, axes) =
                    (self.word("nearest-neighbor linear"), self.pick(&[[2, 3], [1, 2], [3, 1], [0, 1]]));
                let (scales, sizes) =
                    ([self.pick(&[0.5, 1.5, 2.0]), 2.0], self.flag().then(|| self.several(1..=9)));
                Resample2d { input: x()?, mode, scales, sizes, axes }.into()
            }
            "instanceNormalization" => {
                let (input, channels) = (x()?, [groups * inputs]);
                let (scale, bias) = (self.optional(dtype, &channels)?, self.optional(dtype, &channels)?);
                InstanceNormalization { input, scale, bias, epsilon: 0.01, layout }.into()
            }
            _ => return Ok(None),
        }))
    }

    fn layer(&self, name: &str) -> Result<Option<Op>> {
        let (shape, dtype, epsilon) = (self.shape(1..=7), self.pick(FLOATS), self.pick(&[0.01, 0.5]));
        let ([rows, columns], depth) = (self.several(1..=4), self.int(0..=6));
        Ok(Some(match name {
            "batchNormalization" => {
                let (input, axis) = (self.operand(dtype, &shape)?, self.int(0..=shape.len() - 1));
                let row = [shape[axis]];
                let (mean, variance) = (self.operand(dtype, &row)?, self.positive(dtype, &row)?);
                let (scale, bias) = (self.optional(dtype, &row)?, self.optional(dtype, &row)?);
                BatchNormalization { input, mean, variance, scale, bias, axis, epsilon }.into()
            }
            "layerNormalization" => {
                let (input, axes) = (self.operand(dtype, &shape)?, self.axes(shape.len()));
                let sizes = permuted(&shape, &axes);
                let (scale, bias) = (self.optional(dtype, &sizes)?, self.optional(dtype, &sizes)?);
                LayerNormalization { input, axes, scale, bias, epsilon }.into()
            }
            "matmul" => {
                let dtype = self.pick(&[dtype, dtype, I32, I64]);
                let stack = |matrix: [usize; 2]| {
                    self.operand(dtype, &[&self.broadcastable(&shape[1..])[..], &matrix].concat())
                };
                Matmul::new(stack([rows, depth])?, stack([depth, columns])?).into()
            }
            "gemm" => {
                let (a_transpose, b_transpose) = (self.flag(), self.flag());
                let a = self.operand(dtype, &if a_transpose { [depth, rows] } else { [rows, depth] })?;
                let b =
                    self.operand(dtype, &if b_transpose { [columns, depth] } else { [depth, columns] })?;
                let c = self.optional(dtype, &self.broadcastable(&[rows, columns]))?;
                let (alpha, beta) = (self.pick(&[1.0, -0.5]), self.pick(&[1.0, 0.0, 2.0]));
                Gemm { a, b, c, alpha, beta, a_transpose, b_transpose }.into()
            }
            _ => return Ok(None),
        }))
    }

    fn recurrent(&self, name: &str) -> Result<Op> {
        let (dtype, [steps, batch, width, hidden]) =
            (self.pick(&[F32, F32, F64]), self.several::<usize, 4>(1..=3));
        let (direction, return_sequence) = (self.word::<Direction>("forward backward both"), self.flag());
        let (gates, is_cell) = (hidden * if name.starts_with("gru") { 3 } else { 4 }, name.ends_with("Cell"));
        let stack =
            |count, shape: &[usize]| self.operand(dtype, &[&[count], shape].concat()[usize::from(is_cell)..]);
        let part = |shape: &[usize]| stack(direction.count(), shape);
        let optional = |shape: &[usize]| self.flag().then(|| part(shape)).transpose();
        let (input, weight, recurrent_weight) =
            (stack(steps, &[batch, width])?, part(&[gates, width])?, part(&[gates, hidden])?);
        let (bias, recurrent_bias, peephole_weight) =
            (optional(&[gates])?, optional(&[gates])?, optional(&[3 * hidden])?);
        let (steps, hidden_size, state, reset_after) =
            (steps.into(), hidden.into(), [batch, hidden], self.flag());
        let activation = |_| self.word("relu sigmoid tanh");
        Ok(match name {
            "gru" => Gru {
                input,
                weight,
                recurrent_weight,
                steps,
                hidden_size,
                bias,
                recurrent_bias,
                reset_after,
                return_sequence,
                direction,
                initial_hidden_state: optional(&state)?,
                layout: self.word("zrn rzn"),
                activations: std::array::from_fn(activation),
            }
            .into(),
            "gruCell" => GruCell {
                bias,
                recurrent_bias,
                reset_after,
                layout: self.word("zrn rzn"),
                activations: std::array::from_fn(activation),
                ..GruCell::new(input, weight, recurrent_weight, part(&state)?, hidden_size)
            }
            .into(),
            "lstm" => Lstm {
                bias,
                recurrent_bias,
                peephole_weight,
                return_sequence,
                direction,
                initial_hidden_state: optional(&state)?,
                initial_cell_state: optional(&state)?,
                layout: self.word("iofg ifgo"),
                activations: std::array::from_fn(activation),
                ..Lstm::new(input, weight, recurrent_weight, steps, hidden_size)
            }
            .into(),
            "lstmCell" => LstmCell {
                bias,
                recurrent_bias,
                peephole_weight,
                layout: self.word("iofg ifgo"),
                activations: std::array::from_fn(activation),
                ..LstmCell::new(input, weight, recurrent_weight, part(&state)?, part(&state)?, hidden_size)
            }
            .into(),
            _ => panic!("nothing draws a call of {name}"),
        })
    }
}
