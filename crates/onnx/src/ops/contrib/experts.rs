//! Mixtures of experts. A static graph runs every expert on every token, and a dynamic one only those chosen.

use webnnc_ir::op::{ReduceKind, Reduction, ScatterRows, TopK};
use webnnc_ir::recurrent::project;
use webnnc_ir::{Builder, DType, Dim, Result, Value, dims, ensure, error, unsupported};

use super::block_weights::Packing;
use crate::node::Node;
use crate::ops::math::activation::tanh_gelu;
use crate::ops::nn::heads::{share, sizes};
use crate::ops::quantized::grid::Grid;
use crate::ops::{Operator, microsoft};

pub(super) const OPERATORS: &[Operator] =
    &[microsoft("MoE", 5..=8).lower(mixture), microsoft("QMoE", 6..=21).lower(quantized_mixture)];

/// Each expert takes a dozen nodes.
const MAX_EXPERTS: usize = 4096;

/// An expert with no more than this share of a token is not run.
const NEGLIGIBLE: f64 = 1e-8;

fn mixture(g: &Builder, n: &Node) -> Result<Value> {
    let layer = |weights| {
        let bias = n.optional(weights + 1)?;
        Ok(n.optional(weights)?.map(|weights| Layer { weights, quantization: None, bias }))
    };
    let shares = g.softmax(logits(g, n)?, 1)?;
    let shares = route(g, n, shares, n.attr_or("normalize_routing_weights", false)?)?;
    Experts::read(g, n, [layer(2), layer(4), layer(6)])?.mix(n.input(0)?, shares)
}

fn quantized_mixture(g: &Builder, n: &Node) -> Result<Value> {
    let (kind, bits) = (n.attr_or("quant_type", "int")?, n.attr_or("expert_weight_bits", 4)?);
    if kind != "int" || n.attr_or("weights_prepacked", 0_i64)? == 1 {
        return Err(unsupported!("its weights are {kind:?} in a layout for CUDA")
            .with_help("use the model's variant for the CPU or the web, with integer weights"));
    }
    // The first permits less precision than ours, and the scales' shape tells the second.
    n.attr::<i64>("accuracy_level")?;
    n.attr::<i64>("block_size")?;
    let layer = |index: usize| {
        let (first, name) = (2 + 3 * index, format!("fc{}_expert_weight_bits", index + 1));
        let packing = Packing::new(n.attr_or(&name, bits)?)?;
        let Some(weights) = n.optional(first)? else { return Ok(None) };
        let grid = Grid { scale: n.input(first + 1)?, zero_point: n.optional(11 + index)? };
        Ok(Some(Layer { weights, quantization: Some((packing, grid)), bias: n.optional(first + 2)? }))
    };
    let normalizes = n.attr_or("normalize_routing_weights", false)?;
    let shares = match n.optional(14)? {
        Some(weights) => route(g, n, g.widened(weights)?, normalizes)?,
        // Unlike MoE's, this kernel's softmax is always over the chosen experts alone.
        None => route(g, n, g.softmax(logits(g, n)?, 1)?, true)?,
    };
    Experts::read(g, n, [layer(0), layer(1), layer(2)])?.mix(n.input(0)?, shares)
}

fn logits(g: &Builder, n: &Node) -> Result<Value> {
    sizes::<2>(g, n.input(1)?, "router_probs")?;
    g.widened(n.input(1)?)
}

/// `[tokens, experts]`: the shares of each token's `k` best experts, and zero for the others.
fn route(g: &Builder, n: &Node, shares: Value, normalizes: bool) -> Result<Value> {
    if n.attr_or("use_sparse_mixer", false)? {
        return Err(unsupported!("`use_sparse_mixer` is only for ONNX Runtime's CUDA kernel")
            .with_help("use an export of the model that routes with standard operators"));
    }
    let (logits, k) = (logits(g, n)?, n.attr_or("k", 1_usize)?);
    g.require_shape("`router_weights`", g.shape(shares), g.shape(logits))?;
    // Ties go to the later expert.
    let best = g.push_all(TopK::new(g.reverse(logits, &[1])?, k.into(), 1))?[1];
    let places = g.reverse(g.iota(DType::I32, g.shape(logits)[1])?, &[0])?;
    let is_chosen = g.equal(g.unsqueeze(g.cast(best, DType::I32)?, &[2])?, places)?;
    let kept = g.reduce(ReduceKind::Sum, g.select(is_chosen, g.unsqueeze(shares, &[1])?, 0)?, &[1], false)?;
    if normalizes { g.div(kept, g.sum_over(kept, &[1])?) } else { Ok(kept) }
}

