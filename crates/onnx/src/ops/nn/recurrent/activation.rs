//! The activation functions that a recurrent network names in its attributes.

use webnnc_ir::op::{Activation, Elu, HardSigmoid, LeakyRelu, Linear, Unary, UnaryKind};
use webnnc_ir::{Builder, Result, Value, ensure, error};

use crate::node::Node;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Function {
    /// One that WebNN's own networks take.
    Plain(Activation),
    Affine(f64, f64),
    Elu(f64),
    HardSigmoid(f64, f64),
    LeakyRelu(f64),
    ScaledTanh(f64, f64),
    Softplus,
    Softsign,
    ThresholdedRelu(f64),
}

impl Function {
    /// The functions of each direction in turn. Those that have an alpha or a beta take the next one listed.
    pub fn read(n: &Node, defaults: &[&str], directions: usize) -> Result<Vec<Self>> {
        let (names, needed) =
            (n.attr_or("activations", defaults.repeat(directions))?, defaults.len() * directions);
        // RNN's own default lists both directions, whether or not it has them.
        let fits = names.len() == needed || (needed == 1 && names.len() == 2);
        ensure!(fits, "`activations` must have {needed} items, not {}", names.len());
        let mut alphas = n.attr_or("activation_alpha", Vec::<f64>::new())?.into_iter();
        let mut betas = n.attr_or("activation_beta", Vec::<f64>::new())?.into_iter();
        let mut alpha = |default| alphas.next().unwrap_or(default);
        let mut beta = |default| betas.next().unwrap_or(default);
        let function = |name: &str| {
            Ok(match name.to_ascii_lowercase().as_str() {
                "relu" => Self::Plain(Activation::Relu),
                "sigmoid" => Self::Plain(Activation::Sigmoid),
                "tanh" => Self::Plain(Activation::Tanh),
                "affine" => Self::Affine(alpha(1.0), beta(0.0)),
                "elu" => Self::Elu(alpha(1.0)),
                "hardsigmoid" => Self::HardSigmoid(alpha(0.2), beta(0.5)),
                "leakyrelu" => Self::LeakyRelu(alpha(0.01)),
                "scaledtanh" => Self::ScaledTanh(alpha(1.0), beta(1.0)),
                "softplus" => Self::Softplus,
                "softsign" => Self::Softsign,
                "thresholdedrelu" => Self::ThresholdedRelu(alpha(1.0)),
                _ => return Err(error!("{name:?} is not an activation function of {}", n.op_type())),
            })
        };
        names.into_iter().take(needed).map(function).collect()
    }

    pub fn apply(self, g: &Builder, input: Value) -> Result<Value> {
        match self {
            Self::Plain(activation) => g.push(Unary::new(activation.into(), input)),
            Self::Affine(alpha, beta) => g.push(Linear { input, alpha, beta }),
            Self::Elu(alpha) => g.push(Elu { input, alpha }),
            Self::HardSigmoid(alpha, beta) => g.push(HardSigmoid { input, alpha, beta }),
            Self::LeakyRelu(alpha) => g.push(LeakyRelu { input, alpha }),
            Self::ScaledTanh(alpha, beta) => g.mul(g.tanh(g.mul(input, beta)?)?, alpha),
            Self::Softplus => g.softplus(input),
            Self::Softsign => g.push(Unary::new(UnaryKind::Softsign, input)),
            Self::ThresholdedRelu(alpha) => g.select(g.greater(input, alpha)?, input, 0),
        }
    }
}
