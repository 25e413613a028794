//! Scheduling the 3×3 convolutions that repay Winograd's transform.

use itertools::iproduct;
use webnnc_ir::op::Conv2d;
use webnnc_ir::{DType, Dim, NodeId, Stage, Tensor, dims};
use webnnc_module::syntax;
use webnnc_opt::{Exactness, exactness};

use super::elementwise::Fused;
use super::lower::Frame;
use super::products::{Epilogue, Left};
use super::statement::Expression;
use super::view::View;
use super::weights::Packed;
use super::{Scheduler, Work};
use crate::kernels::TILE_ROWS;
use crate::kernels::product::{SUM_BYTES, UNIT_PANELS};
use crate::kernels::window::Geometry;
use crate::kernels::winograd::{FILTER_TRANSFORM, PATCH, POINTS, Winograd, WinogradArguments};

/// With fewer channels, the transforms cost what the products save.
const LEAST_CHANNELS: usize = 16;

/// A transformed filter is four times as large. It may have this many pairs of channels for each pixel that it serves.
const PAIRS_PER_PIXEL: usize = 128;

/// What an open size is taken to be, in deciding.
const TYPICAL_SIDE: usize = 28;

/// The patches in a unit, at most.
const BLOCK_PATCHES: i32 = 4 * TILE_ROWS;

/// With fewer units, threads would wait for the last one.
const LEAST_UNITS: i32 = 6;

impl Frame<'_, '_> {
    /// The transform rounds differently, so it is not for a result that must stay whole.
    pub(super) fn suits_winograd(&self, op: &Conv2d, id: NodeId, filter: [Dim; 4]) -> bool {
        let [Some(outputs), Some(3), Some(3), Some(inputs)] = filter.map(Dim::as_usize) else { return false };
        let result = self.graph.ty(id.into());
        let [height, width] = [1, 2].map(|axis| result.shape[axis].as_usize().unwrap_or(TYPICAL_SIDE));
        (op.groups, op.strides, op.dilations, result.dtype) == (1, [1, 1], [1, 1], DType::F32)
            && self.graph.stage(op.filter) == Stage::Compile
            && inputs.min(outputs) >= LEAST_CHANNELS
            && inputs % 4 == 0
            && height.min(width) >= PATCH as usize
            && inputs * outputs <= PAIRS_PER_PIXEL * height * width
            && self.exactness.get_or_init(|| exactness(self.graph))[id.index()] == Exactness::Approximate
    }
}

impl Scheduler<'_> {
    /// `G ⊗ G`, which stands in the script once.
    fn kronecker(&mut self) -> View {
        let square = self.kronecker.take().unwrap_or_else(|| {
            let factors = iproduct!(FILTER_TRANSFORM, FILTER_TRANSFORM, 0..3, 0..3);
            let elements: Vec<f32> = factors.map(|(row, column, y, x)| (row[y] * column[x]) as f32).collect();
            let elements = Expression::Literal(syntax::elements(&Tensor::vector(elements)));
            self.literal(DType::F32, &dims![1, POINTS, 9], elements)
        });
        self.kronecker.insert(square).clone()
    }

    /// `G g Gᵀ` for each pair of channels, which is one product of the nine taps with `G ⊗ G`.
    pub(super) fn transform_filter(&mut self, filter: &View) -> Packed {
        let (outputs, inputs) = (filter.shape[0], filter.shape[3]);
        let kronecker = self.kronecker();
        let taps = self.reshape(filter, &dims![outputs, 9, inputs]).transposed();
        let (taps, points) = (self.pack(&taps), self.allocate(DType::F32, &dims![POINTS, outputs, inputs]));
        let mut fused = Fused::default();
        fused.accumulator(DType::F32);
        let left = Left::of(kronecker.broadcast(&dims![outputs, POINTS, 9]));
        self.multiply(left, &taps, true, Epilogue { fused, result: points.clone() });
        self.pack(&points)
    }

    pub(super) fn winograd(
        &mut self,
        image: &View,
        filter: &Packed,
        geometry: Geometry<Dim>,
        epilogue: Epilogue,
    ) {
        let Geometry { height, width, grid_height, grid_width, top, left, .. } = geometry;
        let (Epilogue { fused, result }, pixels) = (epilogue, self.pixels(image));
        let (images, inputs, outputs) = (image.shape[0], filter.depth, filter.columns);
        let patches = images * grid_height.div_ceil(PATCH) * grid_width.div_ceil(PATCH);
        let blocks = patches.div_ceil(BLOCK_PATCHES);
        let groups = outputs.div_ceil(8 * UNIT_PANELS);
        // Each part of a block transforms its pixels again, so there are as few as keep the threads busy.
        let (block_patches, block_groups) = match blocks.as_int() {
            Some(1..) => (
                patches.div_ceil(blocks * TILE_ROWS) * TILE_ROWS,
                groups.div_ceil(Dim::from(LEAST_UNITS).div_ceil(blocks)),
            ),
            _ => (BLOCK_PATCHES.into(), groups.min(4)),
        };
        let given = WinogradArguments {
            input: pixels.address(),
            pixel_stride: pixels.strides[0].into(),
            filter: filter.words.address(),
            height: height.into(),
            width: width.into(),
            grid_height: grid_height.into(),
            grid_width: grid_width.into(),
            top: top.into(),
            left: left.into(),
            inputs: inputs.into(),
            outputs: outputs.into(),
            patches: patches.into(),
            block_patches: block_patches.into(),
            block_panels: (block_groups * UNIT_PANELS).into(),
        };
        let (units, rows) = (blocks * groups.div_ceil(block_groups), block_patches * POINTS);
        let work = Work::new(units, rows * inputs * block_groups * UNIT_PANELS)
            .with_scratch(rows * (SUM_BYTES + 4) + (rows + 1) * inputs * 4 + 64)
            .with_multiply_adds(patches * POINTS * inputs * outputs);
        let shape = [images * grid_height * grid_width, outputs];
        let (epilogue, operands) = self.epilogue(fused, &result, &shape, &[0, 1]);
        self.call(Winograd { epilogue }, work, [given.list(), operands].concat(), result.buffer);
    }
}
