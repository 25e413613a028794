//! Where a node came from, for errors and for the viewer.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

/// A node of the source file. Every IR node made for it shares one.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Origin(Option<Arc<Source>>);

#[derive(Debug, PartialEq, Eq, Hash)]
struct Source {
    operator: String,
    name: String,
    span: Option<Range<usize>>,
}

impl Origin {
    /// `span` is the node's bytes, in a text format.
    pub fn new(operator: impl Into<String>, name: impl Into<String>, span: Option<Range<usize>>) -> Self {
        Self(Some(Arc::new(Source { operator: operator.into(), name: name.into(), span })))
    }

    pub fn is_unknown(&self) -> bool {
        self.0.is_none()
    }

    /// The operator as the source spells it.
    pub fn operator(&self) -> &str {
        self.0.as_ref().map_or("", |source| &source.operator)
    }

    pub fn name(&self) -> &str {
        self.0.as_ref().map_or("", |source| &source.name)
    }

    pub fn span(&self) -> Option<Range<usize>> {
        self.0.as_ref()?.span.clone()
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} node {:?}", self.operator().escape_debug(), self.name())
    }
}
