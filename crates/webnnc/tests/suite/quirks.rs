//! Each quirk still exists: without its remedy the browser fails a graph that it passes with it.
//!
//! Core ML's cannot be run, and have cases among the legalizer's own tests.
//! When a new browser makes a row fail here, its fault is gone: mark it with the last version that has it.

use serde_json::json;
use webnnc_browser::Browser;
use webnnc_ir::op::*;
use webnnc_ir::{
    Bindings, Builder, DType, Dialect, Dim, Graph, NamedTensors, Port, Result, Tensor, Value, dims, eval,
};
use webnnc_webnn::{Quirk, Quirks, Seen, Target};

use crate::support::*;

/// A graph under construction, and the inputs to run it on.
struct Case<'a> {
    g: &'a Builder<'a>,
    inputs: std::cell::RefCell<NamedTensors>,
}

impl Case<'_> {
    fn given(&self, tensor: Tensor) -> Result<Value> {
        let name = format!("x{}", self.inputs.borrow().len());
        let input = self.g.input(&name, tensor.ty());
        self.inputs.borrow_mut().insert(name, tensor);
        input
    }

    fn floats(&self, values: &[f32]) -> Result<Value> {
        self.given(Tensor::vector(values.to_vec()))
    }

    fn input(&self, shape: &[usize]) -> Result<Value> {
        self.given(random(shape, self.g.node_count() as u64))
    }

    fn weight(&self, shape: &[usize]) -> Result<Value> {
        self.g.constant(random(shape, self.g.node_count() as u64))
    }

    /// One scale and zero point for a tensor of this rank.
    fn parameters(&self, rank: usize, scale: f64, dtype: DType, zero: i32) -> Result<[Value; 2]> {
        let g = self.g;
        Ok([g.with_rank(g.scalar(DType::F32, scale)?, rank)?, g.with_rank(g.scalar(dtype, zero)?, rank)?])
    }

    fn quantize(&self, x: Value, scale: f64, dtype: DType, zero: i32) -> Result<Value> {
        let [scale, zero] = self.parameters(self.g.rank(x), scale, dtype, zero)?;
        self.g.push(QuantizeLinear::new(x, scale, zero))
    }

    fn dequantize(&self, x: Value, scale: f64, zero: i32) -> Result<Value> {
        let [scale, zero] = self.parameters(self.g.rank(x), scale, self.g.dtype(x), zero)?;
        self.g.push(DequantizeLinear::new(x, scale, zero))
    }

    /// Dequantized bytes.
    fn real_input(&self, shape: &[usize], dtype: DType, scale: f64) -> Result<Value> {
        self.dequantize(self.given(bytes(shape, 1).cast(dtype))?, scale, 0)
    }
}

fn bytes(shape: &[usize], seed: u64) -> Tensor {
    let mut random = fastrand::Rng::with_seed(seed);
    Tensor::new(shape, (0..shape.iter().product()).map(|_| random.i8(-9..10)).collect())
}

