//! Values that the script knows, so that nothing has to fetch them from a device's memory.

use webnnc_ir::{DType, Dim, Tensor};

use crate::schedule::{Contents, Statement};
use crate::{Device, Planner, View};

/// The one value that all of a view's elements have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KnownScalar {
    /// Those of a constant, as memory holds them.
    Bits(u64),
    /// An integer that fits the view's type.
    Size(Dim),
}

impl<D: Device> Planner<'_, D> {
    pub(crate) fn filled(&mut self, dtype: DType, shape: &[Dim], contents: Contents) -> View {
        let view = self.allocate(dtype, shape);
        self.contents.insert(view.buffer, contents.clone());
        self.push(Statement::Fill(view.clone(), contents));
        view
    }

    pub fn known_scalar(&self, view: &View) -> Option<KnownScalar> {
        let contents = self.contents.get(&view.buffer)?;
        let repeats_one_element = (0..view.rank()).all(|axis| view.step(axis) == 0);
        let offset = view.offset.as_usize().filter(|_| repeats_one_element)?;
        match contents {
            Contents::Elements(tensor) => bits_at(tensor, offset, view.dtype).map(KnownScalar::Bits),
            Contents::Sizes(dtype, sizes) => {
                let size = *sizes.get(offset / dtype.bytes_for(1))?;
                let (least, most) = size.range();
                let fits = match view.dtype {
                    DType::I64 => true,
                    DType::I32 => i32::try_from(least).is_ok() && i32::try_from(most).is_ok(),
                    _ => false,
                };
                (fits && *dtype == view.dtype).then_some(KnownScalar::Size(size))
            }
            Contents::Random => None,
        }
    }
}

fn bits_at(tensor: &Tensor, offset: usize, dtype: DType) -> Option<u64> {
    let bytes = tensor.bytes().get(offset..offset + dtype.bytes_for(1))?;
    Some(bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte)))
}
