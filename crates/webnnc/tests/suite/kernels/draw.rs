//! Random sizes and operands for a case.

use std::cell::RefCell;

use fastrand::Rng;
use itertools::Itertools;
use webnnc_ir::op::Slice;
use webnnc_ir::{Bindings, Builder, DType, Dialect, Dim, NamedTensors, Port, Result, Tensor, Type, Value};

use super::Case;

/// At and beside the multiples of a vector's lanes and of a tile's rows and columns.
const SIZES: &[usize] =
    &[1, 2, 3, 4, 5, 6, 7, 8, 9, 11, 12, 13, 15, 16, 17, 19, 20, 21, 24, 25, 31, 32, 33, 63, 64, 65];

/// Beside the lengths at which work is cut into blocks.
const LONG_SIZES: &[usize] = &[71, 127, 128, 141, 257, 1023, 1025, 2047, 2048, 2049];

/// Builds a case's outputs. It may fail, and is then drawn again.
pub type Family = fn(&Draw) -> Result<Vec<Value>>;

pub fn case(name: String, seed: u64, family: Family) -> Case {
    let mut random = Rng::with_seed(seed);
    let attempt = |_| {
        let (g, random) = (Builder::new(Dialect::Extended), random.fork().into());
        let draw =
            Draw { g, name: name.clone(), random, open: RefCell::default(), inputs: RefCell::default() };
        let ports = family(&draw)
            .ok()?
            .into_iter()
            .zip(0..)
            .map(|(value, at)| Port { name: format!("y{at}"), value });
        let graph = draw.g.finish(ports.collect());
        graph.bind(&draw.open.borrow()).ok()?;
        Some(Case { name: draw.name, graph, inputs: draw.inputs.into_inner() })
    };
    (0..20).find_map(attempt).unwrap_or_else(|| panic!("no draw of {name} is valid"))
}

pub struct Draw {
    pub g: Builder<'static>,
    name: String,
    random: RefCell<Rng>,
    open: RefCell<Bindings>,
    inputs: RefCell<NamedTensors>,
}

impl Draw {
    pub fn pick<T: Copy>(&self, items: &[T]) -> T {
        items[self.random.borrow_mut().usize(..items.len())]
    }

    pub fn flag(&self) -> bool {
        self.pick(&[false, true])
    }

    pub fn few(&self) -> Dim {
        Dim::int(self.pick(&[1, 1, 2, 3]))
    }

    pub fn size(&self) -> Dim {
        self.pick(SIZES).into()
    }

    pub fn any_size(&self) -> Dim {
        self.pick(self.pick(&[SIZES, SIZES, SIZES, LONG_SIZES])).into()
    }

    /// Now and then hides a size from the compiler. It must then be an axis of an input.
    pub fn maybe_open(&self, size: Dim) -> Dim {
        if self.pick(&[false, false, true]) {
            let name = format!("{} n{}", self.name, self.open.borrow().len());
            self.open.borrow_mut().insert(name.clone(), self.known(size) as u64);
            return Dim::symbol(&name);
        }
        size
    }

    pub fn known(&self, size: Dim) -> usize {
        size.substitute(&|name| Some((self.open.borrow()[name] as usize).into())).as_usize().unwrap()
    }

    /// Floats are eighths, so that sums are exact in any order.
    fn tensor(&self, dtype: DType, shape: &[Dim]) -> Tensor {
        let (low, high, unit) = match dtype.integer_range() {
            _ if dtype == DType::Bool => (0, 1, 1.0),
            Some((low, high)) => (low.max(-128) as i32, high.min(255) as i32, 1.0),
            None => (-16, 16, 0.125),
        };
        self.filled(dtype, shape, |random| random.i32(low..=high) as f32 * unit)
    }

    pub fn filled(&self, dtype: DType, shape: &[Dim], element: impl Fn(&mut Rng) -> f32) -> Tensor {
        let (shape, mut random) =
            (shape.iter().map(|&size| self.known(size)).collect_vec(), self.random.borrow_mut());
        Tensor::new(&*shape, (0..shape.iter().product()).map(|_| element(&mut random)).collect()).cast(dtype)
    }

    pub fn given(&self, tensor: Tensor, shape: &[Dim]) -> Result<Value> {
        let (name, ty) = (format!("x{}", self.inputs.borrow().len()), Type::new(tensor.dtype(), shape));
        self.inputs.borrow_mut().insert(name.clone(), tensor);
        self.g.input(&name, ty)
    }

    pub fn input(&self, dtype: DType, shape: &[Dim]) -> Result<Value> {
        self.given(self.tensor(dtype, shape), shape)
    }

    pub fn weight(&self, dtype: DType, shape: &[Dim]) -> Result<Value> {
        self.g.constant(self.tensor(dtype, shape))
    }

    pub fn indices(&self, shape: &[Dim], size: Dim) -> Result<Value> {
        let (dtype, size) = (self.pick(&[DType::I32, DType::I64]), self.known(size));
        self.given(self.filled(dtype, shape, |random| random.usize(..size) as f32), shape)
    }

    /// A weight if its sizes allow, an input, or a view of an input whose elements do not lie in order.
    pub fn operand(&self, dtype: DType, shape: &[Dim]) -> Result<Value> {
        let (g, axes) = (&self.g, (0..shape.len()).collect_vec());
        let (axis, is_fixed) = (self.pick(&axes), shape.iter().all(|size| size.as_int().is_some()));
        match self.pick(&[0, 0, 1, 2, 3, 4, 4]) {
            0 if is_fixed && !self.inputs.borrow().is_empty() => self.weight(dtype, shape),
            1 => {
                let mut order = axes;
                order.swap(axis, shape.len() - 1);
                g.transpose(self.input(dtype, &order.iter().map(|&at| shape[at]).collect_vec())?, &order)
            }
            2 => g.reverse(self.input(dtype, shape)?, &[axis]),
            3 if shape[axis].as_int().is_some() => {
                let (mut sizes, mut starts, mut strides) =
                    (shape.to_vec(), vec![Dim::ZERO; shape.len()], vec![1; shape.len()]);
                (starts[axis], strides[axis]) = (Dim::ONE, self.pick(&[1, 2]));
                sizes[axis] = shape[axis] * strides[axis];
                let whole = sizes.iter().zip(&starts).map(|(&size, &start)| size + start).collect_vec();
                g.push(Slice { input: self.input(dtype, &whole)?, starts, sizes, strides })
            }
            _ => self.input(dtype, shape),
        }
    }

    /// An operand that broadcasts to `x`.
    pub fn companion(&self, x: Value) -> Result<Value> {
        // A size that is a formula cannot be an input's.
        let own = |&size: &Dim| {
            let is_plain = size.as_int().is_some() || size.as_symbol().is_some();
            if is_plain { self.pick(&[size, size, Dim::ONE]) } else { Dim::ONE }
        };
        self.operand(self.g.dtype(x), &self.g.shape(x).iter().map(own).collect_vec())
    }

    /// Up to three element-wise steps, which fuse with what comes before.
    pub fn epilogue(&self, x: Value) -> Result<Vec<Value>> {
        let g = &self.g;
        let step = |x, _| match self.pick(&[0, 0, 1, 2, 3]) {
            0 => g.add(x, self.companion(x)?),
            1 => g.max(x, 0),
            2 => g.select(g.greater(self.companion(x)?, 1)?, x, 1),
            _ => g.min(x, self.companion(x)?),
        };
        Ok(vec![(0..self.pick(&[0, 1, 2, 3])).try_fold(x, step)?])
    }
}
