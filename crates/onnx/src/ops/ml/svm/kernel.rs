//! The kernel functions of support vector machines.

use itertools::Itertools;
use webnnc_ir::op::ReduceKind;
use webnnc_ir::recurrent::project;
use webnnc_ir::{Builder, Result, Tensor, Value, bail};

use crate::node::Node;

/// `|x|² + |v|² - 2x·v` is one product, but cancels. Up to this `gamma · |v|²`, the loss is below 1e-5.
const MAX_CANCELLED: f64 = 64.0;

#[derive(Clone, Copy)]
enum Kind {
    Linear,
    Polynomial,
    Radial,
    Sigmoid,
}

pub(super) struct Kernel {
    kind: Kind,
    gamma: f64,
    offset: f64,
    degree: f64,
}

impl Kernel {
    pub fn read(n: &Node) -> Result<Self> {
        use Kind::*;
        let kinds = [("LINEAR", Linear), ("POLY", Polynomial), ("RBF", Radial), ("SIGMOID", Sigmoid)];
        let kind = n.choice("kernel_type", &kinds)?;
        match *n.attr_or("kernel_params", Vec::<f64>::new())? {
            [] => Ok(Self { kind, gamma: 0.0, offset: 0.0, degree: 0.0 }),
            [gamma, offset, degree] => Ok(Self { kind, gamma, offset, degree }),
            _ => bail!("`kernel_params` must be gamma, coef0 and the degree"),
        }
    }

    /// The kernel of each sample with each row of `vectors`.
    pub fn apply(&self, g: &Builder, x: Value, vectors: Tensor) -> Result<Value> {
        g.require_shape("a sample", &g.shape(x)[1..], &[vectors.shape()[1].into()])?;
        let products = || project(g, x, g.constant(vectors.clone())?, None);
        let shifted = || g.add(g.mul(products()?, self.gamma)?, self.offset);
        match self.kind {
            Kind::Linear => products(),
            Kind::Polynomial => g.pow(shifted()?, self.degree),
            Kind::Sigmoid => g.tanh(shifted()?),
            Kind::Radial => g.exp(g.mul(self.squared_distances(g, x, &vectors)?, -self.gamma)?),
        }
    }

    fn squared_distances(&self, g: &Builder, x: Value, vectors: &Tensor) -> Result<Value> {
        let (elements, count, width) = (vectors.elements::<f32>(), vectors.shape()[0], vectors.shape()[1]);
        // Distances are the same from any origin, and cancel least from the vectors' own mean.
        let mean = |feature| elements[feature..].iter().step_by(width).sum::<f32>() / count as f32;
        let origin = (0..width).map(mean).collect_vec();
        let centred = elements.iter().zip(origin.iter().cycle()).map(|(at, from)| at - from).collect_vec();
        let norms = centred.chunks(width).map(|row| row.iter().map(|at| at * at).sum::<f32>()).collect_vec();
        if norms.iter().any(|&norm| self.gamma.abs() * f64::from(norm) > MAX_CANCELLED) {
            let gaps = g.sub(g.unsqueeze(x, &[1])?, g.constant(vectors.clone())?)?;
            return g.reduce(ReduceKind::SumSquare, gaps, &[2], false);
        }
        let x = g.sub(x, g.constant(Tensor::vector(origin))?)?;
        let [centred, norms] = [Tensor::new([count, width], centred), Tensor::vector(norms)];
        let rest = project(g, g.mul(x, -2)?, g.constant(centred)?, Some(g.constant(norms)?))?;
        g.add(rest, g.reduce(ReduceKind::SumSquare, x, &[1], true)?)
    }
}
