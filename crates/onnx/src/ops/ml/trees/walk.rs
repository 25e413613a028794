//! Running a forest. Every sample descends every tree at once, a level at a time, by lookups in tables of all
//! the nodes. So the graph grows with the trees' depth, and not with their number or size.

use itertools::Itertools;
use rustc_hash::FxHashMap;
use webnnc_ir::op::{Compare, CompareKind, ReduceKind};
use webnnc_ir::{Builder, DType, Dim, Result, Tensor, Value, dims, ensure};

use super::forest::{Branch, Forest, Vertex};
use crate::ops::iterate::{Body, iterate};

const MAX_DEPTH: usize = 1024;

/// The most entries in a table.
const MAX_ENTRIES: usize = 1 << 27;

/// The vertices that one root reaches, as places in the forest.
struct Tree {
    branches: Vec<(usize, Branch)>,
    leaves: Vec<usize>,
    /// Those that its leaves vote for.
    targets: Vec<usize>,
    depth: usize,
}

/// What the trees give each target, as `[samples, targets]`.
pub(super) struct Tally {
    /// Zero where there is no vote.
    pub scores: Value,
    /// Missing if every sample gives each target in `voted` a vote.
    pub has_vote: Option<Value>,
    /// Whether any leaf votes for each target.
    pub voted: Vec<bool>,
}

pub(super) struct Walk<'a> {
    g: &'a Builder<'a>,
    forest: &'a Forest,
    trees: Vec<Tree>,
}

impl<'a> Walk<'a> {
    pub fn new(g: &'a Builder<'a>, forest: &'a Forest) -> Result<Self> {
        ensure!(!forest.roots.is_empty(), "it has no trees");
        let (mut walk, mut visits) = (Self { g, forest, trees: Vec::new() }, 0);
        for &root in &forest.roots {
            let mut tree = Tree { branches: Vec::new(), leaves: Vec::new(), targets: Vec::new(), depth: 0 };
            let mut level = vec![root];
            loop {
                let known = tree.branches.len();
                for &place in &level {
                    match forest.vertices[place] {
                        Vertex::Branch(branch) => tree.branches.push((place, branch)),
                        Vertex::Leaf(_) => tree.leaves.push(place),
                    }
                }
                visits += level.len();
                ensure!(
                    visits <= MAX_ENTRIES / 2,
                    "the trees are past the limit of {} nodes",
                    MAX_ENTRIES / 2
                );
                level =
                    tree.branches[known..].iter().flat_map(|(_, branch)| branch.children).unique().collect();
                if level.is_empty() {
                    break;
                }
                tree.depth += 1;
                ensure!(tree.depth <= MAX_DEPTH, "a tree has a cycle, or more than {MAX_DEPTH} levels");
            }
            let votes = tree.leaves.iter().flat_map(|&leaf| walk.votes(leaf));
            tree.targets = votes.map(|&(target, _)| target).unique().collect();
            walk.trees.push(tree);
        }
        Ok(walk)
    }

