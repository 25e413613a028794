//! The formatter. It moves only white space, so comments, order and spellings stay the author's.

use webnnc_ir::{Result, error};

use super::lexer::{Token, tokens};
use super::{is_json, parse};
use crate::source::Source;

/// The brackets that are open around a token: the graph's, a block's, and then an item's own.
const IN_GRAPH: usize = 1;
const IN_BLOCK: usize = 2;

/// What goes before a token.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Gap {
    None,
    Space,
    Line,
    BlankLine,
}

pub fn format(source: &Source) -> Result<String> {
    let text = source.text();
    if is_json(text) {
        let help = "`webnnc serialize` turns it into text";
        return Err(source.explain(error!("it is JSON, and only .webnn text is formatted").with_help(help)));
    }
    parse(text).map_err(|error| source.explain(error))?;

    let mut layout = Layout::default();
    let mut end = 0;
    for (token, span) in tokens(text) {
        let breaks = text[end..span.start].matches('\n').count();
        if layout.depth == IN_GRAPH && token == Token::Word {
            let mut inside =
                tokens(&text[span.end..]).map(|(token, _)| token).take_while(|&t| t != Token::CloseBrace);
            layout.is_one_line =
                &text[span.clone()] == "outputs" && !inside.any(|token| token == Token::Comment);
        }
        layout.push(token, text[span.clone()].trim_end(), breaks);
        end = span.end;
    }
    Ok(layout.text + "\n")
}

#[derive(Default)]
struct Layout {
    text: String,
    depth: usize,
    /// The last token that was not a comment.
    previous: Option<Token>,
    after_comment: bool,
    /// Whether the current block goes on one line, as outputs without comments do.
    is_one_line: bool,
    /// Whether a block has ended, and the blank line after it is still to come.
    owes_blank_line: bool,
}

impl Layout {
    /// `breaks` counts the line ends that the author put before the token.
    fn push(&mut self, token: Token, spelling: &str, breaks: usize) {
        let gap = self.gap(token, breaks);
        if matches!(token, Token::CloseBrace | Token::CloseBracket | Token::CloseParen) {
            self.depth -= 1;
        }
        self.text += ["", " ", "\n", "\n\n"][gap as usize];
        if gap >= Gap::Line {
            self.text += &"  ".repeat(self.depth);
            self.owes_blank_line = false;
        }
        self.text += spelling;
        if matches!(token, Token::OpenBrace | Token::OpenBracket | Token::OpenParen) {
            self.depth += 1;
        }
        self.owes_blank_line |= token == Token::CloseBrace && self.depth == IN_GRAPH;
        self.after_comment = token == Token::Comment;
        if !self.after_comment {
            self.previous = Some(token);
        }
    }

    fn gap(&self, token: Token, breaks: usize) -> Gap {
        let is_outer = self.depth <= IN_BLOCK;
        let closes = is_outer && token == Token::CloseBrace;
        let opened = is_outer && self.previous == Some(Token::OpenBrace);
        let keeps_blank = breaks > 1 && is_outer && (self.after_comment || !opened);
        let new_line =
            if !closes && (self.owes_blank_line || keeps_blank) { Gap::BlankLine } else { Gap::Line };
        let starts_line = closes || opened || self.owes_blank_line || self.previous == Some(Token::Semicolon);
        match token {
            _ if self.text.is_empty() => Gap::None,
            Token::Comment if breaks == 0 => Gap::Space,
            _ if token == Token::Comment || self.after_comment => new_line,
            _ if starts_line && self.is_one_line && self.depth == IN_BLOCK => Gap::Space,
            _ if starts_line => new_line,
            _ if self.wants_space(token) => Gap::Space,
            _ => Gap::None,
        }
    }

    fn wants_space(&self, token: Token) -> bool {
        use Token::*;
        match (self.previous, token) {
            (Some(Comma | Colon), _) | (_, Annotation) | (Some(Word | String), Word | String) => true,
            (Some(Equals), _) | (_, Equals | OpenBrace) => self.depth <= IN_BLOCK,
            _ => false,
        }
    }
}
