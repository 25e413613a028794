//! ONNX's element types and declared shapes.

use webnnc_ir::{DType, Dim, Error, MAX_SIZE, Result, Type, bail, error, unsupported};

use crate::proto::{DimensionProto, ShapeProto, TensorTypeProto, TypeProto, ValueInfoProto};

const CODES: [(i32, DType); 15] = [
    (1, DType::F32),
    (2, DType::U8),
    (3, DType::I8),
    (4, DType::U16),
    (5, DType::I16),
    (6, DType::I32),
    (7, DType::I64),
    (9, DType::Bool),
    (10, DType::F16),
    (11, DType::F64),
    (12, DType::U32),
    (13, DType::U64),
    (16, DType::BF16),
    (21, DType::U4),
    (22, DType::I4),
];

pub(crate) fn dtype(code: i64) -> Result<DType> {
    if let Some(&(_, dtype)) = CODES.iter().find(|(known, _)| i64::from(*known) == code) {
        return Ok(dtype);
    }
    let kind = match code {
        8 => "strings",
        14 | 15 => "complex numbers",
        17..=20 | 23 | 24 => "floats of 8 or 4 bits here, only as weights and between casts or quantizations",
        27 | 28 => "floats of 6 bits",
        25 | 26 => "2-bit integers",
        _ => bail!("{code} is not an ONNX element type"),
    };
    Err(no_such_type(kind))
}

pub(crate) fn no_such_type(kind: &str) -> Error {
    unsupported!("webnnc has no {kind}").with_help(
        "look for a variant of the model without them, or cut that part off with --outputs and --inputs",
    )
}

/// The `TensorProto.DataType` of an element type.
pub fn dtype_code(dtype: DType) -> i32 {
    CODES.iter().find(|(_, known)| *known == dtype).map_or(0, |(code, _)| *code)
}

/// A declared type. A dimension with neither size nor name is called `TENSOR_dimAXIS`.
pub fn declared_type(info: &ValueInfoProto) -> Result<Type> {
    let Some(tensor) = info.r#type.as_ref().and_then(|ty| ty.tensor_type.as_ref()) else {
        return Err(error!("it is not a tensor")
            .with_help("start the model at the tensors that are taken from it: --inputs NAME=TYPE[SIZES]"));
    };
    let Some(shape) = &tensor.shape else {
        return Err(error!("its rank is not declared").with_help(type_advice(&info.name)));
    };
    let dim = |(axis, dim): (usize, &DimensionProto)| match dim.dim_value {
        Some(size @ 0..) => Dim::int(size),
        _ if dim.dim_param.is_empty() => Dim::symbol(&format!("{}_dim{axis}", info.name)),
        _ => Dim::symbol(&dim.dim_param),
    };
    Ok(Type::new(dtype(tensor.elem_type.into())?, shape.dim.iter().enumerate().map(dim)))
}

pub(crate) fn type_advice(tensor: &str) -> String {
    let example = format!("{}=float32[batch,3]", tensor.replace(',', r"\,"));
    format!("give its type and sizes, as in --inputs {}", crate::shell_word(&example))
}

/// Reads `float32[batch, 3]`, where a size is a number or a name.
pub(crate) fn parse_type(text: &str) -> Result<Type> {
    let parts = text.strip_suffix(']').and_then(|text| text.split_once('['));
    let (dtype, sizes) = parts.ok_or_else(|| error!("{text:?} is not a type such as float32[batch,3]"))?;
    let size = |size: &str| match size.trim().parse::<i64>() {
        Ok(number @ 0..=MAX_SIZE) => Ok(Dim::int(number)),
        Err(_) if !size.trim().is_empty() => Ok(Dim::symbol(size.trim())),
        _ => Err(error!("{size:?} in {text:?} is neither a name nor a size from 0 to {MAX_SIZE}")),
    };
    let shape: Result<Vec<Dim>> = sizes.split_terminator(',').map(size).collect();
    Ok(Type::new(dtype.trim().parse()?, shape?))
}

/// Declares a tensor. A symbolic size becomes a `dim_param`.
pub fn value_info(name: &str, ty: &Type) -> ValueInfoProto {
    let dimension = |dim: &Dim| DimensionProto {
        dim_value: dim.as_int(),
        dim_param: if dim.as_int().is_some() { String::new() } else { dim.to_string() },
    };
    let shape = ShapeProto { dim: ty.shape.iter().map(dimension).collect() };
    let tensor_type = Some(TensorTypeProto { elem_type: dtype_code(ty.dtype), shape: Some(shape) });
    ValueInfoProto { name: name.into(), r#type: Some(TypeProto { tensor_type }) }
}