    fn votes(&self, leaf: usize) -> &'a [(usize, f64)] {
        match &self.forest.vertices[leaf] {
            Vertex::Leaf(votes) => votes,
            Vertex::Branch(_) => &[],
        }
    }

    /// Merges the votes of the leaves that the samples `x` reach. `merge` is a sum, a minimum or a maximum.
    pub fn tally(&self, x: Value, targets: usize, merge: ReduceKind) -> Result<Tally> {
        ensure!(targets <= MAX_ENTRIES, "{targets} targets are past the limit of {MAX_ENTRIES}");
        let (g, leaves) = (self.g, self.descend(x)?);
        let (mut voted, mut is_sure) = (vec![false; targets], vec![false; targets]);
        for tree in &self.trees {
            let own = |&leaf: &usize| self.votes(leaf).iter().map(|&(target, _)| target).sorted().dedup();
            for (target, voters) in tree.leaves.iter().flat_map(own).counts() {
                voted[target] = true;
                is_sure[target] |= voters == tree.leaves.len();
            }
        }
        let merged = |merge, dtype, worth| self.merged(leaves, targets, merge, dtype, worth);
        let mut scores = merged(merge, g.dtype(x), |weight| weight)?;
        let has_vote = || g.greater(merged(ReduceKind::Sum, DType::F32, |_| 1.0)?, 0);
        if merge != ReduceKind::Sum && is_sure.contains(&false) {
            scores = g.select(has_vote()?, scores, 0)?;
        }
        Ok(Tally { scores, has_vote: (voted != is_sure).then(has_vote).transpose()?, voted })
    }

    /// `[samples, trees]`: the number of each leaf that is reached, counting tree by tree.
    fn descend(&self, x: Value) -> Result<Value> {
        let (g, (rows, roots)) = (self.g, self.rows());
        let roots = g.expand(g.constant(Tensor::vector(roots))?, &dims![g.shape(x)[0], self.trees.len()])?;
        let depth = self.trees.iter().map(|tree| tree.depth).max().unwrap_or(0);
        let Some(last) = rows.iter().map(|row| row.feature).max().filter(|_| depth > 0) else {
            return Ok(roots);
        };
        let features = g.shape(x)[1];
        g.require(features.at_least(last + 1), || format!("a tree reads the feature {last} of {features}"))?;

        let tables = Tables::new(g, &rows, g.dtype(x))?;
        let step = |body: &Body, _, at: &[Value]| Ok(vec![tables.step(body, body.capture(x)?, at[0])?]);
        Ok(iterate(g, depth.into(), &[roots], &step)?[0])
    }

    /// A row for each vertex, and the rows of the roots. The leaves come first, and lead to themselves.
    fn rows(&self) -> (Vec<Branch>, Vec<i32>) {
        let mut branches = self.trees.iter().flat_map(|tree| &tree.branches);
        let test = branches.next().map_or(CompareKind::Equal, |(_, branch)| branch.test);
        let stay = |row| Branch { feature: 0, test, threshold: 0.0, passes_nan: false, children: [row; 2] };
        let mut rows = (0..self.trees.iter().map(|tree| tree.leaves.len()).sum()).map(stay).collect_vec();
        let (mut roots, mut first_leaf) = (Vec::new(), 0);
        for (tree, root) in self.trees.iter().zip(&self.forest.roots) {
            let branches = tree.branches.iter().map(|&(place, _)| place).zip(rows.len()..);
            let row: FxHashMap<_, _> =
                tree.leaves.iter().copied().zip(first_leaf..).chain(branches).collect();
            let renumbered =
                |&(_, old): &(_, Branch)| Branch { children: old.children.map(|at| row[&at]), ..old };
            rows.extend(tree.branches.iter().map(renumbered));
            roots.push(row[root] as i32);
            first_leaf += tree.leaves.len();
        }
        (rows, roots)
    }

    /// A leaf has a slot for each target of its tree only, since a boosted tree has one of many.
    fn merged(
        &self,
        leaves: Value,
        targets: usize,
        merge: ReduceKind,
        dtype: DType,
        worth: fn(f64) -> f64,
    ) -> Result<Value> {
        let (neutral, combine): (f64, fn(f64, f64) -> f64) = match merge {
            ReduceKind::Min => (f64::INFINITY, f64::min),
            ReduceKind::Max => (f64::NEG_INFINITY, f64::max),
            _ => (0.0, |a, b| a + b),
        };
        let slots = self.trees.iter().map(|tree| tree.targets.len()).fold(1, usize::max);
        let count: usize = self.trees.iter().map(|tree| tree.leaves.len()).sum();
        let (mut weights, mut sources) = (Vec::new(), FxHashMap::<usize, Vec<i32>>::default());
        ensure!(count * slots <= MAX_ENTRIES, "the leaves are past the limit of {MAX_ENTRIES} weights");
        for (number, tree) in self.trees.iter().enumerate() {
            let slot: FxHashMap<usize, usize> = tree.targets.iter().copied().zip(0..).collect();
            slot.iter().for_each(|(&target, own)| {
                sources.entry(target).or_default().push((number * slots + own) as i32)
            });
            for &leaf in &tree.leaves {
                let mut row = vec![neutral; slots];
                for (target, weight) in self.votes(leaf) {
                    row[slot[target]] = combine(row[slot[target]], worth(*weight));
                }
                weights.extend(row);
            }
        }

        // Each target gathers its own slots, and then as many of a neutral one as the others have more.
        let (g, most) = (self.g, sources.values().map(Vec::len).fold(1, usize::max));
        ensure!(targets * most <= MAX_ENTRIES, "the targets are past the limit of {MAX_ENTRIES} votes");
        let spare = (self.trees.len() * slots) as i32;
        let own = |target| sources.remove(&target).unwrap_or_default().into_iter().pad_using(most, |_| spare);
        let sources = g.constant(Tensor::new([targets, most], (0..targets).flat_map(own).collect()))?;
        let reached = g.gather(g.constant(Tensor::new([count, slots], weights).cast(dtype))?, leaves, 0)?;
        let reached = g.pad_axis(g.flatten(reached, &[1])?, 1, [Dim::ZERO, Dim::ONE], neutral)?;
        g.reduce(merge, g.gather(reached, sources, 1)?, &[2], false)
    }
}

