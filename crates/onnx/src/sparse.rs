//! Sparse tensors. A large one stays sparse in the download, and the graph scatters it into zeros.

use itertools::Itertools;
use webnnc_ir::op::ScatterND;
use webnnc_ir::{Builder, DType, Result, Tensor, Type, Value, bail, ensure};

use crate::proto::SparseTensorProto;
use crate::tensor::Storage;

pub(crate) fn lower(g: &Builder, storage: &Storage, proto: &SparseTensorProto) -> Result<Value> {
    let (Some(values), Some(indices)) = (&proto.values, &proto.indices) else {
        bail!("a sparse tensor needs both values and indices");
    };
    let (values, indices) = (storage.tensor(values)?, storage.tensor(indices)?);
    let ty = Type::new(values.dtype(), proto.dims.iter().copied());
    let zeros = g.flatten(g.full(&ty, 0)?, &[])?;
    let count = values.len();
    if count == 0 {
        return g.reshape(zeros, &ty.shape);
    }

    // An index is a position in the flattened tensor, or a row of coordinates.
    let sizes = match *indices.shape() {
        [rows] if rows == count => vec![proto.dims.iter().product()],
        [rows, columns] if rows == count && columns == ty.rank().max(1) => proto.dims.clone(),
        _ => bail!("the indices are {}, which does not suit {count} values in {ty}", indices.ty()),
    };
    let position = |row: &[i64]| {
        let is_inside =
            row.len() == sizes.len() && row.iter().zip(&sizes).all(|(at, &size)| (0..size).contains(at));
        ensure!(is_inside, "the index {row:?} is outside {ty}");
        Ok(row.iter().zip(&sizes).fold(0, |position, (at, size)| position * size + at))
    };
    let positions: Vec<i64> =
        indices.elements::<i64>().chunks(indices.len() / count).map(position).collect::<Result<_>>()?;
    ensure!(positions.iter().all_unique(), "an index appears twice");

    let indices = g.constant(Tensor::new([count, 1], positions).cast(DType::I32))?;
    g.reshape(g.push(ScatterND::new(zeros, indices, g.constant(values.reshaped([count]))?))?, &ty.shape)
}
