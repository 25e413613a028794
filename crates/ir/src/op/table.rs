//! Every operator, described once: WebNN's, with the IDL's field names in snake case, then the composites.

use std::hash::{Hash, Hasher};

use super::describe::{camel_case, operators, parameter, words};
use super::{Arg, Field, Leaf, Number, Parameter, Place, Role, Signature, Trait, read, unless_default};
use crate::{DType, Dim, Region, Result, Type, Value, bail};

words! {
    UnaryKind {
        Abs = "abs", Ceil = "ceil", Cos = "cos", Erf = "erf", Exp = "exp", Floor = "floor", Gelu = "gelu",
        HardSwish = "hardSwish", Identity = "identity", Log = "log", Neg = "neg", Reciprocal = "reciprocal",
        Relu = "relu", RoundEven = "roundEven", Sigmoid = "sigmoid", Sign = "sign", Sin = "sin",
        Softplus = "softplus", Softsign = "softsign", Sqrt = "sqrt", Tan = "tan", Tanh = "tanh",
    }
    BinaryKind { Add = "add", Sub = "sub", Mul = "mul", Div = "div", Max = "max", Min = "min", Pow = "pow" }
    CompareKind {
        Equal = "equal", NotEqual = "notEqual", Greater = "greater", GreaterOrEqual = "greaterOrEqual",
        Lesser = "lesser", LesserOrEqual = "lesserOrEqual",
    }
    LogicalKind { And = "logicalAnd", Or = "logicalOr", Xor = "logicalXor" }
    PredicateKind { Not = "logicalNot", IsNaN = "isNaN", IsInfinite = "isInfinite" }
    ReduceKind {
        L1 = "reduceL1", L2 = "reduceL2", LogSum = "reduceLogSum", LogSumExp = "reduceLogSumExp",
        Max = "reduceMax", Mean = "reduceMean", Min = "reduceMin", Product = "reduceProduct",
        Sum = "reduceSum", SumSquare = "reduceSumSquare",
    }
    ArgKind { Min = "argMin", Max = "argMax" }
    PoolKind { Average = "averagePool2d", L2 = "l2Pool2d", Max = "maxPool2d" }
    RemainderKind { Floored = "flooredRemainder", Truncated = "truncatedRemainder" }
    BitwiseKind {
        And = "bitwiseAnd", Or = "bitwiseOr", Xor = "bitwiseXor", ShiftLeft = "shiftLeft",
        ShiftRight = "shiftRight",
    }

    Layout { Nchw = "nchw", Nhwc = "nhwc" }
    FilterLayout { Oihw = "oihw", Hwio = "hwio", Ohwi = "ohwi", Ihwo = "ihwo" }
    TransposedFilterLayout { Iohw = "iohw", Hwoi = "hwoi", Ohwi = "ohwi" }
    Rounding { Floor = "floor", Ceil = "ceil" }
    PadMode { Constant = "constant", Edge = "edge", Reflection = "reflection" }
    Interpolation { Nearest = "nearest-neighbor", Linear = "linear" }
    Activation { Relu = "relu", Sigmoid = "sigmoid", Tanh = "tanh" }
    Direction { Forward = "forward", Backward = "backward", Both = "both" }
    GruLayout { Zrn = "zrn", Rzn = "rzn" }
    LstmLayout { Iofg = "iofg", Ifgo = "ifgo" }
    Reduction { None = "none", Add = "add", Mul = "mul", Min = "min", Max = "max" }
}

const GRU_ACTIVATIONS: [Activation; 2] = [Activation::Sigmoid, Activation::Tanh];
const LSTM_ACTIVATIONS: [Activation; 3] = [Activation::Sigmoid, Activation::Tanh, Activation::Tanh];

