//! Constants: which a graph asks the weight table for, and how each then reaches memory.

use itertools::{Itertools, izip};
use rustc_hash::{FxHashMap, FxHashSet};
use webnnc_ir::op::*;
use webnnc_ir::{Constant, DType, Dim, Graph, NodeId, Result, Tensor, Type, Value, dims, internal};
use webnnc_module::{Encoding, Location, Quantization, Storage, Transposition, WeightTable};

use crate::planner::Phase;
use crate::schedule::{Buffer, BufferKind, Contents};
use crate::task::{StoredForm, StoredMatrix};
use crate::{Device, FormulaBuilder, Planner, View};

/// The constants that a graph will ask for, in order of use.
pub(crate) fn requests(graph: &Graph) -> Result<Vec<Constant>> {
    let mut constants = Vec::new();
    for graph in graph.with_nested() {
        let constants_among =
            |values: Vec<Value>| values.into_iter().filter_map(|value| graph.as_constant(value).cloned());
        for (_, node) in graph.nodes() {
            if let Op::IntegerMatmul(op) = &node.op {
                constants.push(integer_weight(graph, op)?);
                constants.extend(constants_among(vec![op.a, op.a_zero_point]));
            } else {
                constants.extend(constants_among(node.op.operands()));
            }
        }
        constants.extend(constants_among(graph.outputs().iter().map(|output| output.value).collect()));
    }
    Ok(constants)
}

/// An integer product's weight and its zero points as one quantized weight, with a row for each output and scales of 1.
pub(crate) fn integer_weight(graph: &Graph, op: &IntegerMatmul) -> Result<Constant> {
    let placeholder = Value::from(NodeId::new(0));
    let transposed = |value| {
        let constant =
            graph.as_constant(value).ok_or_else(|| internal!("an integer weight is not constant"))?;
        let ty = Type::new(constant.ty().dtype, constant.ty().shape.iter().rev());
        Constant::deferred(&Transpose::new(placeholder, vec![1, 0]).into(), vec![constant.clone()], ty)
    };
    let integers = transposed(op.b)?;
    let zero_points = transposed(op.b_zero_point)?;
    // As a recipe it equals its twin from another call, which a large tensor would not.
    let scales = Type::new(DType::F32, dims![zero_points.len(), 1]);
    let expand = Expand::new(placeholder, scales.shape.clone());
    let ones = Constant::deferred(&expand.into(), vec![Tensor::scalar(DType::F32, 1).into()], scales)?;
    let dequantize = DequantizeLinear::new(placeholder, placeholder, placeholder);
    let ty = integers.ty().with_dtype(DType::F32);
    Constant::deferred(&dequantize.into(), vec![integers, ones, zero_points], ty)
}

/// The constant that a value is, or is the float32 form of. A product can read either.
pub(crate) fn weight_of(graph: &Graph, value: Value) -> Option<&Constant> {
    match *graph.op(value) {
        Op::Cast(Cast { input, data_type: DType::F32 }) if graph.dtype(input) == DType::F16 => {
            graph.as_constant(input)
        }
        _ => graph.as_constant(value),
    }
}

/// What weights must share to be put side by side as they are stored.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct StoredKind {
    depth: Dim,
    dtype: DType,
    /// Without the number and the type of its scales.
    encoding: Encoding,
}

impl StoredKind {
    /// For a matrix whose first axis is the product's columns, and whose columns share no scales.
    pub fn of(table: &WeightTable, weight: &Constant) -> Option<Self> {
        let Type { dtype, shape } = weight.ty();
        let encoding = match table.find(weight).filter(|location| location.transposition.is_none())?.encoding
        {
            Encoding::Quantized(own)
                if own.scales * own.run != weight.len() || shape[1].modulo(own.run) != 0 =>
            {
                return None;
            }
            Encoding::Quantized(own) => {
                Encoding::Quantized(Quantization { scales: 0, scale_type: DType::F32, ..own })
            }
            elements => elements,
        };
        Some(Self { depth: shape[1], dtype: *dtype, encoding })
    }
}

/// In what kind of arithmetic a product reads a weight.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Arithmetic {
    Float,
    Integer,
}

/// What a device's matrix was made from.
#[derive(PartialEq, Eq, Hash)]
enum MatrixSource {
    /// Each weight with its columns.
    Stored {
        weights: Vec<(Location, usize)>,
        arithmetic: Arithmetic,
    },
    View(View),
}

/// What the set-up has made of the constants so far, so that it makes nothing twice.
pub(crate) struct Weights<'a, Matrix> {
    pub table: &'a WeightTable,
    /// The places of the weights that some product reads.
    multiplied: FxHashSet<usize>,
    /// By place.
    buffers: FxHashMap<usize, Buffer>,
    views: FxHashMap<Constant, View>,
    matrices: FxHashMap<MatrixSource, Matrix>,
}