/// The outputs of a graph that meets the quirk.
fn meet(quirk: Quirk, case: &Case) -> Result<Vec<Value>> {
    let (g, one) = (case.g, Dim::ONE);
    let pool = |kind, x, size: i64| Pool2d { layout: Layout::Nhwc, ..Pool2d::new(kind, x, [size.into(); 2]) };
    let conv = |x, filter| Conv2d {
        input_layout: Layout::Nhwc,
        filter_layout: FilterLayout::Ohwi,
        ..Conv2d::new(x, filter)
    };
    let indices = |shape: &[usize], values: &[i32]| Tensor::new(shape, values.to_vec());
    let output = match quirk {
        Quirk::SoftmaxAxis => {
            let softmax = g.softmax(g.transpose(case.input(&[2, 3, 4, 5])?, &[0, 3, 1, 2])?, 1)?;
            g.transpose(softmax, &[0, 2, 3, 1])
        }
        Quirk::PoolPadding => {
            g.push(Pool2d { padding: [one; 4], ..pool(PoolKind::Average, case.input(&[1, 4, 4, 1])?, 2) })
        }
        Quirk::PoolDilations => {
            g.push(Pool2d { dilations: [2, 2], ..pool(PoolKind::Max, case.input(&[1, 4, 4, 1])?, 2) })
        }
        Quirk::ConvTransposeOptions => {
            let (x, filter) = (case.input(&[1, 2, 3, 3])?, case.weight(&[2, 1, 2, 2])?);
            g.push(ConvTranspose2d { groups: 2, ..ConvTranspose2d::new(x, filter) })
        }
        Quirk::ResampleTies => {
            let x = case.input(&[1, 4, 4, 1])?;
            g.push(Resample2d { sizes: Some([2.into(); 2]), axes: [1, 2], ..Resample2d::new(x) })
        }
        Quirk::LongWindowStride => g.push(Conv2d {
            strides: [5, 5],
            ..conv(case.input(&[1, 3, 3, 1])?, case.weight(&[1, 2, 2, 1])?)
        }),
        Quirk::LongSliceStride => {
            g.push(Slice { strides: vec![3], ..Slice::new(case.input(&[4])?, vec![one], dims![2]) })
        }
        Quirk::EdgePadding => {
            g.push(Pad { mode: PadMode::Edge, ..Pad::new(case.input(&[3])?, dims![2], vec![one]) })
        }
        Quirk::TriangularInfinity => {
            g.push(Triangular::new(case.given(Tensor::new([2, 2], vec![f32::NEG_INFINITY; 4]))?))
        }
        Quirk::ElementIndices => {
            g.gather_elements(case.input(&[2, 2])?, case.given(indices(&[2, 1], &[1, 0]))?, 1)
        }
        Quirk::ScatterRepeats => g.push(ScatterND::new(
            case.input(&[3])?,
            g.constant(indices(&[2, 1], &[1, 1]))?,
            case.input(&[2])?,
        )),
        Quirk::ScatterUint32 => {
            let words = |values: &[u32]| case.given(Tensor::vector(values.to_vec()));
            g.push(ScatterND::new(words(&[1, 2, 3])?, case.given(indices(&[1, 1], &[1]))?, words(&[9])?))
        }
        Quirk::HighRankIndices => {
            g.gather(case.input(&[3])?, case.given(indices(&[1, 2, 1, 2, 1], &[2, 0, 1, 1]))?, 0)
        }
        Quirk::ArgKeepDimensions => {
            let x = case.input(&[3, 3])?;
            let peaks = g.push(ArgMinMax { keep_dimensions: true, ..ArgMinMax::new(ArgKind::Max, x, 1) })?;
            g.add(g.cast(peaks, DType::F32)?, x)
        }
        Quirk::RanksAboveSix => g.sum_over(case.input(&[2; 7])?, &[1, 3, 5]),
        Quirk::RankFour => g.greater(case.input(&[2; 5])?, case.input(&[2, 1, 2, 1, 2])?),
        Quirk::SoftplusRange => g.log(g.softplus(case.floats(&[100.0, -20.0, -12.0, -5.0, 0.0])?)?),
        Quirk::LogSumExpOverflow => {
            g.reduce(ReduceKind::LogSumExp, case.floats(&[100.0, 100.0])?, &[0], true)
        }
        Quirk::LogSaturation => g.log(case.floats(&[f32::MAX, f32::INFINITY, 2.0, 0.0, -1.0])?),
        Quirk::LostNan => {
            let x = case.floats(&[f32::NAN, 1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0])?;
            let images = g.reshape(x, &dims![2, 2, 2, 1])?;
            let reduced = [ReduceKind::Max, ReduceKind::Min, ReduceKind::LogSum, ReduceKind::LogSumExp];
            let results = [g.exp(x), g.log(x), g.softplus(x), g.max(x, 2), g.min(x, 2)]
                .into_iter()
                .chain(reduced.map(|kind| g.reduce(kind, images, &[1, 2], false)))
                .chain(PoolKind::ALL.iter().map(|&kind| g.push(pool(kind, images, 2))));
            return results.map(|result| g.is_nan(result?)).collect();
        }
        Quirk::MeanByReciprocal => {
            let ones = case.given(Tensor::new([1, 41, 1, 1], vec![1_f32; 41]))?;
            let pooled = Pool2d { window_dimensions: [41.into(), one], ..pool(PoolKind::Average, ones, 1) };
            return Ok(vec![g.floor(g.mean_over(ones, &[1])?)?, g.floor(g.push(pooled)?)?]);
        }
        Quirk::LongSums => g.mean_over(g.expand(case.floats(&[0.1])?, &dims![1 << 18])?, &[0]),
        Quirk::WidenedConstantOutput => {
            let widened = g.cast(g.constant(random(&[2000], 1).cast(DType::F16))?, DType::F32)?;
            return Ok(vec![widened, g.neg(case.input(&[3])?)?]);
        }
        Quirk::CastOutOfRange => g.cast(case.floats(&[300.0, -200.0])?, DType::I8),
        Quirk::AliasedIntegers => {
            let integers = |shape: &[usize], seed| bytes(shape, seed).cast(DType::I32);
            let (x, row) = (case.given(integers(&[144], 1))?, g.constant(integers(&[6], 2))?);
            let sums = g.reduce(ReduceKind::Sum, case.given(integers(&[144, 4], 3))?, &[1], true)?;
            let shared = g.add(g.mul(x, 3)?, g.flatten(sums, &[])?)?;
            let direct = g.sub(x, shared)?;
            let through_reshape = g.sub(row, g.reshape(shared, &dims![24, 6])?)?;
            g.add(direct, g.flatten(through_reshape, &[])?)
        }
        Quirk::LongRecurrence => {
            let (x, weight, bias) =
                (case.input(&[2000, 1, 1])?, case.weight(&[1, 4, 1])?, Some(case.weight(&[1, 4])?));
            g.push(Lstm { bias, recurrent_bias: bias, ..Lstm::new(x, weight, weight, 2000.into(), one) })
        }
        Quirk::SharedOutput => return Ok(vec![g.neg(case.input(&[2])?)?; 2]),
        Quirk::QuantizeTies => {
            let (scales, zeros) = (Tensor::new([2, 1], vec![1_f32, 2.0]), Tensor::new([2, 1], vec![0_i8; 2]));
            let ties = g.abs(case.given(Tensor::new([2, 2], vec![0.5_f32, 2.5, 1.0, 5.0]))?)?;
            g.push(QuantizeLinear::new(ties, g.constant(scales)?, g.constant(zeros)?))
        }
        Quirk::QuantizeByReciprocal => {
            let ties: Vec<f32> = (0..100_u8).map(|step| (f32::from(step) + 0.5) * 41.0).collect();
            case.quantize(case.floats(&ties)?, 41.0, DType::I8, 0)
        }
        Quirk::SkippedRescale => {
            let peaks = g.max_over(case.real_input(&[4, 4], DType::I8, 1.0)?, &[1])?;
            case.quantize(peaks, 0.25, DType::I8, 0)
        }
        Quirk::RoughKernels => {
            let x = case.dequantize(case.given(Tensor::new([1, 4], vec![3_u8, 9, 1, 6]))?, 0.25, 0)?;
            case.quantize(g.softmax(x, 1)?, 0.01, DType::U8, 10)
        }
        Quirk::ScalesAxis => {
            let (scales, zeros) =
                (Tensor::new([1, 1, 1, 3], vec![1_f32, 2.0, 4.0]), Tensor::new([1, 1, 1, 3], vec![0_i8; 3]));
            let integers = g.constant(bytes(&[3, 1, 1, 3], 2))?;
            let filter = g.push(DequantizeLinear::new(integers, g.constant(scales)?, g.constant(zeros)?))?;
            let product = g.push(conv(case.real_input(&[1, 2, 2, 3], DType::I8, 1.0)?, filter))?;
            case.quantize(product, 7.0, DType::I8, 0)
        }
        Quirk::AsymmetricWeights => {
            let weight = case.dequantize(case.given(bytes(&[4, 8], 2))?, 1.0, 3)?;
            let product =
                Gemm { b_transpose: true, ..Gemm::new(case.real_input(&[2, 8], DType::I8, 1.0)?, weight) };
            case.quantize(g.push(product)?, 7.0, DType::I8, 0)
        }
        Quirk::FloatFilter => {
            let x = case.real_input(&[1, 2, 3, 2], DType::I8, 1.0)?;
            let filter = case.given(bytes(&[2, 2, 2, 2], 2).cast(DType::F32))?;
            let bias = case.dequantize(g.constant(Tensor::vector(vec![1_i32, 2]))?, 1.0, 0)?;
            case.quantize(g.push(Conv2d { bias: Some(bias), ..Conv2d::new(x, filter) })?, 7.0, DType::I8, 0)
        }
        Quirk::ExpandedWeights
        | Quirk::LargeWorkspace
        | Quirk::ReflectionAxes
        | Quirk::ComputedParameters
        | Quirk::NormalizedAxesApart => unreachable!(),
    };
    Ok(vec![output?])
}

