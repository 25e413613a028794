//! The grammar of a `.webnn` file.

use itertools::Itertools;
use webnnc_ir::op::{Place, signatures};
use webnnc_ir::{DType, Result, error};

use super::lexer::Token;
use super::{Reader, short_name};
use crate::document::*;
use crate::source::{Spanned, blame, unknown};

pub(crate) fn parse(text: &str) -> Result<Document> {
    let mut parser = Parser { reader: Reader::new(text, false), document: Document::default() };
    parser.header()?;
    while !parser.reader.eat(Token::CloseBrace) {
        parser.block()?;
    }
    parser.reader.expect(Token::End, "the end of the file")?;
    Ok(parser.document)
}

struct Parser<'a> {
    reader: Reader<'a>,
    document: Document,
}

impl Parser<'_> {
    fn header(&mut self) -> Result<()> {
        if self.reader.slice() != "webnn_graph" {
            let help = "a graph is text that starts with `webnn_graph \"NAME\" v1 {`, or GraphJson";
            return Err(self.reader.expected("`webnn_graph`").with_help(help));
        }
        self.reader.advance();
        self.document.name = Some(self.reader.string()?.value);
        let version = self.reader.take(Token::Word, "a version, such as `v1`")?;
        let number = version.strip_prefix('v').and_then(|digits| digits.parse().ok());
        self.document.version = check_version(number).map_err(|error| version.blame(error))?;
        while self.reader.token == Token::Annotation {
            let annotation = self.reader.take(Token::Annotation, "an annotation")?;
            match annotation.as_str() {
                "@quantized" => self.document.quantized = true,
                "@extended" => {
                    self.document.extended = self.own(&annotation, "`@extended`").map(|()| true)?
                }
                _ => return Err(unknown("annotation", &annotation, &["@quantized", "@extended"])),
            }
        }
        self.reader.expect(Token::OpenBrace, "`{`")
    }

    fn own(&self, place: &Name, what: &str) -> Result<()> {
        self.document.allows_own(what).map_err(|error| place.blame(error))
    }

    fn block(&mut self) -> Result<()> {
        let kind = self.reader.take(Token::Word, "a block or `}`")?;
        let item = match kind.as_str() {
            "inputs" => Self::input,
            "guards" => self.own(&kind, "`guards`").map(|()| Self::guard)?,
            "consts" => Self::constant,
            "nodes" => Self::statement,
            "outputs" => Self::output,
            _ => return Err(unknown("block", &kind, &["inputs", "guards", "consts", "nodes", "outputs"])),
        };
        self.reader.expect(Token::OpenBrace, "`{`")?;
        while !self.reader.eat(Token::CloseBrace) {
            item(self)?;
        }
        Ok(())
    }

    fn name(&mut self) -> Result<Name> {
        if self.reader.token != Token::String {
            return self.reader.take(Token::Word, "a name");
        }
        let name = self.reader.string()?;
        self.own(&name, "a name in quotes").map(|()| name)
    }

    fn declaration(&mut self) -> Result<Declaration> {
        let name = self.name()?;
        self.reader.expect(Token::Colon, "`:`")?;
        let dtype = self.dtype()?;
        let shape = self.reader.list('[', |reader| reader.literal()?.to_size())?;
        Ok(Declaration { name, dtype, shape })
    }

    fn dtype(&mut self) -> Result<DType> {
        let word = self.reader.take(Token::Word, "a type, such as `f32[1, 4]`")?;
        let offered = DType::ALL.iter().copied().filter(|dtype| dtype.is_webnn() || self.document.extended);
        offered.clone().find(|&dtype| short_name(dtype) == word.value).ok_or_else(|| {
            let error = word.blame(error!("unknown type `{}`", word.value));
            match offered.clone().find(|dtype| dtype.name() == word.value) {
                Some(dtype) => error.with_help(format!("did you mean `{}`?", short_name(dtype))),
                None => error.with_help(format!("it must be one of {}", offered.map(short_name).join(", "))),
            }
        })
    }

    fn input(&mut self) -> Result<()> {
        let input = self.declaration()?;
        self.document.inputs.push(input);
        self.reader.semicolon()
    }

    fn guard(&mut self) -> Result<()> {
        self.document.guards.push(self.reader.string()?);
        self.reader.semicolon()
    }

    fn constant(&mut self) -> Result<()> {
        let declaration = self.declaration()?;
        let Name { value: name, span } = declaration.name.clone();
        let init = match self.reader.token {
            Token::Annotation => self.reader.spanned(init)?,
            _ => Spanned { value: Init::Weights(name), span },
        };
        self.document.consts.push(Const { declaration, init });
        self.reader.semicolon()
    }

    fn statement(&mut self) -> Result<()> {
        let outputs = if self.reader.eat(Token::OpenBracket) { Some(self.results()?) } else { None };
        let id = outputs.as_ref().map_or_else(|| self.name(), |names| Ok(names[0].clone()))?;
        self.reader.expect(Token::Equals, "`=`")?;
        let word = self.reader.take(Token::Word, "an operator")?;
        let mut statement =
            Statement { outputs, ..Statement::new(id, word.clone(), Vec::new(), word.span.clone()) };
        if self.reader.token == Token::OpenParen {
            let call =
                self.reader.spanned(|reader| reader.list('(', |reader| argument(reader, &mut statement)))?;
            statement.call.span.end = call.span.end;
        } else {
            // `y = x;` gives a value a second name.
            statement.operator.value = "identity".into();
            statement.operands.push(word);
        }
        self.document.nodes.push(statement);
        self.reader.semicolon()
    }

    fn results(&mut self) -> Result<Vec<Name>> {
        let mut names = vec![self.name()?];
        while self.reader.eat(Token::Comma) {
            names.push(self.name()?);
        }
        self.reader.expect(Token::CloseBracket, "`,` or `]`").map(|()| names)
    }

    fn output(&mut self) -> Result<()> {
        let name = self.name()?;
        let mut value = name.clone();
        if self.reader.eat(Token::Equals) {
            self.own(&name, "an output with a name of its own")?;
            value = self.name()?;
        }
        self.document.outputs.push(Output { name, value });
        _ = self.reader.eat(Token::Comma) || self.reader.eat(Token::Semicolon);
        Ok(())
    }
}

