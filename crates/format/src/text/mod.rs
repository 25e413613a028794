//! The `.webnn` notation.

mod format;
mod lexer;
mod listing;
mod parse;
mod print;
mod reader;

use webnnc_ir::DType;

pub use format::format;
pub use listing::listing;
pub(crate) use parse::parse;
pub(crate) use reader::Reader;

/// Whether the text is meant as GraphJson.
pub(crate) fn is_json(text: &str) -> bool {
    lexer::tokens(text).map(|(token, _)| token).find(|&token| token != lexer::Token::Comment)
        == Some(lexer::Token::OpenBrace)
}

/// A type's name in text: `f32` for `float32`, `u8` for `uint8`.
fn short_name(dtype: DType) -> String {
    dtype.name().replace("float", "f").replace("uint", "u").replace("int", "i")
}
