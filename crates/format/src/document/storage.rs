//! Moving constants between a document and a weights file.

use webnnc_ir::{Context, Result, Tensor, error};

use super::names::Names;
use super::{Bytes, Const, Declaration, Document, Init, Size};
use crate::weights::{self, Tensors, Weights};

impl Declaration {
    /// The shape of a constant.
    pub(super) fn fixed_shape(&self) -> Result<Vec<usize>> {
        let sizes = self.shape.iter().map(|size| match size.value {
            Size::Fixed(size) => size.try_into().context(|| "a size is out of range"),
            _ => Err(size.blame(error!("a constant cannot have a dynamic dimension"))),
        });
        sizes.collect()
    }
}

impl Const {
    /// The constant's bytes, if it has any and they are at hand.
    pub(crate) fn stored(&self, weights: Option<&Weights>) -> Result<Option<Tensor>> {
        let (dtype, shape) = (self.declaration.dtype, self.declaration.fixed_shape()?);
        let tensor = match (&self.init.value, weights) {
            (Init::Bytes(bytes), _) => weights::decode(dtype, &shape, bytes.0.clone()).map(Some),
            (Init::Weights(key), Some(weights)) => weights.tensor(key, dtype, &shape),
            _ => Ok(None),
        };
        tensor.map_err(|error| self.init.blame(error))
    }
}

impl Document {
    /// The keys of the tensors that are kept in a weights file.
    pub fn weight_keys(&self) -> impl Iterator<Item = &str> {
        self.consts.iter().filter_map(|constant| match &constant.init.value {
            Init::Weights(key) => Some(key.as_str()),
            _ => None,
        })
    }

    /// Turns `@weights` into `@bytes`.
    pub fn inline_weights(&mut self, weights: &Weights) -> Result<()> {
        for constant in &mut self.consts {
            if let (Init::Weights(_), Some(tensor)) = (&constant.init.value, constant.stored(Some(weights))?)
            {
                constant.init.value = Init::Bytes(Bytes(tensor.bytes().clone()));
            }
        }
        Ok(())
    }

    /// Turns `@bytes` into `@weights`, under keys that can also name files, and returns the tensors.
    pub fn extract_weights(&mut self) -> Result<Tensors> {
        let mut keys = Names::default();
        self.weight_keys().for_each(|key| _ = keys.claim(key));
        let mut tensors = Tensors::new();
        for constant in &mut self.consts {
            let Some(tensor) = constant.stored(None)? else { continue };
            let name = &constant.declaration.name.value;
            let is_usable = weights::tensor_file(name).is_ok() && keys.claim(name);
            let key = if is_usable { name.clone() } else { keys.fresh(name) };
            tensors.insert(key.clone(), tensor.into());
            constant.init.value = Init::Weights(key);
        }
        Ok(tensors)
    }
}
