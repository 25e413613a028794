//! The tokens of `.webnn` text, which include those of JSON.

use logos::{Lexer, Logos};

use crate::source::Span;

#[derive(Logos, Clone, Copy, Debug, PartialEq)]
#[logos(skip r"[ \t\r\n]+")]
pub(crate) enum Token {
    #[regex(r"[A-Za-z_/$][A-Za-z0-9_./]*")]
    Word,
    #[regex("@[A-Za-z_]*")]
    Annotation,
    #[regex(r"-?[0-9]+(\.[0-9]+)?([eE][+-]?[0-9]+)?")]
    Number,
    #[token("\"", rest_of_string)]
    String,
    #[token("#", rest_of_line)]
    Comment,
    #[token("{")]
    OpenBrace,
    #[token("}")]
    CloseBrace,
    #[token("[")]
    OpenBracket,
    #[token("]")]
    CloseBracket,
    #[token("(")]
    OpenParen,
    #[token(")")]
    CloseParen,
    #[token(",")]
    Comma,
    #[token(":")]
    Colon,
    #[token(";")]
    Semicolon,
    #[token("=")]
    Equals,
    Invalid,
    End,
}

// Strings and comments are scanned by hand: as patterns they recurse once a character in debug builds.
fn rest_of_string(lexer: &mut Lexer<Token>) -> bool {
    let mut is_escaped = false;
    let end = lexer.remainder().bytes().position(|byte| {
        let closes = byte == b'"' && !is_escaped;
        is_escaped = byte == b'\\' && !is_escaped;
        closes
    });
    end.inspect(|end| lexer.bump(end + 1)).is_some()
}

fn rest_of_line(lexer: &mut Lexer<Token>) {
    lexer.bump(lexer.remainder().find(['\r', '\n']).unwrap_or(lexer.remainder().len()));
}

pub(super) fn tokens(text: &str) -> impl Iterator<Item = (Token, Span)> {
    Token::lexer(text).spanned().map(|(token, span)| (token.unwrap_or(Token::Invalid), span))
}

/// Whether the name can be written without quotes.
pub(super) fn is_word(name: &str) -> bool {
    tokens(name).next() == Some((Token::Word, 0..name.len()))
}