/// One fully connected layer of all the experts.
#[derive(Clone, Copy)]
struct Layer {
    weights: Value,
    quantization: Option<(Packing, Grid)>,
    bias: Option<Value>,
}

impl Layer {
    fn apply(&self, g: &Builder, expert: usize, x: Value) -> Result<Value> {
        let own = |all| g.pick(all, 0, expert);
        let weights = match self.quantization {
            None => as_rows(g, own(self.weights)?, g.shape(x)[1])?,
            Some((packing, grid)) => {
                let codes = as_rows(g, packing.unpack_one(g, self.weights, expert)?, g.shape(x)[1])?;
                let scale = g.flatten(own(grid.scale)?, &[1])?;
                let zero_point = match grid.zero_point {
                    None => packing.middle(g, g.shape(scale))?,
                    Some(all) => {
                        // Each row of zero points is padded to a whole byte.
                        let points = packing.unpack_one(g, all, expert)?;
                        let (last, shape) = (g.rank(points).saturating_sub(1), g.shape(scale));
                        g.reshape(g.narrow(points, last, 0, shape[last.min(1)])?, shape)?
                    }
                };
                g.cast(Grid { scale, zero_point: Some(zero_point) }.dequantize(g, codes)?, g.dtype(x))?
            }
        };
        project(g, x, weights, self.bias.map(own).transpose()?)
    }
}

/// Older models declare a matrix with its sizes swapped, though its elements are in the same order.
fn as_rows(g: &Builder, matrix: Value, width: Dim) -> Result<Value> {
    g.reshape(matrix, &[share(g, g.ty(matrix).volume(), width, "the number of an expert's weights")?, width])
}

#[derive(Clone, Copy, PartialEq)]
enum Activation {
    Relu,
    Gelu,
    Silu,
    Identity,
    SquaredRelu,
    Swiglu,
    Geglu,
}

struct Experts<'a> {
    g: &'a Builder<'a>,
    gate: Layer,
    down: Layer,
    /// What the activated gate multiplies, where that has weights of its own.
    up: Option<Layer>,
    activation: Activation,
    /// Whether a gate that is fused with what it multiplies has every other column, or the first half.
    is_interleaved: bool,
    alpha: f64,
    beta: f64,
    limit: Option<f64>,
    limits_afterwards: bool,
}

impl<'a> Experts<'a> {
    fn read(g: &'a Builder<'a>, n: &Node, [gate, down, up]: [Result<Option<Layer>>; 3]) -> Result<Self> {
        use Activation::*;
        let activations = [
            ("relu", Relu),
            ("gelu", Gelu),
            ("silu", Silu),
            ("identity", Identity),
            ("relu2", SquaredRelu),
            ("swiglu", Swiglu),
            ("geglu", Geglu),
        ];
        let fusion: usize = n.attr_or("swiglu_fusion", 0)?;
        ensure!(fusion <= 2, "`swiglu_fusion` is {fusion}, but must be 0, 1 or 2");
        Ok(Self {
            g,
            gate: gate?.ok_or_else(|| error!("the input `fc1_experts_weights` is missing"))?,
            down: down?.ok_or_else(|| error!("the input `fc2_experts_weights` is missing"))?,
            up: up?,
            activation: n.choice("activation_type", &activations)?,
            is_interleaved: fusion != 2,
            alpha: n.attr_or("activation_alpha", 1.0)?,
            beta: n.attr_or("activation_beta", 0.0)?,
            limit: n.attr("swiglu_limit")?,
            limits_afterwards: n.attr_or("swiglu_limit_after_activation", false)?,
        })
    }

