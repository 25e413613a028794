//! A small case for each kind of kernel. Their sizes leave ragged edges, and make loops go round more than once.
//!
//! They have the biases and activations that are usual, so that most run on pipelines that the model has anyway.

use std::cell::Cell;

use webnnc_ir::op::*;
use webnnc_ir::{Builder, DType, Dim, Result, Tensor, Type, Value};

use crate::kernel::{Kernel, Variant};

pub(super) struct Case {
    pub name: &'static str,
    /// Whether a model with this kernel needs the case.
    pub covers: fn(&Kernel) -> bool,
    pub build: fn(&Operands) -> Result<Value>,
}

pub(super) const ALL: &[Case] = &[
    Case {
        name: "map",
        covers: |kernel| kernel.shader == "map",
        build: |x| x.g.add(x.floats(&[5, 7])?, x.floats(&[7])?),
    },
    Case { name: "exponential", covers: has_exponential, build: exponential },
    Case {
        name: "product",
        covers: |kernel| kernel.shader == "product",
        build: |x| x.g.add(x.product(9, x.floats(&[36, 48])?)?, x.floats(&[36])?),
    },
    Case {
        name: "quantized product",
        covers: |kernel| {
            kernel.shader == "product" && kernel.has("quantized") && !kernel.offers(Variant::PackedDot)
        },
        build: |x| x.product(9, x.quantized()?),
    },
    Case {
        name: "integer product",
        covers: |kernel| kernel.offers(Variant::PackedDot),
        build: integer_product,
    },
    Case {
        name: "float16 product",
        covers: |kernel| kernel.offers(Variant::HalfSums),
        build: |x| x.product(9, x.halves(0.125)?),
    },
    Case {
        name: "subnormal float16 product",
        covers: |kernel| kernel.offers(Variant::HalfStorage),
        build: |x| x.product(2, x.halves(2_f32.powi(-20))?),
    },
    Case {
        name: "convolution",
        covers: |kernel| kernel.has("windows"),
        build: |x| x.g.relu(x.convolution(1)?),
    },
    Case {
        name: "thin product",
        covers: |kernel| kernel.shader == "thin_product" && !kernel.has("quantized"),
        build: |x| x.product(2, x.floats(&[12, 136])?),
    },
    Case {
        name: "thin quantized product",
        covers: |kernel| kernel.shader != "product" && kernel.has("quantized"),
        build: |x| x.product(2, x.quantized()?),
    },
    Case {
        name: "max pool",
        covers: |kernel| kernel.has("max") && kernel.shader == "window",
        build: max_pool,
    },
    Case {
        name: "window",
        covers: |kernel| !kernel.has("max") && kernel.shader == "window",
        build: |x| x.convolution(8),
    },
    Case {
        name: "reduce",
        covers: |kernel| kernel.shader == "reduce",
        build: |x| x.g.sum_over(x.floats(&[3, 300])?, &[1]),
    },
    Case {
        name: "position",
        covers: |kernel| kernel.shader == "position",
        build: |x| x.g.push(ArgMinMax::new(ArgKind::Max, x.floats(&[5, 70])?, 1)),
    },
    Case {
        name: "scan",
        covers: |kernel| kernel.shader == "scan",
        build: |x| x.g.push(CumulativeSum::new(x.floats(&[3, 70])?, 1)),
    },
    Case {
        name: "softmax",
        covers: |kernel| kernel.shader == "softmax",
        build: |x| x.g.softmax(x.floats(&[3, 70])?, 1),
    },
    Case { name: "normalize", covers: |kernel| kernel.shader == "normalize", build: layer_norm },
    Case {
        name: "attention",
        covers: |kernel| kernel.shader == "attention" && !kernel.has("masked"),
        build: |x| x.attention(6, None),
    },
    Case {
        name: "masked attention",
        covers: |kernel| kernel.shader == "attention" && kernel.has("masked"),
        build: |x| x.attention(6, Some(x.floats(&[1, 1, 6, 37])?)),
    },
    Case {
        name: "thin attention",
        covers: |kernel| kernel.shader == "thin_attention",
        build: |x| x.attention(1, Some(x.floats(&[1, 1, 1, 37])?)),
    },
    Case { name: "gather", covers: |kernel| kernel.shader == "gather", build: gather },
    Case { name: "sort", covers: |kernel| kernel.shader == "sort", build: top_k },
];

fn has_exponential(kernel: &Kernel) -> bool {
    use UnaryKind::*;
    kernel
        .operators()
        .any(|op| matches!(op, Op::Unary(Unary { kind: Erf | Exp | Gelu | Sigmoid | Softplus | Tanh, .. })))
}

