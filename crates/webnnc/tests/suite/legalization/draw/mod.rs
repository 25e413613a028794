//! A random call of one operator. Operands and options are drawn loosely, until the builder accepts them.

mod arithmetic;
mod layers;
mod movement;

use std::cell::RefCell;
use std::fmt::Debug;
use std::ops::RangeInclusive;
use std::str::FromStr;

use fastrand::Rng;
use itertools::Itertools;
use webnnc_ir::DType::*;
use webnnc_ir::op::*;
use webnnc_ir::{Builder, DType, Dialect, Dim, Graph, NamedTensors, Port, Result, Tensor, Value, ensure};

const FLOATS: &[DType] = &[F32, F32, F32, F16, F64];
const SIGNED: &[DType] = &[F32, F16, F64, I8, I16, I32, I64];
const NUMBERS: &[DType] = &[F32, F16, F64, I8, U8, I16, U16, I32, I64];
const ANY: &[DType] = &[F32, F16, F64, I8, U8, I16, U16, I32, U32, I64, U64, Bool];

/// A graph of one call, and its inputs.
pub fn call(name: &str, seed: u64) -> (Graph, NamedTensors) {
    let mut random =
        Rng::with_seed(name.bytes().fold(seed, |hash, byte| hash.wrapping_mul(31) ^ u64::from(byte)));
    let attempt = |_| {
        let (g, random) = (Builder::verbatim(Dialect::Extended), RefCell::new(random.fork()));
        let draw = Draw { g, random, inputs: RefCell::default() };
        let results = draw.g.push_all(draw.operator(name).ok()?).ok()?;
        let has_elements = !draw.g.ty(results[0]).is_empty();
        let outputs =
            results.into_iter().enumerate().map(|(at, value)| Port { name: format!("y{at}"), value });
        has_elements.then(|| (draw.g.finish(outputs.collect()), draw.inputs.into_inner()))
    };
    (0..1000).find_map(attempt).unwrap_or_else(|| panic!("no call of {name} is valid"))
}

struct Draw {
    g: Builder<'static>,
    random: RefCell<Rng>,
    inputs: RefCell<NamedTensors>,
}

fn dims(sizes: &[usize]) -> Vec<Dim> {
    sizes.iter().map(|&size| size.into()).collect()
}

impl Draw {
    fn int(&self, range: RangeInclusive<usize>) -> usize {
        self.random.borrow_mut().usize(range)
    }

    fn flag(&self) -> bool {
        self.int(0..=1) == 1
    }

    fn pick<T: Copy>(&self, items: &[T]) -> T {
        items[self.int(0..=items.len() - 1)]
    }

    fn word<T: FromStr<Err: Debug>>(&self, words: &str) -> T {
        self.pick(&words.split(' ').collect_vec()).parse().unwrap()
    }

    fn several<T: From<usize>, const N: usize>(&self, range: RangeInclusive<usize>) -> [T; N] {
        std::array::from_fn(|_| self.int(range.clone()).into())
    }

    fn shape(&self, ranks: RangeInclusive<usize>) -> Vec<usize> {
        (0..self.int(ranks)).map(|_| self.int(1..=3)).collect()
    }

    /// A shape of any rank from `least`, which is now and then empty.
    fn any_shape(&self, least: usize) -> Vec<usize> {
        self.shape(least..=7).into_iter().map(|size| if self.int(0..=15) == 0 { 0 } else { size }).collect()
    }

    fn broadcastable(&self, shape: &[usize]) -> Vec<usize> {
        let skipped = if self.flag() { 0 } else { self.int(0..=shape.len()) };
        shape[skipped..].iter().map(|&size| self.pick(&[1, size, size])).collect()
    }

    fn order(&self, count: usize) -> Vec<usize> {
        let mut order = (0..count).collect_vec();
        self.random.borrow_mut().shuffle(&mut order);
        order
    }

    fn axes(&self, rank: usize) -> Vec<usize> {
        self.order(rank)[..self.int(0..=rank)].to_vec()
    }

    /// An input or a constant.
    fn filled(&self, dtype: DType, shape: &[usize], mut element: impl FnMut() -> f64) -> Result<Value> {
        let tensor = Tensor::new(shape, (0..shape.iter().product()).map(|_| element()).collect()).cast(dtype);
        let mut inputs = self.inputs.borrow_mut();
        if tensor.is_empty() || (!inputs.is_empty() && self.flag()) {
            return self.g.constant(tensor);
        }
        let name = format!("x{}", inputs.len());
        inputs.insert(name.clone(), tensor.clone());
        self.g.input(&name, tensor.ty())
    }

    /// Floats are eighths, so that ties occur and sums are exact. Small integers are large enough to wrap.
    fn operand(&self, dtype: DType, shape: &[usize]) -> Result<Value> {
        let (low, high, unit) = match dtype {
            Bool => (0, 1, 1.0),
            U8 | U16 | U32 | U64 => (0, 200, 1.0),
            _ if dtype.is_float() => (-16, 16, 0.125),
            _ => (-120, 120, 1.0),
        };
        self.filled(dtype, shape, || f64::from(self.random.borrow_mut().i32(low..=high)) * unit)
    }

    fn positive(&self, dtype: DType, shape: &[usize]) -> Result<Value> {
        self.filled(dtype, shape, || self.int(1..=3) as f64)
    }

    fn optional(&self, dtype: DType, shape: &[usize]) -> Result<Option<Value>> {
        self.flag().then(|| self.operand(dtype, shape)).transpose()
    }

    fn operator(&self, name: &str) -> Result<Op> {
        let families =
            [Self::elementwise, Self::reduction, Self::movement, Self::indexing, Self::spatial, Self::layer];
        let op = families.iter().find_map(|family| family(self, name).transpose());
        op.unwrap_or_else(|| self.recurrent(name))
    }
}
