//! Constants: how each reaches memory, and how a product's are packed as they arrive.

use rustc_hash::FxHashSet;
use webnnc_ir::op::*;
use webnnc_ir::{Constant, DType, Dim, Graph, NodeId, Result, Tensor, Type, Value, dims, internal};
use webnnc_module::{
    Encoding as Stored, Location, Quantization, Storage, Transposition, WeightTable, syntax,
};

use super::elementwise::Fused;
use super::statement::{Buffer, Expression, Home, Statement};
use super::view::View;
use super::{Scheduler, Work};
use crate::kernels::PANEL_BYTES;
use crate::kernels::pack::{Blocks, Dense, Encoding, Pack, PackArguments};

/// The constants that a prepared graph needs from the weight files, in order of use.
pub fn stored_constants(graph: &Graph) -> Result<Vec<Constant>> {
    let mut constants = Vec::new();
    for graph in graph.with_nested() {
        let mut operands = Vec::new();
        for (_, node) in graph.nodes() {
            match &node.op {
                Op::IntegerMatmul(op) => {
                    constants
                        .extend(operands.drain(..).filter_map(|value| graph.as_constant(value).cloned()));
                    constants.push(integer_weight(graph, op)?);
                    operands.extend([op.a, op.a_zero_point]);
                }
                op => operands.extend(op.operands()),
            }
        }
        operands.extend(graph.outputs().iter().map(|output| output.value));
        constants.extend(operands.into_iter().filter_map(|value| graph.as_constant(value).cloned()));
    }
    Ok(constants)
}

/// An integer product's weight as it is stored: a row for each output, and a scale of 1, as WebNN reads it.
pub(super) fn integer_weight(graph: &Graph, op: &IntegerMatmul) -> Result<Constant> {
    let placeholder = Value::from(NodeId::new(0));
    let transposed = |value| {
        let constant =
            graph.as_constant(value).ok_or_else(|| internal!("an integer weight is not constant"))?;
        let ty = Type::new(constant.ty().dtype, constant.ty().shape.iter().rev());
        Constant::deferred(&Transpose::new(placeholder, vec![1, 0]).into(), vec![constant.clone()], ty)
    };
    let (integers, zero_points) = (transposed(op.b)?, transposed(op.b_zero_point)?);
    // As a recipe it equals its twin from another call, which a large tensor would not.
    let scales = Type::new(DType::F32, dims![zero_points.len(), 1]);
    let expand = Expand::new(placeholder, scales.shape.clone());
    let ones = Constant::deferred(&expand.into(), vec![Tensor::scalar(DType::F32, 1).into()], scales)?;
    let (dequantize, ty) =
        (DequantizeLinear::new(placeholder, placeholder, placeholder), integers.ty().with_dtype(DType::F32));
    Constant::deferred(&dequantize.into(), vec![integers, ones, zero_points], ty)
}

/// The constant that a value is, or is the float32 form of.
pub(super) fn behind(graph: &Graph, value: Value) -> Option<&Constant> {
    match *graph.op(value) {
        Op::Cast(Cast { input, data_type: DType::F32 }) if graph.dtype(input) == DType::F16 => {
            graph.as_constant(input)
        }
        _ => graph.as_constant(value),
    }
}

/// The places of the weights that some product reads.
pub(super) fn multiplied<'g>(
    graphs: impl Iterator<Item = &'g Graph>,
    weights: &WeightTable,
) -> FxHashSet<usize> {
    let of_graph = |graph: &'g Graph| {
        graph.nodes().filter_map(move |(_, node)| match node.op {
            Op::Gemm(Gemm { b, b_transpose: true, .. }) => Some(weights.find(behind(graph, b)?)?.place),
            _ => None,
        })
    };
    graphs.flat_map(Graph::with_nested).flat_map(of_graph).collect()
}

/// What was packed.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Source {
    Stored { place: usize, columns: usize, as_integers: bool },
    View(View),
}

/// A stack of matrices in panels.
#[derive(Clone)]
pub(super) struct Packed {
    pub encoding: Encoding,
    pub words: Buffer,
    /// In words.
    pub depth: Dim,
    pub columns: Dim,
    /// The panels from one matrix to the next, or 0 if there is only one.
    pub stride: Dim,
    /// The arguments of the blocks, if the encoding has any.
    pub blocks: Vec<Expression>,
}

