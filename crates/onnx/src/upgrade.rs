//! Old forms of operators, rewritten to the newest so that lowering code knows only one.

use webnnc_ir::{Builder, Dim, Result, Tensor, ensure};

use crate::node::{self, Node};

#[derive(Clone, Copy)]
enum Form {
    Int,
    Ints,
    /// Takes the type of the first input.
    Element,
    Float,
    Floats,
}

/// Operator, the opset that made the change, and the attribute that became the input at an index.
const BECAME_INPUTS: &[(&str, i64, &str, Form, usize)] = &[
    ("Clip", 11, "min", Form::Element, 1),
    ("Clip", 11, "max", Form::Element, 2),
    ("DFT", 20, "axis", Form::Int, 2),
    ("Dropout", 12, "ratio", Form::Float, 1),
    ("Pad", 2, "paddings", Form::Ints, 1),
    ("Pad", 11, "pads", Form::Ints, 1),
    ("Pad", 11, "value", Form::Element, 2),
    ("Reshape", 5, "shape", Form::Ints, 1),
    ("Slice", 10, "starts", Form::Ints, 1),
    ("Slice", 10, "ends", Form::Ints, 2),
    ("Slice", 10, "axes", Form::Ints, 3),
    ("Split", 13, "split", Form::Ints, 1),
    ("Squeeze", 13, "axes", Form::Ints, 1),
    ("TopK", 10, "k", Form::Int, 1),
    ("Unsqueeze", 13, "axes", Form::Ints, 1),
    ("Upsample", 9, "scales", Form::Floats, 1),
    ("ReduceSum", 13, "axes", Form::Ints, 1),
    ("ReduceL1", 18, "axes", Form::Ints, 1),
    ("ReduceL2", 18, "axes", Form::Ints, 1),
    ("ReduceLogSum", 18, "axes", Form::Ints, 1),
    ("ReduceLogSumExp", 18, "axes", Form::Ints, 1),
    ("ReduceMax", 18, "axes", Form::Ints, 1),
    ("ReduceMean", 18, "axes", Form::Ints, 1),
    ("ReduceMin", 18, "axes", Form::Ints, 1),
    ("ReduceProd", 18, "axes", Form::Ints, 1),
    ("ReduceSumSquare", 18, "axes", Form::Ints, 1),
];

/// Before opset 7 these broadcast only their second operand, from an axis that an attribute gave.
const BROADCAST_BY_ATTRIBUTE: &[&str] =
    &["Add", "And", "Div", "Equal", "Greater", "Less", "Mul", "Or", "Pow", "Sub", "Xor"];

pub(crate) fn upgrade(g: &Builder, n: &mut Node) -> Result<()> {
    if n.opset < 6 {
        // A hint for working in place.
        n.attr::<Vec<i64>>("consumed_inputs")?;
    }
    if n.opset < 7 && BROADCAST_BY_ATTRIBUTE.contains(&n.op_type()) {
        align_second_operand(g, n)?;
    }
    let (op_type, opset) = (n.op_type(), n.opset);
    for &(_, _, name, form, index) in BECAME_INPUTS.iter().filter(|row| row.0 == op_type && opset < row.1) {
        let tensor = match form {
            Form::Int => n.attr::<i64>(name)?.map(|int| Tensor::new([], vec![int])),
            Form::Ints => n.attr::<Vec<i64>>(name)?.map(Tensor::vector),
            Form::Float => n.attr::<f64>(name)?.map(|float| Tensor::new([], vec![float as f32])),
            Form::Floats => {
                n.attr::<Vec<f64>>(name)?.map(|floats| Tensor::vector(floats).cast(webnnc_ir::DType::F32))
            }
            Form::Element => {
                let dtype = g.dtype(n.input(0)?);
                n.attr::<f64>(name)?.map(|float| Tensor::scalar(dtype, float))
            }
        };
        if let Some(tensor) = tensor {
            n.set_input(index, g.constant(tensor)?);
        }
    }
    Ok(())
}

fn align_second_operand(g: &Builder, n: &mut Node) -> Result<()> {
    let [a, b] = n.inputs()?;
    if let (true, Some(axis)) = (n.attr_or("broadcast", false)?, n.attr("axis")?) {
        let end = node::axis(axis, g.rank(a))? + g.rank(b);
        ensure!(end <= g.rank(a), "{} does not fit in {} from axis {axis}", g.ty(b), g.ty(a));
        n.set_input(1, g.reshape(b, &[g.shape(b), &vec![Dim::ONE; g.rank(a) - end]].concat())?);
    }
    Ok(())
}
