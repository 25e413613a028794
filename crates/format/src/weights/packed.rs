//! `.weights`: tensors end to end, after a header that webnn-graph's converter leaves out.

use std::io::Write;

use webnnc_ir::{Result, ensure};

use super::{Manifest, Tensors, write_bytes, write_constants};

/// A mark, and the version as a little-endian `u32`.
pub(super) const HEADER: [u8; 8] = *b"WGWT\x01\0\0\0";

/// Writes the file that [`Manifest::of`] describes.
pub fn write_packed(out: &mut dyn Write, tensors: &Tensors) -> Result<()> {
    write_bytes(out, &HEADER.to_vec().into())?;
    write_constants(out, tensors.values())
}

/// Offsets count from the start of the file, so the first shows whether the manifest expects a header.
pub(super) fn check_header(data: &[u8], manifest: &Manifest) -> Result<()> {
    let first =
        manifest.in_order().find(|(_, entry)| entry.byte_length > 0).map(|(_, entry)| entry.byte_offset);
    if data.starts_with(&HEADER[..4]) {
        ensure!(data.starts_with(&HEADER), "its version is not 1, the only one that this webnnc reads");
        ensure!(
            first.is_none_or(|first| first >= HEADER.len()),
            "it has a header, where its manifest has a tensor"
        );
    } else {
        ensure!(
            first != Some(HEADER.len()),
            "it does not start with `WGWT`, the header that its manifest expects"
        );
    }
    Ok(())
}
