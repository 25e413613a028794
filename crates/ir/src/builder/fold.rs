//! Computing at compile time what does not depend on the inputs.

use super::Builder;
use crate::op::{Gemm, IntegerMatmul, Leaf, Matmul, Op};
use crate::{
    Constant, DType, Dim, Error, NamedTensors, Result, Stage, Tensor, Type, Value, ensure, eval, volume,
};

/// Tensors of up to this many elements cost nothing to compute or to download.
pub const SMALL: usize = 1024;

/// How much a lookup in a constant table may add to the download, since it repeats rows.
const LOOKUP_GROWTH_BYTES: usize = 4 << 20;

/// How much larger than its largest operand a folded result may be, or joining could double it without end.
const JOIN_GROWTH_BYTES: usize = 128 << 20;

/// The most elements, in all its temporaries, that [`Builder::force`] will compute.
const MAX_FORCED_ELEMENTS: usize = 1 << 26;

/// The most multiplications or comparisons that one folded or forced value may take.
const MAX_WORK: usize = 1 << 30;

/// How many multiplications of a tuned product take as long as one element of anything else.
const WORK_PER_ELEMENT: usize = 64;

/// The most elements in a list of sizes, axes or indices.
const MAX_LISTED: usize = 1 << 22;

impl Builder<'_> {
    pub(super) fn fold(&self, op: &Op, types: &[Type]) -> Result<Option<Vec<Value>>> {
        let sizes: Option<Vec<usize>> = types.iter().map(|ty| ty.volume().as_usize()).collect();
        let Some(elements) = sizes.map(|sizes| sizes.iter().sum::<usize>()) else { return Ok(None) };
        let operands = op.operands();
        let constants: Option<Vec<_>> =
            operands.iter().map(|&value| self.as_constant(value).cloned()).collect();
        let Some(constants) = constants else { return self.fold_symbolic(op, types) };

        let mut is_static = true;
        op.clone().dims_mut(&mut |dim| is_static &= dim.as_int().is_some());
        // Back ends find their integer kernels by the `dequantizeLinear`s around an operator.
        let stays = matches!(op, Op::Leaf(Leaf::Input { .. } | Leaf::Constant(_)) | Op::DequantizeLinear(_));
        if stays || !is_static || self.work(op, types) > MAX_WORK {
            return Ok(None);
        }

        let is_ready = |constant: &Constant| constant.recipe().is_none();
        if elements <= SMALL && constants.iter().all(is_ready) {
            let tensors = constants.iter().map(Constant::tensor).collect::<Result<Vec<_>>>()?;
            let operand =
                |value| tensors[operands.iter().position(|&v| v == value).unwrap_or_default()].clone();
            let results = eval::apply(op, &operand, types)?;
            return results.into_iter().map(|tensor| self.constant(tensor)).collect::<Result<_>>().map(Some);
        }

        if !self.makes_recipes {
            return Ok(None);
        }
        let growth = match op {
            Op::Gather(_) | Op::GatherND(_) => LOOKUP_GROWTH_BYTES,
            // WebNN has no bfloat16, so such a weight is stored at twice its size in any case.
            Op::Cast(cast) if self.dtype(cast.input) == DType::BF16 => constants[0].byte_len(),
            _ => 0,
        };
        let lengths = || constants.iter().map(Constant::byte_len);
        let budget = growth + lengths().sum::<usize>().min(lengths().max().unwrap_or(0) + JOIN_GROWTH_BYTES);
        match types {
            [ty] if !operands.is_empty() && (elements <= SMALL || ty.dtype.bytes_for(elements) <= budget) => {
                let known = self.node_count();
                let folded = self.constant(Constant::deferred(op, constants, ty.clone())?)?;
                if self.node_count() > known {
                    let read = operands.iter().map(|&operand| element_count(self.ty(operand))).max();
                    // A lookup or a slice touches only what it gives, and a reduction all that it reads.
                    let touched = if matches!(op, Op::Reduce(_)) { read.unwrap_or(0) } else { elements };
                    self.count_computed(touched, self.work(op, types));
                }
                Ok(Some(vec![folded]))
            }
            _ => Ok(None),
        }
    }

    /// How many elements the large folded and forced values have cost, or will once their bytes are needed.
    pub fn computed_elements(&self) -> usize {
        self.state.borrow().computed_elements
    }

    fn count_computed(&self, elements: usize, work: usize) {
        self.state.borrow_mut().computed_elements += elements + work / WORK_PER_ELEMENT;
    }

    /// Roughly the steps that evaluating takes, for the operators where those can far outnumber the elements.
    fn work(&self, op: &Op, types: &[Type]) -> usize {
        let count = |value| element_count(self.ty(value)) as f64;
        let results = element_count(&types[0]) as f64;
        let work = match op {
            // For m×k times k×n, the three counts multiply to (mkn)².
            Op::Matmul(Matmul { a, b })
            | Op::Gemm(Gemm { a, b, .. })
            | Op::IntegerMatmul(IntegerMatmul { a, b, .. }) => (count(*a) * count(*b) * results).sqrt(),
            Op::Attention(op) => (count(op.query) + results) * self.shape(op.key)[2].range().1 as f64,
            Op::Conv2d(conv) => results * count(conv.filter),
            Op::ConvTranspose2d(conv) => count(conv.input) * count(conv.filter),
            // A tap costs far more than a step of a tuned product.
            Op::Pool2d(pool) => 64.0 * results * volume(&pool.window_dimensions).range().1 as f64,
            _ => 0.0,
        };
        work as usize
    }

    /// Computes a value that lowering needs as numbers. `what` names it in the error.
    pub fn force(&self, value: Value, what: &str) -> Result<Tensor> {
        let nodes = || self.ancestors([value]).into_iter().map(|id| self.node(id));
        match self.stage(value) {
            Stage::Compile => {
                let computed = || nodes().filter(|node| !matches!(node.op, Op::Leaf(Leaf::Constant(_))));
                let elements =
                    computed().flat_map(|node| &node.types).map(element_count).fold(0, usize::saturating_add);
                let work =
                    computed().map(|node| self.work(&node.op, &node.types)).fold(0, usize::saturating_add);
                ensure!(
                    elements <= MAX_FORCED_ELEMENTS && work <= MAX_WORK,
                    "{what} is too large to compute"
                );
                self.count_computed(elements, work);
                Ok(eval::values(self, &[value], &NamedTensors::new())?.swap_remove(0))
            }
            Stage::Load => {
                let mut dims = Vec::new();
                nodes().for_each(|node| node.op.clone().dims_mut(&mut |dim| dims.push(*dim)));
                Err(self.unknown(what, dims))
            }
            Stage::Run => {
                let inputs = nodes().filter_map(|node| match &node.op {
                    // Those of a region are numbers, which mean nothing to the user.
                    Op::Leaf(Leaf::Input { name, .. }) if self.depth == 0 => Some(name.to_string()),
                    _ => None,
                });
                Err(Error::not_constant(what, inputs.collect(), self.may_be_dynamic()))
            }
        }
    }

    /// Like [`Builder::force`], for integers that may be symbolic, such as a shape.
    pub fn force_dims(&self, value: Value, what: &str) -> Result<Vec<Dim>> {
        if let Op::Leaf(Leaf::Dims { values, .. }) = self.op(value) {
            return Ok(values.clone());
        }
        ensure!(!self.dtype(value).is_float(), "{what} must be integers, not {}", self.dtype(value));
        if self.may_be_dynamic() && self.stage(value) != Stage::Compile {
            return self.read_sizes(value, what);
        }
        let count = self.ty(value).volume().as_usize().unwrap_or(0);
        ensure!(count <= MAX_LISTED, "{what} has {count} elements, past the limit of {MAX_LISTED}");
        Ok(self.force(value, what)?.elements::<i64>().iter().map(|&int| Dim::int(int)).collect())
    }
}

fn element_count(ty: &Type) -> usize {
    ty.volume().as_usize().unwrap_or(usize::MAX)
}
