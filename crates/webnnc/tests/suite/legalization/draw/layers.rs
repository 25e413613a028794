//! Calls of the convolutions, pools, normalisations, products and recurrent networks.

use super::*;

impl Draw {
    pub(super) fn spatial(&self, name: &str) -> Result<Option<Op>> {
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

    pub(super) fn layer(&self, name: &str) -> Result<Option<Op>> {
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

    pub(super) fn recurrent(&self, name: &str) -> Result<Op> {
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