fn init(reader: &mut Reader) -> Result<Init> {
    let annotation = reader.take(Token::Annotation, "an annotation")?;
    let read: fn(&mut Reader) -> Result<Init> = match annotation.as_str() {
        "@weights" => |reader| Ok(Init::Weights(reader.string()?.value)),
        "@scalar" => |reader| reader.literal()?.to_number().map(Init::Scalar),
        "@bytes" => |reader| reader.bytes().map(Init::Bytes),
        _ => return Err(unknown("annotation", &annotation, &["@weights", "@scalar", "@bytes"])),
    };
    reader.expect(Token::OpenParen, "`(`")?;
    let init = read(reader)?;
    reader.expect(Token::CloseParen, "`)`").map(|()| init)
}

/// A document has only operands by position, so a literal takes the name of its parameter here.
fn argument(reader: &mut Reader, statement: &mut Statement) -> Result<()> {
    let term = reader.literal()?;
    if matches!(term.value, Literal::Name(_)) && reader.eat(Token::Equals) {
        statement.options.push((term.to_name()?, reader.literal()?));
        return Ok(());
    }
    let words = match &term.value {
        Literal::List(items) if !items.is_empty() => items.iter().map(Term::to_name).collect(),
        Literal::String(_) if statement.operator.value == "cast" && !statement.operands.is_empty() => {
            Err(error!("a type is no operand"))
        }
        _ => term.to_name().map(|name| vec![name]),
    };
    if let Ok(names) = words {
        statement.operands.extend(names);
        return Ok(());
    }
    let all = signatures();
    let Some(signature) = all.iter().find(|signature| signature.name == statement.operator.value) else {
        return Err(unknown(
            "operator",
            &statement.operator,
            &all.iter().map(|known| known.name).collect_vec(),
        ));
    };
    let is_given = |name| statement.options.iter().any(|(key, _)| key.value == name);
    let mut open = signature.parameters.iter().filter(|of| of.place == Place::Positional && !of.is_operand);
    let parameter = open.find(|parameter| !is_given(parameter.name)).ok_or_else(|| {
        let help = "write an option as NAME=VALUE, and declare a number under `consts` with @scalar";
        blame(&term.span, error!("{} takes no value by position here", signature.name).with_help(help))
    })?;
    statement.options.push((Name { value: parameter.name.into(), span: term.span.clone() }, term));
    Ok(())
}
