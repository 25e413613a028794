//! A cursor over tokens, and the grammar of literals. A GraphJson file is one literal.

use logos::{Lexer, Logos};
use webnnc_ir::{Context, Error, Number, Result, error};

use super::lexer::Token;
use crate::document::{Bytes, Literal, Name, Term};
use crate::source::{Span, Spanned, blame};

/// No option needs more, and the stack must hold.
const MAX_DEPTH: usize = 64;

pub(crate) struct Reader<'a> {
    lexer: Lexer<'a, Token>,
    is_json: bool,
    depth: usize,
    pub(super) token: Token,
    /// Where the token before this one ended.
    end: usize,
}

impl<'a> Reader<'a> {
    pub(super) fn new(text: &'a str, is_json: bool) -> Self {
        let mut reader = Self { lexer: Token::lexer(text), is_json, depth: 0, token: Token::End, end: 0 };
        reader.advance();
        reader
    }

    /// Reads JSON here and not with serde, to know where each value stands.
    pub(crate) fn json(text: &'a str) -> Result<Term> {
        let mut reader = Self::new(text, true);
        let term = reader.literal()?;
        reader.expect(Token::End, "the end of the file").map(|()| term)
    }

    pub(super) fn slice(&self) -> &'a str {
        if self.token == Token::End { "" } else { self.lexer.slice() }
    }

    pub(super) fn span(&self) -> Span {
        if self.token == Token::End { self.end..self.end } else { self.lexer.span() }
    }

    pub(super) fn advance(&mut self) {
        self.end = self.span().end;
        let next = self.lexer.find(|&token| token != Ok(Token::Comment));
        self.token = next.map_or(Token::End, |token| token.unwrap_or(Token::Invalid));
    }

    pub(super) fn eat(&mut self, token: Token) -> bool {
        let found = self.token == token;
        if found {
            self.advance();
        }
        found
    }

    pub(super) fn expect(&mut self, token: Token, what: &str) -> Result<()> {
        if self.eat(token) { Ok(()) } else { Err(self.expected(what)) }
    }

    pub(super) fn expected(&self, what: &str) -> Error {
        let error = match (self.token, self.slice()) {
            (Token::End, _) => error!("expected {what}, but the file ends"),
            (Token::Invalid, "\"") => error!("this string is not closed"),
            (_, found) => {
                let start: String = found.chars().take(24).collect();
                error!(
                    "expected {what}, but found `{}`",
                    start.escape_debug().to_string().replace("\\\"", "\"")
                )
            }
        };
        let line = self.lexer.source()[..self.span().end].lines().next_back().unwrap_or_default();
        let in_comment = line.split_whitespace().any(|word| word.starts_with("//"));
        blame(&self.span(), if in_comment { error.with_help("a comment starts with `#`") } else { error })
    }

    /// A missing `;` belongs at the end of its own line, and not at the start of the next.
    pub(super) fn semicolon(&mut self) -> Result<()> {
        if self.eat(Token::Semicolon) {
            Ok(())
        } else {
            Err(blame(&(self.end..self.end), error!("expected `;`")))
        }
    }

    /// Runs `read`, and notes which bytes it took.
    pub(super) fn spanned<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<Spanned<T>> {
        let start = self.span().start;
        let value = read(self)?;
        Ok(Spanned { value, span: start..self.end.max(start) })
    }

    pub(super) fn take(&mut self, token: Token, what: &str) -> Result<Name> {
        let name = Name { value: self.slice().into(), span: self.span() };
        self.expect(token, what).map(|()| name)
    }

    /// Text escapes only the quote and the backslash.
    pub(super) fn string(&mut self) -> Result<Name> {
        let Name { value: quoted, span } = self.take(Token::String, "a string")?;
        let value = if self.is_json {
            serde_json::from_str(&quoted).context(|| "in this string").map_err(|error| blame(&span, error))?
        } else {
            let parts = quoted[1..quoted.len() - 1].split(r"\\").map(|part| part.replace("\\\"", "\""));
            parts.collect::<Vec<_>>().join(r"\")
        };
        Ok(Name { value, span })
    }

    /// Items between brackets, with commas between them.
    pub(super) fn list<T>(
        &mut self,
        open: char,
        mut item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        let (opening, closing, close) = match open {
            '(' => (Token::OpenParen, Token::CloseParen, ')'),
            '[' => (Token::OpenBracket, Token::CloseBracket, ']'),
            _ => (Token::OpenBrace, Token::CloseBrace, '}'),
        };
        if self.depth == MAX_DEPTH {
            return Err(blame(&self.span(), error!("brackets are nested more than {MAX_DEPTH} deep")));
        }
        self.expect(opening, &format!("`{open}`"))?;
        self.depth += 1;
        let mut items = Vec::new();
        while !self.eat(closing) {
            if !items.is_empty() && !self.eat(Token::Comma) {
                return Err(self.expected(&format!("`,` or `{close}`")));
            }
            items.push(item(self)?);
        }
        self.depth -= 1;
        Ok(items)
    }

    pub(super) fn bytes(&mut self) -> Result<Bytes> {
        let bytes = self.list('[', |reader| {
            let byte = reader.slice().parse::<u8>().map_err(|_| reader.expected("a byte, from 0 to 255"))?;
            reader.advance();
            Ok(byte)
        });
        Ok(Bytes(bytes?.into()))
    }

    pub(super) fn literal(&mut self) -> Result<Term> {
        self.spanned(|reader| match reader.token {
            Token::String => Ok(Literal::String(reader.string()?.value)),
            Token::Number => reader.number().map(Literal::Number),
            Token::OpenBracket => reader.list('[', Self::literal).map(Literal::List),
            Token::OpenBrace => reader.object(),
            Token::Word => reader.word(),
            _ => Err(reader.expected("a value")),
        })
    }

    fn number(&mut self) -> Result<Number> {
        let digits = self.take(Token::Number, "a number")?;
        let float = || digits.parse().ok().filter(|value: &f64| value.is_finite()).map(Number::Float);
        let number = digits.parse().ok().map(Number::Int).or_else(float);
        number.ok_or_else(|| digits.blame(error!("this number is too large").with_help("write \"Infinity\"")))
    }

    fn object(&mut self) -> Result<Literal> {
        let entries = self.list('{', |reader| {
            let is_bare = reader.token == Token::Word && !reader.is_json;
            let key = if is_bare { reader.take(Token::Word, "a key")? } else { reader.string()? };
            reader.expect(Token::Colon, "`:`")?;
            // Millions of bytes must not become as many terms.
            let holds_bytes = reader.is_json && key.value == "bytes" && reader.token == Token::OpenBracket;
            let term = if holds_bytes {
                reader.spanned(|reader| reader.bytes().map(Literal::Bytes))
            } else {
                reader.literal()
            };
            Ok((key, term?))
        });
        entries.map(Literal::Object)
    }

    fn word(&mut self) -> Result<Literal> {
        let word = self.slice();
        let literal = match word {
            "true" | "false" => Literal::Bool(word == "true"),
            "null" => Literal::Null,
            _ if self.is_json => return Err(self.expected("a value")),
            _ => Literal::Name(word.into()),
        };
        let place = self.take(Token::Word, "a value")?;
        if self.token != Token::OpenParen || self.is_json {
            return Ok(literal);
        }
        let (keys, usage): (&[&str], _) = match word {
            "dyn" => (&["name", "maxSize"], "dyn(\"NAME\", MAX)"),
            "dim" => (&["dim"], "dim(\"FORMULA\")"),
            _ => {
                return Err(place
                    .blame(error!("calls cannot be nested").with_help("give this one a line and a name")));
            }
        };
        let arguments = self.list('(', Self::literal)?;
        if arguments.len() != keys.len() {
            return Err(place.blame(error!("expected {usage}")));
        }
        Ok(Literal::Object(keys.iter().map(|&key| Name::from(key.to_owned())).zip(arguments).collect()))
    }
}
