//! Matrix products, and the operators that slide a window over an image.

use super::{Check, Class};
use crate::op::*;
use crate::{DType, Dim, Result, Type, Value, ensure};

/// How many whole windows fit along an axis whose size includes its padding.
pub fn window_count(padded: Dim, window: Dim, stride: usize, dilation: usize) -> Dim {
    (padded - extent(window, dilation)).div_floor(stride) + 1
}

fn extent(window: Dim, dilation: usize) -> Dim {
    (window - 1) * dilation + 1
}

impl Check<'_> {
    pub(super) fn matmul(&self, op: &Matmul) -> Result<Type> {
        // Integer products exist only until legalization.
        let a =
            self.at_least_rank("a", op.a, 2, if self.is_strict() { Class::Float } else { Class::Number })?;
        let b = self.at_least_rank("b", op.b, 2, Class::Any)?;
        self.same_dtype("b", op.b, a.dtype)?;
        self.product(a, b)
    }

    /// The type of a product of two stacks of matrices, with the elements of `a`.
    pub(super) fn product(&self, a: &Type, b: &Type) -> Result<Type> {
        let ((a_batch, a_matrix), (b_batch, b_matrix)) =
            (a.shape.split_at(a.rank() - 2), b.shape.split_at(b.rank() - 2));
        self.g.unify(a_matrix[1], b_matrix[0], || format!("cannot multiply {a} by {b}"))?;
        Ok(Type::new(
            a.dtype,
            self.g.broadcast(a_batch, b_batch)?.into_iter().chain([a_matrix[0], b_matrix[1]]),
        ))
    }

    pub(super) fn gemm(&self, op: &Gemm) -> Result<Type> {
        let oriented = |[rows, columns]: [Dim; 2], transposed| {
            if transposed { [columns, rows] } else { [rows, columns] }
        };
        let (dtype, a) = self.ranked("a", op.a, Class::Float)?;
        let (_, b) = self.ranked("b", op.b, Class::Float)?;
        self.same_dtype("b", op.b, dtype)?;
        let (a, b) = (oriented(a, op.a_transpose), oriented(b, op.b_transpose));
        self.g.unify(a[1], b[0], || format!("cannot multiply {a:?} by {b:?}"))?;
        if let Some(c) = op.c {
            self.g.require_broadcast_to(&self.same_dtype("c", c, dtype)?.shape, &[a[0], b[1]])?;
        }
        Ok(Type::new(dtype, [a[0], b[1]]))
    }

    pub(super) fn conv2d(&self, op: &Conv2d) -> Result<Type> {
        let (dtype, [batch, channels, height, width]) =
            self.image("input", op.input, op.input_layout.name(), "nchw")?;
        let (_, [outputs, inputs, rows, columns]) =
            self.image("filter", op.filter, op.filter_layout.name(), "oihw")?;
        self.filter(op.filter, op.bias, dtype, outputs, op.groups)?;
        let failure = || {
            format!("the input has {channels} channels, but the filter takes {inputs} × {} groups", op.groups)
        };
        self.g.unify(channels, inputs * op.groups, failure)?;
        let [height, width] =
            self.windows([height, width], [rows, columns], op.padding, op.strides, op.dilations)?;
        Ok(image_type(dtype, [batch, outputs, height, width], op.input_layout))
    }

    pub(super) fn conv_transpose2d(&self, op: &mut ConvTranspose2d) -> Result<Type> {
        let (dtype, [batch, channels, height, width]) =
            self.image("input", op.input, op.input_layout.name(), "nchw")?;
        let (_, [inputs, outputs, rows, columns]) =
            self.image("filter", op.filter, op.filter_layout.name(), "iohw")?;
        let outputs = outputs * op.groups;
        self.filter(op.filter, op.bias, dtype, outputs, op.groups)?;
        self.g.unify(channels, inputs, || {
            format!("the input has {channels} channels, but the filter takes {inputs}")
        })?;
        self.g.require(inputs.modulo(op.groups).equals(0), || {
            format!("{} groups do not divide {inputs} channels", op.groups)
        })?;
        self.window_options(op.padding, op.strides, op.dilations)?;

        let mut sizes = [height, width];
        let wanted = op.output_sizes.take();
        for (axis, window) in [rows, columns].into_iter().enumerate() {
            let spread = (sizes[axis] - 1) * op.strides[axis] + extent(window, op.dilations[axis]);
            let cropped = spread - op.padding[2 * axis] - op.padding[2 * axis + 1];
            let extra = wanted.map_or(op.output_padding[axis], |wanted| wanted[axis] - cropped);
            let failure = || format!("the output padding, {extra}, must be from 0 to below the stride");
            self.g.require(extra.at_least(0), failure)?;
            if self.is_strict() {
                self.g.require(Dim::from(op.strides[axis]).at_least(extra + 1), failure)?;
            }
            (op.output_padding[axis], sizes[axis]) = (extra, cropped + extra);
        }
        Ok(image_type(dtype, [batch, outputs, sizes[0], sizes[1]], op.input_layout))
    }

    pub(super) fn pool2d(&self, op: &mut Pool2d) -> Result<Type> {
        self.operand("input", op.input, if op.kind == PoolKind::Max { Class::Number } else { Class::Float })?;
        let (dtype, [batch, channels, height, width]) =
            self.image("input", op.input, op.layout.name(), "nchw")?;
        let floor =
            self.windows([height, width], op.window_dimensions, op.padding, op.strides, op.dilations)?;

        let rounding = std::mem::replace(&mut op.output_shape_rounding, Rounding::Floor);
        let wanted = op.output_sizes.take();
        if rounding == Rounding::Floor && wanted.is_none() {
            return Ok(image_type(dtype, [batch, channels, floor[0], floor[1]], op.layout));
        }
        for (axis, size) in [height, width].into_iter().enumerate() {
            let padded = size + op.padding[2 * axis] + op.padding[2 * axis + 1];
            let slack = padded - extent(op.window_dimensions[axis], op.dilations[axis]);
            let ceil = slack.div_ceil(op.strides[axis]) + 1;
            let count = wanted.map_or(ceil, |wanted| wanted[axis]);
            let failure =
                || format!("`outputSizes` has {count}, but only {} or {ceil} windows fit", floor[axis]);
            self.g.require(count.at_least(floor[axis]), failure)?;
            self.g.require(ceil.at_least(count), failure)?;
            op.padding[2 * axis + 1] =
                op.padding[2 * axis + 1] + ((count - 1) * op.strides[axis] - slack).max(0);
        }
        self.pool2d(op)
    }

    pub(super) fn resample2d(&self, op: &mut Resample2d) -> Result<Type> {
        let (dtype, mut shape) = self.ranked::<4>("input", op.input, Class::Number)?;
        ensure!(
            dtype.is_float() || dtype.bits() == 8,
            "`input` is {dtype}, but must be a float, int8 or uint8"
        );
        self.axes(self.g.ty(op.input), &op.axes)?;
        let scales = std::mem::replace(&mut op.scales, [1.0, 1.0]);
        ensure!(scales.iter().all(|&scale| scale > 0.0), "`scales` {scales:?} must be positive");
        for (index, axis) in op.axes.into_iter().enumerate() {
            shape[axis] = match op.sizes {
                Some(sizes) => sizes[index],
                None if scales[index].fract() == 0.0 => shape[axis] * scales[index] as i64,
                None => {
                    let size = self.g.known(shape[axis], "a size that is scaled by a fraction")?;
                    Dim::int((size as f64 * f64::from(scales[index] as f32)) as i64)
                }
            };
        }
        op.sizes = Some(op.axes.map(|axis| shape[axis]));
        let result = Type::new(dtype, shape);
        ensure!(!self.g.ty(op.input).is_empty() || result.is_empty(), "cannot resample an empty tensor");
        Ok(result)
    }

    /// A rank-4 operand's sizes, reordered from its own layout.
    fn image(&self, name: &str, value: Value, layout: &str, wanted: &str) -> Result<(DType, [Dim; 4])> {
        let (dtype, shape) = self.ranked::<4>(name, value, Class::Any)?;
        let order = layout_permutation(layout, wanted);
        Ok((dtype, std::array::from_fn(|axis| shape[order[axis]])))
    }

    fn filter(
        &self,
        filter: Value,
        bias: Option<Value>,
        dtype: DType,
        outputs: Dim,
        groups: usize,
    ) -> Result<()> {
        self.operand("filter", filter, Class::Float)?;
        self.same_dtype("filter", filter, dtype)?;
        ensure!(groups > 0, "`groups` must be positive");
        self.g.require(outputs.modulo(groups).equals(0), || {
            format!("{groups} groups do not divide {outputs} channels")
        })?;
        self.exactly("bias", bias, dtype, &[outputs])
    }

    fn window_options(&self, padding: [Dim; 4], strides: [usize; 2], dilations: [usize; 2]) -> Result<()> {
        ensure!(
            !strides.contains(&0) && !dilations.contains(&0),
            "`strides` and `dilations` must be positive"
        );
        self.non_negative("padding", &padding)
    }

    fn windows(
        &self,
        sizes: [Dim; 2],
        window: [Dim; 2],
        padding: [Dim; 4],
        strides: [usize; 2],
        dilations: [usize; 2],
    ) -> Result<[Dim; 2]> {
        self.window_options(padding, strides, dilations)?;
        let count = |axis: usize| {
            let padded = sizes[axis] + padding[2 * axis] + padding[2 * axis + 1];
            let failure =
                || format!("a window of {window:?} does not fit in {sizes:?} with padding {padding:?}");
            self.g.require(window[axis].at_least(1), failure)?;
            self.g.require(padded.at_least(extent(window[axis], dilations[axis])), failure)?;
            Ok(window_count(padded, window[axis], strides[axis], dilations[axis]))
        };
        Ok([count(0)?, count(1)?])
    }
}

fn image_type(dtype: DType, nchw: [Dim; 4], layout: Layout) -> Type {
    Type::new(dtype, permuted(&nchw, &layout_permutation("nchw", layout.name())))
}
