//! Tensors as ONNX stores them: in typed fields, as raw bytes, or in another file.

use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use rustc_hash::FxHashMap;
use webnnc_ir::{Buffer, Context, DType, Result, Tensor, ensure, error};

use crate::external;
use crate::mistaken::failed_download;
use crate::proto::{EXTERNAL, Message, TensorProto};
use crate::types::{dtype, dtype_code};

/// A mapped protobuf file, and the files beside it that its tensors point into.
pub(crate) struct Storage {
    path: PathBuf,
    pub file: Buffer,
    external: Mutex<FxHashMap<String, Buffer>>,
}

impl Storage {
    pub fn open(path: &Path) -> Result<Self> {
        let file = Buffer::map(path)?;
        Ok(Self { path: path.into(), file, external: Mutex::default() })
    }

    /// The size of the files that have been opened so far.
    pub fn mapped_bytes(&self) -> usize {
        self.file.len() + self.external_files().values().map(|file| file.len()).sum::<usize>()
    }

    fn external_files(&self) -> MutexGuard<'_, FxHashMap<String, Buffer>> {
        self.external.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn tensor(&self, proto: &TensorProto) -> Result<Tensor> {
        self.tensor_as(proto, dtype(proto.data_type.into())?)
    }

    /// Its bits, as elements of a type that is as wide as its own.
    pub fn tensor_as(&self, proto: &TensorProto, dtype: DType) -> Result<Tensor> {
        let shape: Result<Vec<usize>, _> = proto.dims.iter().map(|&size| size.try_into()).collect();
        let shape = shape.map_err(|_| error!("its shape {:?} is negative", proto.dims))?;
        let data = if proto.data_location == EXTERNAL {
            self.external_bytes(proto, dtype.bytes_for(shape.iter().copied().fold(1, usize::saturating_mul)))?
        } else if proto.raw_data.is_empty() {
            typed_bytes(proto, dtype)
        } else {
            self.file.adopt(proto.raw_data.clone())
        };
        Tensor::from_bytes(dtype, shape, data)
            .map_err(|error| error.with_help("the file is damaged: download or export it again"))
    }

    fn external_bytes(&self, proto: &TensorProto, needed: usize) -> Result<Buffer> {
        let entry =
            |key: &str| proto.external_data.iter().find(|entry| entry.key == key).map(|entry| &entry.value);
        let number = |key| {
            entry(key).map(|text| text.parse::<usize>().context(|| format!("its external {key}"))).transpose()
        };
        let location = entry("location").ok_or_else(|| error!("its external data has no location"))?;
        let offset = number("offset")?.unwrap_or(0);
        // As in onnxruntime, a length of 0 leaves it to the shape.
        let length = number("length")?.filter(|&length| length > 0).unwrap_or(needed);
        if length == 0 {
            return Ok(Buffer::default());
        }

        let mut external = self.external_files();
        if !external.contains_key(location) {
            let file = Buffer::map(&external::locate(&self.path, location)?)?;
            if let Some(mistake) = failed_download(&file) {
                return Err(
                    error!("its external data {location:?} is {}", mistake.what).with_help(mistake.help)
                );
            }
            external.insert(location.clone(), file);
        }
        let (file, end) = (&external[location], offset.saturating_add(length));
        file.slice(offset..end).ok_or_else(|| {
            error!("it ends at byte {end} of {location:?}, which has only {}", file.len())
                .with_help("the data file is cut short: copy or download it again")
        })
    }
}

/// Puts elements from the typed fields in `raw_data`, which readers share and do not copy.
pub(crate) fn make_raw(proto: &mut TensorProto) {
    if let (true, Ok(dtype)) = (proto.raw_data.is_empty(), dtype(proto.data_type.into())) {
        proto.raw_data = typed_bytes(proto, dtype).shared();
    }
}

fn typed_bytes(proto: &TensorProto, dtype: DType) -> Buffer {
    match dtype {
        DType::F32 => proto.float_data.clone().into(),
        DType::F64 => proto.double_data.clone().into(),
        DType::I64 => proto.int64_data.clone().into(),
        DType::U64 => proto.uint64_data.clone().into(),
        DType::U32 => proto.uint64_data.iter().map(|&value| value as u32).collect::<Vec<_>>().into(),
        // The rest keep their bits in the low bytes of `int32_data`, with four-bit pairs already packed.
        _ => {
            let low_bytes = |value: &i32| value.to_le_bytes().into_iter().take(dtype.bytes_for(1));
            proto.int32_data.iter().flat_map(low_bytes).collect::<Vec<_>>().into()
        }
    }
}

/// Reads a `.pb` file, as in ONNX's test data. The name may be empty.
pub fn read_tensor(path: &Path) -> Result<(String, Tensor)> {
    let storage = Storage::open(path)?;
    let proto = TensorProto::decode(storage.file.shared());
    let proto = proto.context(|| format!("{} is not an ONNX tensor", path.display()))?;
    ensure!(proto.data_type != 0, "{} is not an ONNX tensor: it has no element type", path.display());
    let tensor = storage.tensor(&proto).map_err(|error| error.about(path.display()))?;
    Ok((proto.name, tensor))
}

pub fn tensor_proto(name: &str, tensor: &Tensor) -> TensorProto {
    TensorProto {
        name: name.into(),
        dims: tensor.shape().iter().map(|&size| size as i64).collect(),
        data_type: dtype_code(tensor.dtype()),
        raw_data: tensor.bytes().shared(),
        ..TensorProto::default()
    }
}