impl<'a, Matrix> Weights<'a, Matrix> {
    pub fn new<'g>(table: &'a WeightTable, graphs: impl Iterator<Item = &'g Graph>) -> Self {
        let multiplied_in = |graph: &'g Graph| {
            graph.nodes().filter_map(move |(_, node)| match node.op {
                Op::Gemm(Gemm { b, b_transpose: true, .. }) => Some(table.find(weight_of(graph, b)?)?.place),
                _ => None,
            })
        };
        Self {
            table,
            multiplied: graphs.flat_map(Graph::with_nested).flat_map(multiplied_in).collect(),
            buffers: FxHashMap::default(),
            views: FxHashMap::default(),
            matrices: FxHashMap::default(),
        }
    }
}

/// The vectors that a quantized weight is stored as.
struct QuantizedParts {
    scales: View,
    /// Absent if all are one.
    zero_points: Option<View>,
    /// As bytes.
    integers: View,
}

impl<D: Device> Planner<'_, D> {
    pub fn scalar(&mut self, dtype: DType, number: impl Into<Number>) -> View {
        self.literal(Tensor::scalar(dtype, number))
    }

    /// A small constant, which the script holds.
    fn literal(&mut self, tensor: Tensor) -> View {
        let constant = Constant::from(tensor.clone());
        if let Some(known) = self.weights.views.get(&constant) {
            return known.clone();
        }
        let Type { dtype, shape } = tensor.ty();
        let view = self.in_set_up(|this| this.filled(dtype, &shape, Contents::Elements(tensor)));
        self.weights.views.insert(constant, view.clone());
        view
    }

    /// A row-major view of a constant's elements, in its own type.
    pub(crate) fn constant(&mut self, constant: &Constant) -> Result<View> {
        if let Some(known) = self.weights.views.get(constant) {
            return Ok(known.clone());
        }
        let view = match (Storage::of(constant), self.weights.table.find(constant)) {
            (Storage::Inline, _) => self.literal(constant.tensor()?),
            (_, Some(location)) => self.in_set_up(|this| this.expanded(location, constant.ty())),
            (_, None) => return Err(internal!("a weight has no place in the table")),
        };
        self.weights.views.insert(constant.clone(), view.clone());
        Ok(view)
    }

    fn expanded(&mut self, Location { place, encoding, transposition }: &Location, ty: &Type) -> View {
        let dtype = match *encoding {
            Encoding::Quantized(quantization) => return self.dequantized(*place, quantization, ty),
            Encoding::Elements(dtype) => dtype,
        };
        let bytes = self.stored_bytes(*place);
        let stored = match transposition {
            None => bytes.reinterpreted(dtype, &ty.shape),
            Some(Transposition { stored_shape, permutation }) => bytes
                .reinterpreted(dtype, &Type::new(dtype, stored_shape.clone()).shape)
                .permuted(permutation),
        };
        let cast = self.cast(&stored, ty.dtype);
        self.contiguous(&cast)
    }

    /// A weight as it arrives.
    fn stored_bytes(&mut self, place: usize) -> View {
        let bytes = self.weights.table.lengths()[place];
        if !self.weights.buffers.contains_key(&place) {
            let buffer = self.new_buffer(BufferKind::Weight { place, bytes });
            self.weights.buffers.insert(place, buffer);
        }
        View::whole(self.weights.buffers[&place], DType::U8, &dims![bytes])
    }

    fn quantized_parts(&mut self, place: usize, quantization: Quantization) -> QuantizedParts {
        let bytes = self.stored_bytes(place);
        let count = Dim::from(quantization.scales);
        let header = Dim::from(quantization.header_bytes());
        let scales = bytes.reinterpreted(quantization.scale_type, &[count]);
        QuantizedParts {
            scales: self.in_set_up(|this| this.cast(&scales, DType::F32)),
            zero_points: quantization
                .shared_zero
                .is_none()
                .then(|| bytes.narrowed(0, quantization.scale_bytes().into(), count)),
            integers: bytes.narrowed(0, header, bytes.shape[0] - header),
        }
    }

    fn dequantized(&mut self, place: usize, quantization: Quantization, ty: &Type) -> View {
        let Quantization { bits, run, scales: count, shared_zero, .. } = quantization;
        let QuantizedParts { scales, zero_points, integers } = self.quantized_parts(place, quantization);
        let per_byte = 8 / bits;
        let shape = dims![ty.volume().div_floor(run * count), count, run / per_byte, per_byte];
        let bytes = self.reshape(&integers, &[&shape[..3], &[Dim::ONE]].concat());
        let mut builder = FormulaBuilder::reading(&bytes.broadcast(&shape));
        if bits == 4 {
            for (kind, operand) in [(BitwiseKind::ShiftRight, vec![0_u8, 4]), (BitwiseKind::And, vec![15])] {
                let packed = builder.last();
                let operand = builder.operand(self.literal(Tensor::vector(operand)).broadcast(&shape));
                builder.apply(Bitwise::new(kind, packed, operand), DType::U8);
            }
        }
        builder.cast(DType::F32);
        let zero_points =
            zero_points.unwrap_or_else(|| self.scalar(DType::F32, i32::from(shared_zero.unwrap_or(0))));
        for (kind, parameter) in [(BinaryKind::Sub, zero_points), (BinaryKind::Mul, scales)] {
            builder
                .combine(kind, self.reshape(&parameter, &dims![parameter.volume(), 1, 1]).broadcast(&shape));
        }
        builder.cast(ty.dtype);
        self.compute(builder, &shape).reinterpreted(ty.dtype, &ty.shape)
    }

    /// [`Device::pack`], once for each view in the set-up.
    pub fn pack(&mut self, matrices: &View) -> D::Matrix {
        if self.phase == Phase::Run {
            return self.device.pack(self, matrices);
        }
        let source = MatrixSource::View(matrices.clone());
        if let Some(known) = self.weights.matrices.get(&source) {
            return known.clone();
        }
        let matrix = self.device.pack(self, matrices);
        self.weights.matrices.insert(source, matrix.clone());
        matrix
    }

    /// [`Device::pack_weight`], for weights whose first axis is the product's columns. Several must have one
    /// [`StoredKind`], and are put side by side.
    pub(crate) fn pack_weights(
        &mut self,
        weights: &[&Constant],
        arithmetic: Arithmetic,
    ) -> Option<D::Matrix> {
        let locate = |weight: &&Constant| {
            let location =
                self.weights.table.find(weight).filter(|location| location.transposition.is_none())?;
            Some((location.clone(), weight.ty().shape.first()?.as_usize()?))
        };
        let located: Vec<_> = weights.iter().map(locate).collect::<Option<_>>()?;
        let source = MatrixSource::Stored { weights: located.clone(), arithmetic };
        if let Some(known) = self.weights.matrices.get(&source) {
            return Some(known.clone());
        }
        let parts = izip!(weights, located).map(|(weight, (location, columns))| {
            let (form, elements) = self.stored_form(&location, weight.ty().dtype, arithmetic)?;
            Some(StoredMatrix { columns, depth: weight.len() / columns, form, elements })
        });
        let parts = parts.collect::<Option<_>>()?;
        let matrix = self.in_set_up(|this| {
            let stored = this.side_by_side(parts);
            this.device.pack_weight(this, &stored)
        })?;
        self.weights.matrices.insert(source, matrix.clone());
        Some(matrix)
    }

    /// With the vector of its elements' bytes.
    fn stored_form(
        &mut self,
        location: &Location,
        dtype: DType,
        arithmetic: Arithmetic,
    ) -> Option<(StoredForm, View)> {
        match location.encoding {
            Encoding::Elements(DType::F32) if dtype == DType::F32 => {
                Some((StoredForm::Float32, self.stored_bytes(location.place)))
            }
            Encoding::Elements(DType::F16) if matches!(dtype, DType::F16 | DType::F32) => {
                Some((StoredForm::Float16, self.stored_bytes(location.place)))
            }
            Encoding::Elements(_) => None,
            Encoding::Quantized(quantization) => {
                let QuantizedParts { scales, zero_points, integers } =
                    self.quantized_parts(location.place, quantization);
                let form = match arithmetic {
                    Arithmetic::Float => StoredForm::Quantized { quantization, scales, zero_points },
                    Arithmetic::Integer => StoredForm::Integers { quantization, zero_points },
                };
                Some((form, integers))
            }
        }
    }

    fn side_by_side(&mut self, mut parts: Vec<StoredMatrix>) -> StoredMatrix {
        if parts.len() == 1 {
            return parts.remove(0);
        }
        let (scales, zero_points): (Vec<View>, Vec<Option<View>>) = (parts.iter())
            .filter_map(|part| match &part.form {
                StoredForm::Quantized { scales, zero_points, .. } => {
                    Some((scales.clone(), zero_points.clone()))
                }
                _ => None,
            })
            .unzip();
        let columns = parts.iter().map(|part| part.columns).sum();
        let elements = self.joined(&parts.iter().map(|part| part.elements.clone()).collect_vec());
        let StoredMatrix { depth, mut form, .. } = parts.remove(0);
        if let StoredForm::Quantized { quantization, .. } = form {
            form = StoredForm::Quantized {
                quantization: Quantization { scales: columns * depth / quantization.run, ..quantization },
                scales: self.joined(&scales),
                zero_points: zero_points.into_iter().collect::<Option<Vec<_>>>().map(|all| self.joined(&all)),
            };
        }
        StoredMatrix { columns, depth, form, elements }
    }

    /// An embedding table as a product's weight, if that saves expanding it, or keeping a second copy.
    pub(crate) fn pack_table(&mut self, table: &Constant) -> Option<D::Matrix> {
        let Location { place, encoding, .. } = self.weights.table.find(table)?;
        let is_worthwhile =
            self.weights.multiplied.contains(place) || matches!(encoding, Encoding::Quantized(_));
        (is_worthwhile && table.ty().rank() == 2).then(|| self.pack_weights(&[table], Arithmetic::Float))?
    }
}