/// Its arguments are large enough to overflow a careless hyperbolic tangent.
fn exponential(x: &Operands) -> Result<Value> {
    let small = x.floats(&[32])?;
    x.g.push(Unary::new(UnaryKind::Tanh, x.g.mul(x.g.mul(x.g.mul(small, small)?, small)?, 100)?))
}

fn integer_product(x: &Operands) -> Result<Value> {
    let g = x.g;
    let a = g.cast(g.add(g.mul(x.floats(&[9, 40])?, 120)?, 128)?, DType::U8)?;
    g.push(IntegerMatmul {
        a,
        a_zero_point: x.pattern([1, 1], 131.0, DType::U8)?,
        b: x.pattern([40, 28], 16.0, DType::U8)?,
        b_zero_point: x.pattern([1, 1], 99.0, DType::U8)?,
    })
}

fn max_pool(x: &Operands) -> Result<Value> {
    let pool = Pool2d::new(PoolKind::Max, x.floats(&[1, 3, 4, 8])?, [Dim::int(2); 2]);
    x.g.push(Pool2d { layout: Layout::Nhwc, ..pool })
}

fn layer_norm(x: &Operands) -> Result<Value> {
    x.g.push(LayerNormalization {
        scale: Some(x.floats(&[72])?),
        bias: Some(x.floats(&[72])?),
        ..LayerNormalization::new(x.floats(&[3, 72])?, vec![1])
    })
}

fn gather(x: &Operands) -> Result<Value> {
    x.g.gather(x.floats(&[5, 8])?, x.g.constant(Tensor::vector(vec![3_i64, -1, 0]))?, 0)
}

fn top_k(x: &Operands) -> Result<Value> {
    Ok(x.g.push_all(TopK { input: x.floats(&[3, 15])?, k: Dim::int(6), axis: 1, largest: true })?[0])
}

pub(super) struct Operands<'a> {
    g: &'a Builder<'a>,
    input_count: Cell<usize>,
}

impl<'a> Operands<'a> {
    pub fn new(g: &'a Builder<'a>) -> Self {
        Self { g, input_count: Cell::new(0) }
    }

    fn floats(&self, shape: &[usize]) -> Result<Value> {
        let number = self.input_count.replace(self.input_count.get() + 1);
        self.g.input(&format!("x{number}"), Type::new(DType::F32, shape.iter().copied()))
    }

    /// A weight of 1 to 15 steps.
    fn pattern(&self, shape: [usize; 2], step: f32, dtype: DType) -> Result<Value> {
        let numbers = (0..shape[0] * shape[1]).map(|index| (index * 7 % 15 + 1) as f32 * step).collect();
        self.g.constant(Tensor::new(shape, numbers).cast(dtype))
    }

    /// A smaller weight would be folded to float32.
    fn halves(&self, step: f32) -> Result<Value> {
        self.g.cast(self.pattern([28, 40], step, DType::F16)?, DType::F32)
    }

    /// Four-bit integers, in two blocks to a column.
    fn quantized(&self) -> Result<Value> {
        let integers = self.pattern([6, 16], 1.0, DType::U4)?;
        let scales = self.pattern([6, 2], 1.0, DType::F32)?;
        self.g.push(DequantizeLinear::new(integers, scales, self.pattern([6, 2], 1.0, DType::U4)?))
    }

    fn product(&self, rows: usize, columns: Value) -> Result<Value> {
        let depth = self.g.known_size(self.g.shape(columns)[1], "the depth")?;
        self.g.push(Gemm { b_transpose: true, ..Gemm::new(self.floats(&[rows, depth])?, columns) })
    }

    fn convolution(&self, groups: usize) -> Result<Value> {
        self.g.push(Conv2d {
            padding: [Dim::ONE; 4],
            groups,
            bias: Some(self.floats(&[8])?),
            input_layout: Layout::Nhwc,
            filter_layout: if groups == 1 { FilterLayout::Ohwi } else { FilterLayout::Ihwo },
            ..Conv2d::new(
                self.floats(&[1, 3, 4, if groups == 1 { 16 } else { 8 }])?,
                self.floats(if groups == 1 { &[8, 3, 3, 16] } else { &[1, 3, 3, 8] })?,
            )
        })
    }

    fn attention(&self, queries: usize, mask: Option<Value>) -> Result<Value> {
        let heads = self.g.push(Attention {
            query: self.floats(&[1, 2, queries, 8])?,
            key: self.floats(&[1, 1, 37, 8])?,
            value: self.floats(&[1, 1, 37, 8])?,
            mask,
            zeroes_nan: false,
        })?;
        // The kernel writes this order, so it takes no copy.
        self.g.transpose(heads, &[0, 2, 1, 3])
    }
}