operators! {
    Unary<UnaryKind>: Elementwise (input: Value) {}
    Binary<BinaryKind>: Elementwise (a: Value, b: Value) {}
    Compare<CompareKind>: Elementwise (a: Value, b: Value) {}
    Logical<LogicalKind>: Elementwise (a: Value, b: Value) {}
    Predicate<PredicateKind>: Elementwise (a: Value) {}
    Where = "where": Elementwise (condition: Value as Condition, true_value: Value, false_value: Value) {}
    Cast = "cast": Elementwise (input: Value, data_type: DType) {}
    Clamp = "clamp": Elementwise (input: Value) {
        min_value: Option<Number> = None,
        max_value: Option<Number> = None,
    }
    Elu = "elu": Elementwise (input: Value) { alpha: f64 = 1.0 }
    HardSigmoid = "hardSigmoid": Elementwise (input: Value) { alpha: f64 = 0.2, beta: f64 = 0.5 }
    LeakyRelu = "leakyRelu": Elementwise (input: Value) { alpha: f64 = 0.01 }
    Linear = "linear": Elementwise (input: Value) { alpha: f64 = 1.0, beta: f64 = 0.0 }
    Prelu = "prelu": Elementwise (input: Value, slope: Value) {}
    /// `scale` and `zero_point` have the input's rank, and each of their sizes divides the input's.
    QuantizeLinear = "quantizeLinear" (input: Value, scale: Value, zero_point: Value as ResultTyped) {}
    DequantizeLinear = "dequantizeLinear" (input: Value, scale: Value as ResultTyped, zero_point: Value) {}

    Reduce<ReduceKind> (input: Value) [axes: Vec<usize>] { keep_dimensions: bool = false }
    /// Ties go to the first index.
    ArgMinMax<ArgKind> (input: Value, axis: usize) {
        keep_dimensions: bool = false,
        output_data_type: DType = DType::I32,
    }
    CumulativeSum = "cumulativeSum" (input: Value, axis: usize) {
        exclusive: bool = false,
        reversed: bool = false,
    }
    Softmax = "softmax" (input: Value, axis: usize) {}
    BatchNormalization = "batchNormalization" (input: Value, mean: Value, variance: Value) {
        scale: Option<Value> = None,
        bias: Option<Value> = None,
        axis: usize = 1,
        epsilon: f64 = 1e-5,
    }
    InstanceNormalization = "instanceNormalization" (input: Value) {
        scale: Option<Value> = None,
        bias: Option<Value> = None,
        epsilon: f64 = 1e-5,
        layout: Layout = Layout::Nchw,
    }
    /// `scale` and `bias` have the sizes of `axes`, in that order.
    LayerNormalization = "layerNormalization" (input: Value) [axes: Vec<usize>] {
        scale: Option<Value> = None,
        bias: Option<Value> = None,
        epsilon: f64 = 1e-5,
    }

    Matmul = "matmul" (a: Value, b: Value) {}
    Gemm = "gemm" (a: Value, b: Value) {
        c: Option<Value> = None,
        alpha: f64 = 1.0,
        beta: f64 = 1.0,
        a_transpose: bool = false,
        b_transpose: bool = false,
    }
    /// `padding` is top, bottom, left, right, here and below.
    Conv2d = "conv2d" (input: Value, filter: Value) {
        padding: [Dim; 4] = [Dim::ZERO; 4],
        strides: [usize; 2] = [1, 1],
        dilations: [usize; 2] = [1, 1],
        groups: usize = 1,
        input_layout: Layout = Layout::Nchw,
        filter_layout: FilterLayout = FilterLayout::Oihw,
        bias: Option<Value> = None,
    }
    /// The builder turns `output_sizes` into `output_padding`.
    ConvTranspose2d = "convTranspose2d" (input: Value, filter: Value) {
        padding: [Dim; 4] = [Dim::ZERO; 4],
        strides: [usize; 2] = [1, 1],
        dilations: [usize; 2] = [1, 1],
        output_padding: [Dim; 2] = [Dim::ZERO; 2],
        output_sizes: Option<[Dim; 2]> = None,
        groups: usize = 1,
        input_layout: Layout = Layout::Nchw,
        filter_layout: TransposedFilterLayout = TransposedFilterLayout::Iohw,
        bias: Option<Value> = None,
    }
    /// Padding takes no part in a window, nor in an average's count. The builder turns
    /// `output_shape_rounding` and `output_sizes` into end padding.
    Pool2d<PoolKind> (input: Value) [window_dimensions: [Dim; 2]] {
        padding: [Dim; 4] = [Dim::ZERO; 4],
        strides: [usize; 2] = [1, 1],
        dilations: [usize; 2] = [1, 1],
        layout: Layout = Layout::Nchw,
        output_shape_rounding: Rounding = Rounding::Floor,
        output_sizes: Option<[Dim; 2]> = None,
    }
    /// The builder turns `scales` into `sizes`.
    Resample2d = "resample2d" (input: Value) {
        mode: Interpolation = Interpolation::Nearest,
        scales: [f64; 2] = [1.0, 1.0],
        sizes: Option<[Dim; 2]> = None,
        axes: [usize; 2] = [2, 3],
    }

    Reshape = "reshape": MovesData (input: Value, new_shape: Vec<Dim>) {}
    Expand = "expand": MovesData (input: Value, new_shape: Vec<Dim>) {}
    Transpose = "transpose": MovesData (input: Value) [permutation: Vec<usize>] {}
    Reverse = "reverse": MovesData (input: Value) [axes: Vec<usize>] {}
    /// `sizes` are spans of the input, before striding. Empty `strides` mean all ones.
    Slice = "slice": MovesData (input: Value, starts: Vec<Dim>, sizes: Vec<Dim>) {
        strides: Vec<usize> = Vec::new(),
    }
    Split = "split": MovesData, ReturnsList (input: Value, splits: Vec<Dim>) { axis: usize = 0 }
    Concat = "concat": MovesData (inputs: Vec<Value>, axis: usize) {}
    Tile = "tile": MovesData (input: Value, repetitions: Vec<Dim>) {}
    Pad = "pad" (input: Value, beginning_padding: Vec<Dim>, ending_padding: Vec<Dim>) {
        mode: PadMode = PadMode::Constant,
        value: Number = Number::Float(0.0),
    }
    Triangular = "triangular" (input: Value) { upper: bool = true, diagonal: Dim = Dim::ZERO }

    /// Negative indices count from the end, and those out of range are clamped, here and below.
    Gather = "gather": MovesData (input: Value, indices: Value as Indices) { axis: usize = 0 }
    GatherElements = "gatherElements": MovesData (input: Value, indices: Value as Indices) { axis: usize = 0 }
    GatherND = "gatherND": MovesData (input: Value, indices: Value as Indices) {}
    ScatterElements = "scatterElements": MovesData (
        input: Value, indices: Value as Indices, updates: Value
    ) { axis: usize = 0 }
    ScatterND = "scatterND": MovesData (input: Value, indices: Value as Indices, updates: Value) {}

    Gru = "gru": ReturnsList (
        input: Value, weight: Value, recurrent_weight: Value, steps: Dim, hidden_size: Dim
    ) {
        bias: Option<Value> = None,
        recurrent_bias: Option<Value> = None,
        initial_hidden_state: Option<Value> = None,
        reset_after: bool = true,
        return_sequence: bool = false,
        direction: Direction = Direction::Forward,
        layout: GruLayout = GruLayout::Zrn,
        activations: [Activation; 2] = GRU_ACTIVATIONS,
    }
    GruCell = "gruCell" (
        input: Value, weight: Value, recurrent_weight: Value, hidden_state: Value, hidden_size: Dim
    ) {
        bias: Option<Value> = None,
        recurrent_bias: Option<Value> = None,
        reset_after: bool = true,
        layout: GruLayout = GruLayout::Zrn,
        activations: [Activation; 2] = GRU_ACTIVATIONS,
    }
    Lstm = "lstm": ReturnsList (
        input: Value, weight: Value, recurrent_weight: Value, steps: Dim, hidden_size: Dim
    ) {
        bias: Option<Value> = None,
        recurrent_bias: Option<Value> = None,
        peephole_weight: Option<Value> = None,
        initial_hidden_state: Option<Value> = None,
        initial_cell_state: Option<Value> = None,
        return_sequence: bool = false,
        direction: Direction = Direction::Forward,
        layout: LstmLayout = LstmLayout::Iofg,
        activations: [Activation; 3] = LSTM_ACTIVATIONS,
    }
    LstmCell = "lstmCell": ReturnsList (
        input: Value, weight: Value, recurrent_weight: Value, hidden_state: Value, cell_state: Value,
        hidden_size: Dim
    ) {
        bias: Option<Value> = None,
        recurrent_bias: Option<Value> = None,
        peephole_weight: Option<Value> = None,
        layout: LstmLayout = LstmLayout::Iofg,
        activations: [Activation; 3] = LSTM_ACTIVATIONS,
    }

    // Composites. No graph file and no graph in WebNN's dialect holds one.

    /// What is left of `a` after dividing by `b`, exactly. A floored remainder has the sign of `b`, and a
    /// truncated one that of `a`. An integer divided by 0 leaves 0.
    Remainder<RemainderKind>: Composite, Elementwise (a: Value, b: Value) {}
    /// On two's complement. A right shift of a signed type copies the sign. An amount that is negative, or
    /// not less than the type's width, shifts every bit out.
    Bitwise<BitwiseKind>: Composite, Elementwise (a: Value, b: Value) {}
    /// The same bits as another type of the same width.
    BitCast = "bitCast": Composite, Elementwise (input: Value, data_type: DType) {}
    /// The `k` largest or smallest elements along an axis, in order, and their int64 indices. Ties go to the
    /// lower index, and NaN is the greatest.
    TopK = "topK": Composite, ReturnsList (input: Value, k: Dim, axis: usize) { largest: bool = true }
    /// Applies `updates`, `[N, C]`, one after another to the rows of `input`, `[R, C]`, that `rows`, `[N]`,
    /// numbers from 0. Without a reduction, the last update to a row stays.
    ScatterRows = "scatterRows": Composite (input: Value, rows: Value as Indices, updates: Value) {
        reduction: Reduction = Reduction::None,
    }
    /// `(a - a_zero_point) · (b - b_zero_point)` in int32, for 8-bit operands. A zero point has its operand's
    /// type and rank, and broadcasts to it with size 1 on the axis that is summed.
    IntegerMatmul = "integerMatmul": Composite (
        a: Value, b: Value, a_zero_point: Value, b_zero_point: Value
    ) {}
    /// `input / √(mean(input²) + epsilon) · scale`, in at least float32. `scale` has the sizes of `axes`.
    RmsNormalization = "rmsNormalization": Composite (input: Value) [axes: Vec<usize>] {
        scale: Option<Value> = None,
        epsilon: f64 = 1e-5,
    }
    /// `softmax(query · keyᵀ + mask) · value`, on operands of `[batch, heads, length, width]`. Consecutive
    /// query heads share a key and value head. The mask has rank 4, and broadcasts to the scores.
    /// With `zeroes_nan`, weights that are NaN, as in a row that is wholly masked, count as 0.
    Attention = "attention": Composite (query: Value, key: Value, value: Value) {
        mask: Option<Value> = None,
        zeroes_nan: bool = false,
    }

    // Operators that only a dynamic graph holds. WebNN cannot express them.

    /// Defines `size` as an int64 scalar, saturated to the symbol's range. The result is the input.
    ReadSize = "readSize": Composite, Dynamic (input: Value, size: Dim) {}
    /// Like `expand`, but each open size may turn out to be 1, and stretch.
    Stretch = "stretch": Composite, Dynamic (input: Value, new_shape: Vec<Dim>) {}
    /// The indices, or an error if one lies outside `-size..size`.
    CheckIndices = "checkIndices": Composite, Dynamic (indices: Value as Indices, size: Dim) {}
    /// The int64 positions of the first `count` true elements of a vector.
    Nonzero = "nonzero": Composite, Dynamic (mask: Value as Condition, count: Dim) {}
    /// Greedy non-maximum suppression of `boxes`, `[batch, count, 4]` with the lower coordinates first, by
    /// `scores`, `[batch, classes, count]`. The result has the numbers of the boxes kept, and then -1s.
    Suppress = "suppress": Composite, Dynamic (
        boxes: Value, scores: Value, limit: Value, overlap: Value, threshold: Value
    ) {}
    /// Uniform float32s from 0 up to 1. `stream` tells one such node from another.
    Random = "random": Composite, Dynamic (shape: Vec<Dim>, stream: String) {}
    /// Runs one branch. `inputs` are the first's and then the second's. The results define `sizes`.
    If = "if": Composite, Dynamic, ReturnsList (
        condition: Value as Condition, inputs: Vec<Value>, branches: [Region; 2], types: Vec<Type>, sizes: Vec<Dim>
    ) {}
    /// The body gives whether to go on, the next values of the first `carried` inputs, and rows to stack.
    /// The first of `sizes` counts the trips, and the others are those that the trips change.
    Loop = "loop": Composite, Dynamic, ReturnsList (
        condition: Value as Condition, inputs: Vec<Value>, body: Region, limit: Dim, carried: usize,
        types: Vec<Type>, sizes: Vec<Dim>
    ) {}
    /// An error, in place of a branch that no sizes suit.
    Fail = "fail": Composite, Dynamic, ReturnsList (message: String, types: Vec<Type>) {}
}