    fn mix(&self, x: Value, shares: Value) -> Result<Value> {
        let g = self.g;
        ensure!(matches!(g.rank(x), 2 | 3), "the input is {}, but must have rank 2 or 3", g.ty(x));
        let tokens = g.flatten(x, &[g.rank(x) - 1])?;
        let count =
            g.known_size(sizes::<3>(g, self.gate.weights, "fc1_experts_weights")?[0], "the experts")?;
        ensure!(
            (1..=MAX_EXPERTS).contains(&count),
            "it has {count} experts, and must have 1 to {MAX_EXPERTS}"
        );
        g.require_shape("`router_probs`", g.shape(shares), &dims![g.shape(tokens)[0], count])?;
        let shares = g.reshape(shares, &dims![g.shape(tokens)[0], count])?;
        let (is_used, shares) = (g.greater(shares, NEGLIGIBLE)?, g.cast(shares, g.dtype(x))?);

        let (mut sum, mut rows, mut updates) = (g.full(g.ty(tokens), 0)?, Vec::new(), Vec::new());
        for expert in 0..count {
            let (is_used, share) = (g.narrow(is_used, 1, expert, 1)?, g.narrow(shares, 1, expert, 1)?);
            if g.may_be_dynamic() {
                let own = g.true_positions(g.flatten(is_used, &[])?)?;
                updates
                    .push(g.mul(self.apply(expert, g.gather(tokens, own, 0)?)?, g.gather(share, own, 0)?)?);
                rows.push(own);
            } else {
                // An expert may overflow on a token that is not its own, so a share of zero is not enough.
                sum = g.add(sum, g.select(is_used, g.mul(self.apply(expert, tokens)?, share)?, 0)?)?;
            }
        }
        if g.may_be_dynamic() {
            let scatter = ScatterRows::new(sum, g.concat(&rows, 0)?, g.concat(&updates, 0)?);
            sum = g.push(ScatterRows { reduction: Reduction::Add, ..scatter })?;
        }
        g.reshape(sum, g.shape(x))
    }

    fn apply(&self, expert: usize, x: Value) -> Result<Value> {
        use Activation::*;
        let g = self.g;
        let (mut gate, mut up) = (self.gate.apply(g, expert, x)?, None);
        if let Some(layer) = self.up {
            up = Some(layer.apply(g, expert, x)?);
        } else if matches!(self.activation, Swiglu | Geglu) {
            let (both, half) = (gate, share(g, g.shape(gate)[1], 2, "the width of `fc1_experts_weights`")?);
            let (offset, step) = if self.is_interleaved { (Dim::ONE, 2) } else { (half, 1) };
            (gate, up) = (g.stride(both, 1, 0, half, step)?, Some(g.stride(both, 1, offset, half, step)?));
        }
        let opened = match self.activation {
            Relu => g.relu(gate)?,
            Gelu | Geglu => tanh_gelu(g, gate)?,
            Silu => g.mul(gate, g.sigmoid(gate)?)?,
            Identity => gate,
            SquaredRelu => g.mul(g.relu(gate)?, g.relu(gate)?)?,
            Swiglu => {
                let bounded = |up| self.limit.map_or(Ok(up), |limit| g.clamp(up, -limit, limit));
                up = up.map(|up| g.add(bounded(up)?, self.beta)).transpose()?;
                self.swish(gate)?
            }
        };
        self.down.apply(g, expert, g.affine(opened, up, None)?)
    }

    fn swish(&self, gate: Value) -> Result<Value> {
        let g = self.g;
        let limited = |x| self.limit.map_or(Ok(x), |limit| g.min(x, limit));
        let swish = |x| g.mul(x, g.sigmoid(g.mul(x, self.alpha)?)?);
        if self.limits_afterwards { limited(swish(gate)?) } else { swish(limited(gate)?) }
    }
}