fn example(quirk: Quirk) -> (Graph, NamedTensors) {
    let g = Builder::new(Dialect::Extended);
    let case = Case { g: &g, inputs: Default::default() };
    let outputs = meet(quirk, &case).unwrap_or_else(|error| panic!("{quirk:?}: {error}"));
    let inputs = case.inputs.take();
    let ports =
        outputs.into_iter().enumerate().map(|(index, value)| Port { name: format!("y{index}"), value });
    (g.finish(ports.collect()), inputs)
}

/// A module of this size would be slow to write and to evaluate, so the page makes the graph itself.
const EXPAND_600_MB: &str = "
    const b = new MLGraphBuilder(await navigator.ml.createContext());
    let x = b.input('x', { dataType: 'float32', shape: [1, 1024] });
    for (let layer = 0; layer < 144; layer++) {
        const integers = b.constant({ dataType: 'int8', shape: [32768, 32] }, new Int8Array(1 << 20));
        const scales = b.constant({ dataType: 'float32', shape: [32768, 1] }, new Float32Array(32768));
        x = b.gemm(x, b.reshape(b.mul(b.cast(integers, 'float32'), scales), [1024, 1024]), { bTranspose: true });
    }
    await b.build({ x });";

/// With its remedy there is no module to run. Building is enough to crash.
const HOLD_1_GIB: &str = "
    const b = new MLGraphBuilder(await navigator.ml.createContext());
    const side = (name, shape) => b.input(name, { dataType: 'float32', shape });
    const table = b.add(side('column', [16384, 1]), side('row', [1, 16384]));
    await b.build({ y: b.slice(table, [0, 0], [1, 1]) });";