/// The rows' fields, each as a tensor.
struct Tables {
    features: Value,
    thresholds: Value,
    /// Two for each row.
    children: Value,
    /// The first row's test, which is usually every row's.
    usual_test: CompareKind,
    /// The other tests, each with flags for its rows.
    other_tests: Vec<(CompareKind, Value)>,
    passes_nan: Option<Value>,
}

impl Tables {
    fn new(g: &Builder, rows: &[Branch], dtype: DType) -> Result<Self> {
        let integers =
            |all: Vec<usize>| g.constant(Tensor::vector(all.iter().map(|&at| at as i32).collect()));
        let flags = |is_set: &dyn Fn(&Branch) -> bool| {
            g.constant(
                Tensor::vector(rows.iter().map(|row| u8::from(is_set(row))).collect()).cast(DType::Bool),
            )
        };
        let others = rows.iter().map(|row| row.test).unique().skip(1);
        Ok(Self {
            features: integers(rows.iter().map(|row| row.feature).collect())?,
            thresholds: g
                .constant(Tensor::vector(rows.iter().map(|row| row.threshold).collect()).cast(dtype))?,
            children: integers(rows.iter().flat_map(|row| row.children).collect())?,
            usual_test: rows[0].test,
            other_tests: others
                .map(|test| Ok((test, flags(&|row| row.test == test)?)))
                .collect::<Result<_>>()?,
            passes_nan: rows
                .iter()
                .any(|row| row.passes_nan)
                .then(|| flags(&|row| row.passes_nan))
                .transpose()?,
        })
    }

    /// The rows one level below the rows `at`.
    fn step(&self, body: &Body, x: Value, at: Value) -> Result<Value> {
        let g = body.g;
        let field = |table| g.gather(body.capture(table)?, at, 0);
        let (value, threshold) = (g.gather_elements(x, field(self.features)?, 1)?, field(self.thresholds)?);
        let outcome = |test| g.push(Compare::new(test, value, threshold));
        let mut passes = outcome(self.usual_test)?;
        for &(test, is_used) in &self.other_tests {
            passes = g.select(field(is_used)?, outcome(test)?, passes)?;
        }
        if let Some(passes_nan) = self.passes_nan {
            passes = g.or(passes, g.and(g.is_nan(value)?, field(passes_nan)?)?)?;
        }
        let edge = g.add(g.add(at, at)?, g.cast(passes, DType::I32)?)?;
        g.gather(body.capture(self.children)?, edge, 0)
    }
}
