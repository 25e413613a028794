//! The labels of classes, and the maps and strings that a classifier's results are dressed in.

use itertools::Itertools;
use webnnc_ir::op::{ArgKind, ArgMinMax};
use webnnc_ir::{Builder, DType, Result, Tensor, Value, ensure, unsupported};

use super::ml;
use crate::node::Node;
use crate::ops::Operator;

const MAPS: &str = "it works on maps, and a module takes only tensors";

pub(super) const OPERATORS: &[Operator] = &[
    ml("CastMap", 1, 1..=1).refused(MAPS),
    ml("CategoryMapper", 1, 1..=1).refused("it works on strings, which WebNN does not have"),
    ml("DictVectorizer", 1, 1..=1).refused(MAPS),
    ml("ZipMap", 1, 1..=1).folded().lower(zip_map),
];

/// How many labels a note lists.
const LISTED: usize = 12;

/// The label of each class.
pub(super) struct Labels(Vec<i64>);

impl Labels {
    /// `integers` names the attribute for labels that are numbers. Strings give way to their positions.
    pub fn read(g: &Builder, n: &Node, integers: &str) -> Result<Self> {
        let (numbers, names) = (n.attr_or(integers, Vec::new())?, strings(n)?);
        if names.is_empty() {
            ensure!(!numbers.is_empty(), "the attribute `{integers}` is missing");
            return Ok(Self(numbers));
        }
        require_final(n, "labels that are strings")?;
        g.note(format!("a label is not a string, but its position among {}", listed(&names)));
        Ok(Self((0..names.len() as i64).collect()))
    }

    pub fn zero_and_one() -> Self {
        Self(vec![0, 1])
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    /// The label of each row's greatest score. Ties go to the first.
    pub fn of_best(&self, g: &Builder, scores: Value) -> Result<Value> {
        g.require_shape("a row of scores", &g.shape(scores)[1..], &[self.count().into()])?;
        self.at(g, g.push(ArgMinMax::new(ArgKind::Max, scores, 1))?)
    }

    /// The second label where a column of scores is above `middle`, and elsewhere the first.
    pub fn of_side(&self, g: &Builder, score: Value, middle: f64) -> Result<Value> {
        self.at(g, g.cast(g.greater(g.flatten(score, &[])?, middle)?, DType::I32)?)
    }

    fn at(&self, g: &Builder, classes: Value) -> Result<Value> {
        g.gather(g.constant(Tensor::vector(self.0.clone()))?, classes, 0)
    }
}

fn zip_map(g: &Builder, n: &Node) -> Result<Value> {
    let (numbers, names) = (n.attr_or("classlabels_int64s", Vec::<i64>::new())?, strings(n)?);
    require_final(n, "maps")?;
    let keys = if names.is_empty() { listed(&numbers) } else { listed(&names) };
    g.note(format!("the final ZipMap is dropped: its output is a tensor, with a column for each of {keys}"));
    n.input(0)
}

fn strings<'a>(n: &Node<'a>) -> Result<Vec<&'a str>> {
    n.attr_or("classlabels_strings", Vec::new())
}

fn listed(labels: &[impl std::fmt::Debug]) -> String {
    let rest = if labels.len() > LISTED { ", …" } else { "" };
    format!("{:?}{rest}", labels.iter().take(LISTED).format(", "))
}

/// Numbers may stand in for the node's first result only if the model does nothing more with it.
fn require_final(n: &Node, what: &str) -> Result<()> {
    let (mut names, mut next) = (n.output_name(0).into_iter().collect_vec(), 0);
    while let Some(&name) = names.get(next) {
        let nodes = &n.scope.importer.model.graph.node;
        for reader in nodes.iter().filter(|node| node.input.iter().any(|input| input == name)) {
            if reader.op_type != "Identity" {
                return Err(unsupported!("it gives {what}, which a {:?} node then reads", reader.op_type)
                    .with_help("do these steps in JavaScript: --outputs cuts the model before them"));
            }
            names.extend(reader.output.first().map(String::as_str).filter(|copy| !names.contains(copy)));
        }
        next += 1;
    }
    Ok(())
}
