//! NumPy's files: `.npy` for one tensor, and `.npz`, a zip archive of those.

use std::io::{self, Cursor, Read, Write};

use serde::Deserialize;
use webnnc_ir::op::Transpose;
use webnnc_ir::{Buffer, Builder, Context, DType, Dialect, NamedTensors, Result, Tensor, ensure, error};

const MAGIC: &[u8] = b"\x93NUMPY";

/// Each type that NumPy has, with its code.
const CODES: [(DType, &str); 12] = {
    use DType::*;
    [
        (F16, "f2"),
        (F32, "f4"),
        (F64, "f8"),
        (I8, "i1"),
        (I16, "i2"),
        (I32, "i4"),
        (I64, "i8"),
        (U8, "u1"),
        (U16, "u2"),
        (U32, "u4"),
        (U64, "u8"),
        (Bool, "b1"),
    ]
};

#[derive(Deserialize)]
struct Header {
    descr: String,
    fortran_order: bool,
    shape: Vec<usize>,
}

pub fn read(file: &Buffer) -> Result<Tensor> {
    let (Header { descr, fortran_order, mut shape }, data) = split(file)?;
    let code = CODES.iter().find(|(_, code)| descr.get(1..) == Some(code));
    let &(dtype, _) =
        code.ok_or_else(|| error!("its elements are {descr:?}, which is no type of a tensor"))?;
    let data = if descr.starts_with('>') {
        data.chunks(dtype.bits() / 8)
            .flat_map(|element| element.iter().rev())
            .copied()
            .collect::<Vec<_>>()
            .into()
    } else {
        data
    };
    if !fortran_order {
        return Tensor::from_bytes(dtype, shape, data);
    }
    shape.reverse();
    let (g, reversed) = (Builder::new(Dialect::Extended), (0..shape.len()).rev().collect());
    g.force(
        g.push(Transpose::new(g.constant(Tensor::from_bytes(dtype, shape, data)?)?, reversed))?,
        "the tensor",
    )
}

/// The `npyz` crate allocates whatever length a header claims, so a damaged file could exhaust memory.
fn split(file: &Buffer) -> Result<(Header, Buffer)> {
    ensure!(file.starts_with(MAGIC), "it is not a .npy file");
    // The version decides whether the header's length takes two bytes or four.
    let start = MAGIC.len() + if file.get(MAGIC.len()) == Some(&1) { 4 } else { 6 };
    let parts = file.get(MAGIC.len() + 2..start).and_then(|length| {
        let end = start + length.iter().rev().fold(0, |total, &byte| total << 8 | usize::from(byte));
        file.get(start..end).zip(file.slice(end..file.len()))
    });
    let (python, data) = parts.ok_or_else(|| error!("it is cut short"))?;
    let respelled = [
        (" ", ""),
        ("'", "\""),
        ("(", "["),
        (")", "]"),
        (",]", "]"),
        (",}", "}"),
        ("True", "true"),
        ("False", "false"),
    ];
    let json = respelled
        .iter()
        .fold(String::from_utf8_lossy(python).into_owned(), |text, (from, to)| text.replace(from, to));
    Ok((serde_json::from_str(&json).context(|| "its header does not describe a plain array")?, data))
}

/// Reads the arrays of an archive, by name.
pub fn read_archive(file: &Buffer) -> Result<NamedTensors> {
    let mut archive = zip::ZipArchive::new(Cursor::new(&**file)).context(|| "it is not a .npz file")?;
    let mut tensors = NamedTensors::new();
    for index in 0..archive.len() {
        let mut member = archive.by_index(index).context(|| "it is not a .npz file")?;
        let name = member.name().strip_suffix(".npy").unwrap_or(member.name()).to_owned();
        let mut bytes = Vec::new();
        member.read_to_end(&mut bytes).context(|| format!("cannot read {name:?}"))?;
        let tensor = read(&bytes.into()).map_err(|error| error.about(format_args!("{name:?}")))?;
        tensors.insert(name, tensor);
    }
    Ok(tensors)
}

/// The type in which NumPy holds every value of this one.
pub fn carrier(dtype: DType) -> DType {
    match dtype {
        DType::BF16 => DType::F32,
        DType::I4 => DType::I8,
        DType::U4 => DType::U8,
        _ => dtype,
    }
}

pub fn write(out: &mut dyn Write, tensor: &Tensor) -> io::Result<()> {
    let tensor = tensor.cast(carrier(tensor.dtype()));
    let code: String =
        CODES.iter().filter(|(dtype, _)| *dtype == tensor.dtype()).map(|(_, code)| *code).collect();
    let order = if tensor.dtype().bits() == 8 { '|' } else { '<' };
    let sizes: Vec<String> = tensor.shape().iter().map(usize::to_string).collect();
    let shape = sizes.join(", ") + if sizes.len() == 1 { "," } else { "" };
    let header = format!("{{'descr': '{order}{code}', 'fortran_order': False, 'shape': ({shape}), }}");
    // Spaces and a line end bring the data to a multiple of 64 bytes.
    let before = MAGIC.len() + 4;
    let length = (before + header.len() + 1).next_multiple_of(64) - before;
    out.write_all(&[MAGIC, &[1, 0], &(length as u16).to_le_bytes()].concat())?;
    writeln!(out, "{header:width$}", width = length - 1)?;
    out.write_all(tensor.bytes())
}

pub fn write_archive(out: &mut dyn Write, tensors: &NamedTensors) -> io::Result<()> {
    let mut archive = zip::ZipWriter::new_stream(out);
    for (name, tensor) in tensors {
        archive
            .start_file(format!("{name}.npy"), zip::write::SimpleFileOptions::default().large_file(true))?;
        write(&mut archive, tensor)?;
    }
    archive.finish()?;
    Ok(())
}