/// The page's own script, for a quirk that no small module shows.
fn crashing_script(quirk: Quirk) -> Option<&'static str> {
    match quirk {
        Quirk::ExpandedWeights => Some(EXPAND_600_MB),
        Quirk::LargeWorkspace => Some(HOLD_1_GIB),
        _ => None,
    }
}

/// What goes wrong with the quirk's example when these quirks are worked around.
fn trouble(browser: &mut Browser, quirk: Quirk, quirks: Quirks) -> Option<String> {
    let target = match quirk {
        // `portable` has neither that type, nor those ranks, nor that layout.
        Quirk::ScatterUint32 | Quirk::RanksAboveSix | Quirk::FloatFilter => {
            let mut limits = browser.limits("cpu").unwrap();
            limits["preferredInputLayout"] = "nchw".into();
            Target::from_json_with(&limits.to_string(), quirks).unwrap()
        }
        _ => Target::portable_with(quirks),
    };
    let (graph, inputs) = example(quirk);
    let module = compiled(&graph, &target).unwrap_or_else(|error| panic!("{quirk:?}: {error}"));
    match run_module(browser, module.path(), &Bindings::new(), &inputs) {
        Ok(outputs) => difference(&outputs, &eval::run(&graph, &inputs).unwrap()),
        Err(error) => Some(error.to_string()),
    }
}

#[test]
fn every_quirk_is_still_there_and_its_remedy_works() {
    let mut browser = browser();
    let agent = browser.script("".as_ref(), "return navigator.userAgent", json!(null)).unwrap();
    let is_147 = agent.as_str().unwrap().contains("Chrome/147.");
    let filter = std::env::var("WEBNNC_CASES").unwrap_or_default();
    let mut failures = Vec::new();
    for &quirk in Quirk::ALL.iter().filter(|quirk| format!("{quirk:?}").contains(&filter)) {
        let seen = quirk.description().seen;
        if let Some(script) = crashing_script(quirk) {
            let outcome = browser.script("".as_ref(), script, json!(null));
            let crashes = outcome.as_ref().is_err_and(|error| error.message().contains("crashed"));
            failures.extend((!crashes && !is_147).then(|| format!("{quirk:?}: {outcome:?}")));
            continue;
        }
        if seen == Seen::CoreMlSource {
            continue;
        }
        let with_remedy = trouble(&mut browser, quirk, Quirks::ALL);
        failures.extend(with_remedy.map(|trouble| format!("{quirk:?}: with its remedy, {trouble}")));
        let without_remedy = trouble(&mut browser, quirk, Quirks::ALL.without(quirk));
        println!("{quirk:?}: {without_remedy:?}");
        let is_as_described = match seen {
            Seen::Chromium147 => without_remedy.is_some() == is_147,
            // Some faults are newer than that version.
            _ => without_remedy.is_some() || is_147,
        };
        if !is_as_described {
            failures.push(format!(
                "{quirk:?}: without its remedy, {}",
                without_remedy.as_deref().unwrap_or("all is well")
            ));
        }
    }
    assert!(failures.is_empty(), "\n{}", failures.join("\n"));
}