impl Scheduler<'_> {
    /// A small tensor whose elements stand in the script.
    pub(super) fn literal(&mut self, dtype: DType, shape: &[Dim], elements: Expression) -> View {
        let view = self.allocate(dtype, shape);
        let arguments = vec![view.address(), Expression::text(dtype.name()), elements];
        self.push(Statement::Do(Expression::Apply("fill", arguments), Some(view.buffer)));
        view
    }

    pub(super) fn scalar(&mut self, dtype: DType, number: impl Into<Number>) -> Result<View> {
        self.constant(&Tensor::scalar(dtype, number).into())
    }

    pub(super) fn constant(&mut self, constant: &Constant) -> Result<View> {
        if let Some(known) = self.constants.get(constant) {
            return Ok(known.clone());
        }
        let Type { dtype, shape } = constant.ty();
        let view = self.in_setup(|this| match (Storage::of(constant), this.weights.find(constant)) {
            (Storage::Inline, _) => {
                // JavaScript need not have arrays of the narrow floats, so those go as their bits.
                let held = if dtype.is_float() && dtype.bits() == 16 { DType::U16 } else { *dtype };
                let tensor = constant.tensor()?;
                let elements =
                    syntax::elements(&Tensor::from_bytes(held, tensor.shape(), tensor.bytes().clone())?);
                Ok(View { dtype: *dtype, ..this.literal(held, shape, Expression::Literal(elements)) })
            }
            (_, Some(Location { place, encoding, transposition })) => match *encoding {
                Stored::Quantized(quantization) => this.dequantized(*place, quantization, constant.ty()),
                Stored::Elements(stored) => {
                    let buffer = this.arrival(*place);
                    let view = match transposition {
                        Some(Transposition { stored_shape, permutation }) => {
                            let shape: Vec<Dim> = stored_shape.iter().copied().map(Dim::from).collect();
                            View::whole(buffer, stored, &shape).permuted(permutation)
                        }
                        None => View::whole(buffer, stored, shape),
                    };
                    if stored == *dtype {
                        return Ok(this.contiguous(&view));
                    }
                    let mut cast = Fused::of(&view);
                    cast.cast(*dtype);
                    Ok(this.map(cast, shape))
                }
            },
            (_, None) => Err(internal!("a weight has no place in the files")),
        })?;
        self.constants.insert(constant.clone(), view.clone());
        Ok(view)
    }

    fn arrival(&mut self, place: usize) -> Buffer {
        if !self.arrivals.contains_key(&place) {
            let buffer = self.buffer(Home::Arrival { place, bytes: self.weights.lengths()[place] });
            self.arrivals.insert(place, buffer);
        }
        self.arrivals[&place]
    }

    /// A quantized weight's scales, its zero points unless they are all one, and its integers as bytes.
    fn parts(&mut self, place: usize, quantization: Quantization) -> (View, Option<View>, View) {
        let (buffer, length) = (self.arrival(place), self.weights.lengths()[place]);
        let Quantization { scales, shared_zero, .. } = quantization;
        let part = |dtype, offset: usize, count: usize| View {
            offset: offset.into(),
            ..View::whole(buffer, dtype, &dims![count])
        };
        let header = quantization.header_bytes();
        let zeros = shared_zero.is_none().then(|| part(DType::U8, 4 * scales, scales));
        (part(DType::F32, 0, scales), zeros, part(DType::U8, header, length - header))
    }

    fn dequantized(&mut self, place: usize, quantization: Quantization, ty: &Type) -> Result<View> {
        let Quantization { bits, run, scales: count, shared_zero } = quantization;
        let (scales, zeros, bytes) = self.parts(place, quantization);
        let per_byte = 8 / bits;
        let shape = dims![ty.volume().div_floor(run * count), count, run / per_byte, per_byte];
        let mut fused =
            Fused::of(&self.reshape(&bytes, &[&shape[..3], &[Dim::ONE]].concat()).broadcast(&shape));
        if bits == 4 {
            for (kind, operand) in [(BitwiseKind::ShiftRight, vec![0_u8, 4]), (BitwiseKind::And, vec![15])] {
                let (bytes, operand) = (fused.last(), self.constant(&Tensor::vector(operand).into())?);
                let operand = fused.operand(operand.broadcast(&shape));
                fused.apply(Bitwise::new(kind, bytes, operand), DType::U8);
            }
        }
        fused.cast(DType::F32);
        let zeros = zeros.map_or_else(|| self.scalar(DType::F32, i32::from(shared_zero.unwrap_or(0))), Ok)?;
        for (kind, parameter) in [(BinaryKind::Sub, zeros), (BinaryKind::Mul, scales)] {
            fused.combine(kind, self.reshape(&parameter, &dims![parameter.volume(), 1, 1]).broadcast(&shape));
        }
        fused.cast(ty.dtype);
        Ok(View::whole(self.map(fused, &shape).buffer, ty.dtype, &ty.shape))
    }

    /// Packs `[stack…, columns, depth]`. The stack has at most two axes.
    pub(super) fn pack(&mut self, matrices: &View) -> Packed {
        let source = Source::View(matrices.clone());
        if let Some(known) = self.packed.get(&source).filter(|_| self.is_setting_up) {
            return known.clone();
        }
        let view = matrices.broadcast(&[&[Dim::ONE; 4][matrices.rank()..], &matrices.shape].concat());
        let [outer, inner, columns, depth] = view.shape[..] else { unreachable!("it was given rank 4") };
        let word_bytes = view.dtype.bytes_for(1) as i32;
        let panels = columns.div_ceil(PANEL_BYTES / word_bytes);
        let words = self.allocate_bytes(outer * inner * panels * depth * PANEL_BYTES);
        let dense = match () {
            () if view.step(2) == view.width() => Dense::Columns,
            () if view.is_dense_along(3) => Dense::Depth,
            () => Dense::Neither,
        };
        let arguments = PackArguments {
            source: view.address(),
            outer_stride: view.step(0).into(),
            inner_stride: view.step(1).into(),
            inner: inner.into(),
            column_stride: view.step(2).into(),
            depth_stride: view.step(3).into(),
            columns: columns.into(),
            depth: depth.into(),
            target: words.address(),
        };
        self.call(
            Pack { word_bytes, dense },
            Work::new(outer * inner * panels, depth * 6 + 50),
            arguments.list(),
            words,
        );
        let stride = if outer * inner == 1 { Dim::ZERO } else { panels };
        let packed = Packed {
            encoding: Encoding::Plain(view.dtype),
            words,
            depth,
            columns,
            stride,
            blocks: Vec::new(),
        };
        self.packed.extend(self.is_setting_up.then(|| (source, packed.clone())));
        packed
    }

    /// Packs a stored weight whose first axis is the product's columns, in the bits that it came in.
    /// Gives `None` if it does not fill whole words and blocks.
    pub(super) fn pack_stored(&mut self, weight: &Constant, as_integers: bool) -> Option<Packed> {
        let Location { place, encoding, transposition: None } = *self.weights.find(weight)? else {
            return None;
        };
        let columns = weight.ty().shape.first()?.as_usize()?;
        let source = Source::Stored { place, columns, as_integers };
        if !self.packed.contains_key(&source) {
            let depth = weight.len() / columns;
            let packed = self.in_setup(|this| match (encoding, weight.ty().dtype) {
                (Stored::Quantized(quantization), _) => {
                    this.pack_quantized(place, quantization, [columns, depth], as_integers)
                }
                (Stored::Elements(DType::F32), DType::F32) => {
                    this.pack_words(place, 0, Encoding::Plain(DType::F32), [columns, depth])
                }
                (Stored::Elements(DType::F16), DType::F16 | DType::F32) => {
                    this.pack_words(place, 0, Encoding::Float16, [columns, depth])
                }
                _ => None,
            })?;
            self.packed.insert(source.clone(), packed);
        }
        Some(self.packed[&source].clone())
    }

    fn pack_words(
        &mut self,
        place: usize,
        offset: usize,
        encoding: Encoding,
        [columns, depth]: [usize; 2],
    ) -> Option<Packed> {
        let per_word = encoding.per_word() as usize;
        (depth % per_word == 0).then(|| {
            let words = View::whole(self.arrival(place), DType::F32, &dims![columns, depth / per_word]);
            Packed { encoding, ..self.pack(&View { offset: offset.into(), ..words }) }
        })
    }

    fn pack_quantized(
        &mut self,
        place: usize,
        quantization: Quantization,
        [columns, depth]: [usize; 2],
        as_integers: bool,
    ) -> Option<Packed> {
        let Quantization { bits, run, scales: count, shared_zero } = quantization;
        let encoding = if as_integers {
            Encoding::Integer { shared_zero }
        } else {
            Encoding::Quantized { bits: bits as i32, shared_zero }
        };
        let has_own_blocks = depth % run == 0 && count * run == columns * depth && run % (32 / bits) == 0;
        let blocks = if count == 1 { 1 } else { has_own_blocks.then_some(depth / run)? };
        let packed = self.pack_words(place, quantization.header_bytes(), encoding, [columns, depth])?;

        let (scales, zeros, _) = self.parts(place, quantization);
        let mut pack_floats = |parameters: &View| {
            let grid = dims![columns, blocks];
            let mut grid =
                if count == 1 { parameters.broadcast(&grid) } else { self.reshape(parameters, &grid) };
            if grid.dtype != DType::F32 {
                let mut floats = Fused::of(&grid);
                floats.cast(DType::F32);
                grid = self.map(floats, &grid.shape);
            }
            self.pack(&grid).words.address()
        };
        let [scales, zeros] = [(!as_integers).then_some(scales), zeros]
            .map(|parameters| parameters.as_ref().map_or(0.into(), &mut pack_floats));
        Some(Packed { blocks: Blocks { scales, zeros, count: blocks.into() }.list(), ..packed })
    }

    /// An embedding table in packed form, if that saves expanding it, or keeping a second copy.
    pub(super) fn pack_table(&mut self, table: &Constant) -> Option<Packed> {
        let Location { place, encoding, .. } = self.weights.find(table)?;
        let is_worthwhile = self.multiplied.contains(place) || matches!(encoding, Stored::Quantized(_));
        (is_worthwhile && table.ty().rank() == 2).then(|| self.pack_stored(table, false))?
    }
}
