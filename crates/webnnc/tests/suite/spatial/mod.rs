//! Resizing, padding, scattering and sampling, where ONNX's own tests do not reach.

mod resize;
mod scatter;
mod windows;

use webnnc_browser::Browser;
use webnnc_ir::{Bindings, NamedTensors, Tensor, eval};
use webnnc_webnn::Target;

use crate::support::*;

/// Checks the output `y` in the evaluator and the browser. Open dimensions are bound to `dims`.
#[track_caller]
fn check(browser: &mut Browser, model: &Onnx, dims: &[(&str, usize)], inputs: &NamedTensors, y: Tensor) {
    let (graph, expected) = (model.clone().output("y").import().unwrap(), tensors([("y", y)]));
    if dims.is_empty() {
        assert_close(&eval::run(&graph, inputs).unwrap(), &expected);
    }
    let dims: Bindings = dims.iter().map(|&(name, size)| (name.to_owned(), size as u64)).collect();
    let module = compiled(&graph, &Target::portable()).unwrap();
    assert_close(&run_module(browser, module.path(), &dims, inputs).unwrap(), &expected);
}

fn floats<const N: usize>(shape: [usize; N], values: &[f32]) -> Tensor {
    Tensor::new(shape, values.to_vec())
}

fn longs(values: &[i64]) -> Tensor {
    Tensor::vector(values.to_vec())
}

/// 0, 1, 2, … in this shape.
fn counting<const N: usize>(shape: [usize; N]) -> Tensor {
    Tensor::new(shape, (0..shape.iter().product::<usize>()).map(|at| at as f32).collect())
}
