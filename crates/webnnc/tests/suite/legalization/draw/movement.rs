//! Calls of the operators that move, gather and scatter elements.

use super::*;

impl Draw {
    pub(super) fn movement(&self, name: &str) -> Result<Option<Op>> {
        let (shape, dtype) = (self.any_shape(0), self.pick(ANY));
        let (x, rank) = (|| self.operand(dtype, &shape), shape.len());
        let each = |low, high| (0..rank).map(|_| self.int(low..=high)).collect_vec();
        let axis = self.int(0..=rank.saturating_sub(1));
        Ok(Some(match name {
            "reshape" => Reshape::new(x()?, dims(&permuted(&shape, &self.order(rank)))).into(),
            "expand" => Expand::new(self.operand(dtype, &self.broadcastable(&shape))?, dims(&shape)).into(),
            "transpose" => Transpose::new(x()?, self.order(rank)).into(),
            "reverse" => Reverse::new(x()?, self.axes(rank)).into(),
            "tile" => Tile::new(x()?, dims(&each(1, 2))).into(),
            "slice" => {
                let starts = shape.iter().map(|&size| self.int(0..=size / 2)).collect_vec();
                let sizes = shape.iter().zip(&starts).map(|(size, start)| (size - start).into()).collect();
                Slice { input: x()?, starts: dims(&starts), sizes, strides: each(1, 2) }.into()
            }
            "split" => {
                let size = shape.get(axis).copied().unwrap_or_default();
                let first = self.int(0..=size);
                Split { input: x()?, splits: dims(&[first, size - first]), axis }.into()
            }
            "concat" => {
                let resized = |(at, &size)| if at == axis { self.int(0..=2) } else { size };
                let part = |_| self.operand(dtype, &shape.iter().enumerate().map(resized).collect_vec());
                Concat::new((0..self.int(1..=3)).map(part).try_collect()?, axis).into()
            }
            "pad" => {
                let (mode, value) = (self.word("constant edge reflection"), Number::from(self.pick(&[0, 1])));
                let widths = || {
                    shape
                        .iter()
                        .map(|&size| {
                            self.int(0..=if mode == PadMode::Reflection { size / 2 } else { 1 }).into()
                        })
                        .collect()
                };
                ensure!(mode == PadMode::Constant || !shape.contains(&0), "there is nothing to repeat");
                Pad { mode, value, ..Pad::new(x()?, widths(), widths()) }.into()
            }
            "triangular" => {
                Triangular { input: x()?, upper: self.flag(), diagonal: Dim::from(self.int(0..=6)) - 3 }
                    .into()
            }
            _ => return Ok(None),
        }))
    }

    pub(super) fn indexing(&self, name: &str) -> Result<Option<Op>> {
        let (shape, dtype, index) = (self.shape(1..=7), self.pick(ANY), self.pick(&[I32, I64]));
        let (x, axis) = (|| self.operand(dtype, &shape), self.int(0..=shape.len() - 1));
        // Some are out of range, and must be clamped.
        let anywhere = |shape: &[usize]| self.filled(index, shape, || self.int(0..=8) as f64 - 4.0);
        let resized = |size| [&shape[..axis], &[size], &shape[axis + 1..]].concat();
        Ok(Some(match name {
            "gather" => Gather { input: x()?, indices: anywhere(&self.shape(0..=3))?, axis }.into(),
            "gatherElements" => {
                GatherElements { input: x()?, indices: anywhere(&resized(self.int(1..=3)))?, axis }.into()
            }
            "gatherND" => {
                GatherND::new(x()?, anywhere(&[self.shape(0..=3), vec![axis + 1]].concat())?).into()
            }
            // One update a row, since it is undefined which of two wins.
            "scatterElements" => {
                let (input, indices, updates) =
                    (x()?, anywhere(&resized(1))?, self.operand(dtype, &resized(1))?);
                ScatterElements { input, indices, updates, axis }.into()
            }
            "scatterND" => {
                let ones = vec![1; self.int(0..=2)];
                let (input, indices) = (x()?, anywhere(&[&ones[..], &[axis + 1]].concat())?);
                ScatterND::new(input, indices, self.operand(dtype, &[&ones, &shape[axis + 1..]].concat())?)
                    .into()
            }
            _ => return Ok(None),
        }))
    }
}
