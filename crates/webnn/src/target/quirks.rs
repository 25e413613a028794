//! Where browsers depart from the specification, or from IEEE arithmetic. The legalizer asks a
//! [`Target`](super::Target) for each quirk by name, and every remedy is right under the specification too.

/// The evidence for a quirk.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Seen {
    /// On the CPU back end of the Chromium that the tests run.
    Chromium,
    /// On that of Chromium 147, and no longer.
    Chromium147,
    /// In the source of Chromium's Core ML back end, which the tests cannot run.
    CoreMlSource,
}

/// What the manual says of a quirk.
#[derive(Clone, Copy, Debug)]
pub struct Description {
    pub seen: Seen,
    pub fault: &'static str,
    pub remedy: &'static str,
}

macro_rules! quirks {
    ($($name:ident, $seen:ident: $fault:literal => $remedy:literal;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Quirk {
            $(#[doc = $fault] $name),*
        }

        impl Quirk {
            pub const ALL: &[Self] = &[$(Self::$name),*];

            pub fn description(self) -> Description {
                match self {
                    $(Self::$name => Description { seen: Seen::$seen, fault: $fault, remedy: $remedy }),*
                }
            }
        }
    };
}

quirks! {
    SoftmaxAxis, Chromium: "`softmax` between transposes that cancel runs on the wrong axis"
        => "A reshape to another rank around it";
    PoolPadding, Chromium: "Pools differ on what padding holds and counts"
        => "An explicit `pad`, an unpadded pool, and a correction for averages";
    PoolDilations, Chromium: "Pools take no dilations" => "Slices";
    ConvTransposeOptions, Chromium: "`convTranspose2d` takes no groups or dilations, and few paddings"
        => "Ordinary convolutions; no padding, then a slice";
    ResampleTies, Chromium: "Nearest `resample2d` breaks ties upwards" => "`gather`, unless the factor is whole";
    LongWindowStride, Chromium: "A window's stride or dilation may not be longer than its input"
        => "A shorter one, or with open sizes, padding that no window reaches";
    LongSliceStride, Chromium: "A slice's stride may not be longer than its span"
        => "A shorter one, or with open sizes, `gather`";
    EdgePadding, Chromium: "`pad` has no mode `edge`" => "`gather`";
    TriangularInfinity, Chromium: "`triangular` turns an infinity into NaN" => "`where`";

    ElementIndices, Chromium: "`gatherElements` and `scatterElements` need constant indices"
        => "`gather` and `scatterND` on the flattened tensor";
    ScatterRepeats, Chromium: "`scatterND` adds up the updates for a repeated index"
        => "One update for each index. ONNX's scatters find repeats at run time too";
    ScatterUint32, Chromium: "`scatterND` lists uint32, but fails to build it" => "A wider type";
    HighRankIndices, Chromium147: "Indices of rank 5 lose the context" => "Flat indices";
    ArgKeepDimensions, Chromium147: "`argMin` and `argMax` ignore `keepDimensions`" => "A reshape";
    RanksAboveSix, Chromium: "Ranks of up to 8 are listed, but those above 6 fail to build" => "At most rank 6";
    RankFour, Chromium147: "Comparisons, logic, `pow` and `prelu` stop at rank 4"
        => "Rank 4 for those, under `portable`";

    SoftplusRange, Chromium: "`softplus` overflows, and loses its negative tail" => "A stable form";
    LogSumExpOverflow, Chromium: "`reduceLogSumExp` overflows" => "A stable form";
    LogSaturation, Chromium: "`log` stops growing at 2.4 × 10³⁸, and is finite at infinity"
        => "The logarithm of a quarter, for large arguments";
    LostNan, Chromium: "`exp`, `log`, `softplus`, minima, maxima and pools lose a NaN"
        => "`isNaN` and `where`, upstream of a test for NaN or infinity";
    MeanByReciprocal, Chromium: "Means multiply by the count's reciprocal, so a mean of ones can be below 1"
        => "A sum and a division, where a rounding or a comparison reads it";
    LongSums, Chromium: "Sums, means, norms, softmax, pools and products drift over many terms, by percents at millions"
        => "[Sums in stages](#long-sums-on-webnn)";
    CastOutOfRange, Chromium147: "A float that is out of range wraps in a cast, where later versions saturate"
        => "A `clamp` first";
    AliasedIntegers, Chromium: "Integer arithmetic can overwrite a value that is also read through a reshape"
        => "A copy first";
    LongRecurrence, Chromium: "`lstm` and `gru` crash the page from about 1,500 steps in one graph"
        => "The steps written out, or with open sizes, a limit at `load`";
    SharedOutput, Chromium: "One operand as two outputs loses the context" => "`identity`";
    WidenedConstantOutput, Chromium: "An output that is a float16 constant cast to float32 is 0, and so may all others be"
        => "`identity`";
    LargeWorkspace, Chromium: "The page crashes if 1 GiB of computed tensors is live at once"
        => "A [refusal](limits.md#memory-on-webnn), or with open sizes, a limit at `load`";

    QuantizeTies, Chromium: "`quantizeLinear` with several scales rounds ties away from zero"
        => "The arithmetic, spelled out";
    QuantizeByReciprocal, Chromium: "`quantizeLinear` multiplies by the scale's reciprocal, which moves ties"
        => "A true division, where it quantizes an input";
    SkippedRescale, Chromium: "Between a dequantize and a quantize, some operators skip the rescaling"
        => "The arithmetic, spelled out";
    RoughKernels, Chromium: "The 8-bit `softmax` and `leakyRelu` are off" => "The arithmetic, spelled out";
    ScalesAxis, Chromium: "The int8 kernels take a weight's scales to be along its outputs" => "Float operands";
    AsymmetricWeights, Chromium: "The int8 kernels take a weight's zero point to be 0" => "Float operands";
    FloatFilter, Chromium: "An NCHW convolution between quantized tensors crashes the page if its filter is not quantized"
        => "Float operands";
    ExpandedWeights, Chromium: "The page crashes if it must expand about 500 MB of quantized weights"
        => "Past 400 MB the loader expands them, even with `--keep-quantized`, and so does `buildGraph`";

    ReflectionAxes, CoreMlSource: "`pad` reflects only the last two axes" => "`gather`";
    ComputedParameters, CoreMlSource:
        "The parameters of `lstm` and `batchNormalization`, and a convolution's bias, must be constants"
        => "The arithmetic, spelled out";
    NormalizedAxesApart, CoreMlSource: "`layerNormalization` takes only consecutive axes" => "Transposes around it";
}

/// The quirks to work around.
#[derive(Clone, Copy, Debug)]
pub struct Quirks(u64);

impl Quirks {
    /// What every module is compiled with, since it may meet any browser.
    pub const ALL: Self = Self(u64::MAX);

    /// For showing what a browser does when a remedy is left out.
    pub fn without(self, quirk: Quirk) -> Self {
        Self(self.0 & !(1 << quirk as u32))
    }

    pub fn has(self, quirk: Quirk) -> bool {
        self.0 & 1 << quirk as u32 != 0
    }
}
