//! The constants that the loader makes from the weights, which `build` knows as `w`.

use indexmap::IndexSet;
use itertools::Itertools;
use rustc_hash::FxHashMap;
use webnnc_ir::{Constant, DType, Result, Type, invariant};
use webnnc_module::syntax::{Sizes, list, rows};
use webnnc_module::{Encoding, Imports, Quantization, WeightTable, stored_parts};

/// One operand. A weight that is read in two types or shapes gives two.
#[derive(PartialEq, Eq, Hash)]
struct Operand {
    place: usize,
    encoding: Encoding,
    ty: Type,
}

#[derive(Default)]
pub(super) struct Constants {
    /// In the order of the stream.
    operands: IndexSet<Operand>,
    indices: FxHashMap<Constant, usize>,
}

impl Constants {
    pub fn new(read: &[Constant], weights: &WeightTable) -> Result<Self> {
        let located = stored_parts(read).filter_map(|constant| Some((constant, weights.find(constant)?)));
        let mut constants = Self::default();
        for (constant, location) in located.sorted_by_key(|(_, location)| location.place) {
            invariant!(location.transposition.is_none(), "WebNN's loader cannot transpose a weight");
            let operand =
                Operand { place: location.place, encoding: location.encoding, ty: constant.ty().clone() };
            constants.indices.insert(constant.clone(), constants.operands.insert_full(operand).0);
        }
        Ok(constants)
    }

    pub fn index(&self, constant: &Constant) -> Option<usize> {
        self.indices.get(constant).copied()
    }

    /// What they take in the browser, with the quantized ones expanded.
    pub fn bytes(&self) -> usize {
        self.operands.iter().filter_map(|operand| operand.ty.byte_len()).sum()
    }

    pub fn converts_from(&self, dtype: DType) -> bool {
        self.operands.iter().any(|operand| operand.encoding == Encoding::Elements(dtype))
    }

    /// The `constants` of the runtime's `WebnnProgram`.
    pub fn rows(&self, imports: &Imports) -> String {
        let row = |Operand { place, encoding, ty }: &Operand| {
            let described = [place.to_string(), format!("'{}'", ty.dtype), Sizes::default().shape(&ty.shape)];
            list(described.into_iter().chain(conversion(*encoding, ty.dtype, imports)))
        };
        rows(self.operands.iter().map(row))
    }
}

fn conversion(encoding: Encoding, dtype: DType, imports: &Imports) -> Option<String> {
    match encoding {
        Encoding::Elements(stored) if stored == dtype => None,
        Encoding::Elements(stored) => Some(format!("{}('{stored}')", imports.name("converting"))),
        Encoding::Quantized(Quantization { bits, run, scales, scale_type, shared_zero }) => {
            let numbers =
                [bits, run, scales, scale_type.bits()].into_iter().chain(shared_zero.map(usize::from));
            Some(format!("{}({})", imports.name("dequantizing"), numbers.format(", ")))
        }
    }
}
