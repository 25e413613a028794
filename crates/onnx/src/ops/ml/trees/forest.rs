//! Decision trees as data, from either of ONNX's two spellings.

use itertools::{Itertools, izip};
use rustc_hash::FxHashMap;
use webnnc_ir::op::CompareKind;
use webnnc_ir::{Result, bail, ensure, error};

use crate::node::Node;

/// The modes' names, in the order of their numbers.
const MODES: [&str; 6] = ["BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ"];

/// The number of the mode that looks for a feature in a set.
const MEMBER: usize = 6;

#[derive(Clone, Copy)]
pub(super) struct Branch {
    pub feature: usize,
    /// Only `≤`, `<` and `=`. The others are these with the children swapped.
    pub test: CompareKind,
    pub threshold: f64,
    pub passes_nan: bool,
    /// Where a sample goes if it fails the test, and if it passes.
    pub children: [usize; 2],
}

impl Branch {
    fn new(
        mode: usize,
        feature: usize,
        threshold: f64,
        passes_nan: bool,
        children: [usize; 2],
    ) -> Result<Self> {
        use CompareKind::*;
        let plain = |test| Self { feature, test, threshold, passes_nan, children };
        let swapped =
            |test, passes_nan| Self { passes_nan, children: [children[1], children[0]], ..plain(test) };
        Ok(match mode {
            0 => plain(LesserOrEqual),
            1 => plain(Lesser),
            2 => swapped(Lesser, !passes_nan),
            3 => swapped(LesserOrEqual, !passes_nan),
            4 => plain(Equal),
            // NaN differs from everything.
            5 => swapped(Equal, false),
            _ => bail!("{mode} is not a mode of a tree's node"),
        })
    }
}

#[derive(Clone)]
pub(super) enum Vertex {
    Branch(Branch),
    /// Targets, and the weight that each is given.
    Leaf(Vec<(usize, f64)>),
}

/// Roots and children are places in `vertices`, and have been checked.
pub(super) struct Forest {
    pub vertices: Vec<Vertex>,
    pub roots: Vec<usize>,
}

/// Numbers from a list of floats, or from the tensor that opset 3 offers in its place.
pub(super) fn reals(n: &Node, name: &str) -> Result<Vec<f64>> {
    let listed = n.attr_or(name, Vec::<f32>::new())?;
    let tensor = if n.opset >= 3 { n.tensor_attr(&format!("{name}_as_tensor"))? } else { None };
    Ok(tensor.map_or_else(|| listed.into_iter().map(f64::from).collect(), |all| all.elements().to_vec()))
}

fn tensor(n: &Node, name: &str) -> Result<Vec<f64>> {
    Ok(n.tensor_attr(name)?.map_or_else(Vec::new, |all| all.elements().to_vec()))
}

/// The attributes that list something for each of `count` nodes or weights.
struct Columns<'n> {
    n: &'n Node<'n>,
    count: usize,
}

impl Columns<'_> {
    fn checked<T>(&self, name: &str, column: Vec<T>) -> Result<Vec<T>> {
        ensure!(column.len() == self.count, "`{name}` has {} items, not {}", column.len(), self.count);
        Ok(column)
    }

    fn ints(&self, name: &str) -> Result<Vec<i64>> {
        self.checked(name, self.n.attr_or(name, Vec::new())?)
    }

    fn reals(&self, name: &str) -> Result<Vec<f64>> {
        self.checked(name, reals(self.n, name)?)
    }

    fn passes_nan(&self) -> Result<Vec<bool>> {
        let name = "nodes_missing_value_tracks_true";
        let given = self.n.attr::<Vec<i64>>(name)?.filter(|flags| !flags.is_empty());
        let flags = given.map_or(Ok(vec![0; self.count]), |flags| self.checked(name, flags))?;
        Ok(flags.into_iter().map(|flag| flag != 0).collect())
    }
}

fn index(number: i64, count: usize, what: &str) -> Result<usize> {
    let place = usize::try_from(number).ok().filter(|&place| place < count);
    place.ok_or_else(|| error!("a tree names the {what} {number}, which does not exist"))
}

fn feature(number: i64) -> Result<usize> {
    index(number, i32::MAX as usize, "feature")
}

impl Forest {
    /// The classifier's and the regressor's spelling, where nodes go by their tree's number and their own.
    /// The attributes of the weights start with `prefix`.
    pub fn by_ids(n: &Node, prefix: &str, targets: usize) -> Result<Self> {
        let modes: Vec<&str> = n.required("nodes_modes")?;
        let nodes = Columns { n, count: modes.len() };
        reals(n, "nodes_hitrates")?;
        let trees = nodes.ints("nodes_treeids")?;
        let places: FxHashMap<_, _> = izip!(trees.clone(), nodes.ints("nodes_nodeids")?).zip(0..).collect();
        ensure!(places.len() == nodes.count, "two nodes of a tree have the same number");
        let place = |tree, id| {
            places.get(&(tree, id)).copied().ok_or_else(|| error!("the tree {tree} has no node {id}"))
        };

        let mut vertices = Vec::new();
        let tests = izip!(nodes.ints("nodes_featureids")?, nodes.reals("nodes_values")?, nodes.passes_nan()?);
        let children = izip!(nodes.ints("nodes_falsenodeids")?, nodes.ints("nodes_truenodeids")?);
        for (&tree, mode, (read, threshold, passes_nan), (no, yes)) in izip!(&trees, modes, tests, children) {
            vertices.push(match MODES.iter().position(|&known| known == mode) {
                Some(mode) => {
                    let children = [place(tree, no)?, place(tree, yes)?];
                    Vertex::Branch(Branch::new(mode, feature(read)?, threshold, passes_nan, children)?)
                }
                None if mode == "LEAF" => Vertex::Leaf(Vec::new()),
                None => bail!("{mode:?} is not a mode of a tree's node"),
            });
        }

        let named = |suffix| format!("{prefix}_{suffix}");
        let ids: Vec<i64> = n.required(&named("ids"))?;
        let votes = Columns { n, count: ids.len() };
        let owners = izip!(votes.ints(&named("treeids"))?, votes.ints(&named("nodeids"))?);
        for ((tree, id), target, weight) in izip!(owners, ids, votes.reals(&named("weights"))?) {
            // Old exporters weigh branches too, to no effect.
            if let Vertex::Leaf(votes) = &mut vertices[place(tree, id)?] {
                votes.push((index(target, targets, prefix)?, weight));
            }
        }
        Ok(Self { vertices, roots: (0..nodes.count).unique_by(|&place| trees[place]).collect() })
    }

    /// TreeEnsemble's spelling, with one list of branches and another of leaves.
    pub fn by_places(n: &Node, targets: usize) -> Result<Self> {
        let (modes, weights) = (tensor(n, "nodes_modes")?, tensor(n, "leaf_weights")?);
        let (nodes, leaves) = (Columns { n, count: modes.len() }, Columns { n, count: weights.len() });
        tensor(n, "nodes_hitrates")?;
        let side = |side| -> Result<Vec<usize>> {
            let place = |(id, is_leaf)| match is_leaf {
                0 => index(id, nodes.count, "node"),
                _ => Ok(nodes.count + index(id, leaves.count, "leaf")?),
            };
            let column = |suffix| nodes.ints(&format!("nodes_{side}{suffix}"));
            izip!(column("nodeids")?, column("leafs")?).map(place).collect()
        };
        let roots = n.required::<Vec<i64>>("tree_roots")?.into_iter();
        let roots = roots.map(|root| index(root, nodes.count, "node")).try_collect()?;
        let mut forest = Self { vertices: vec![Vertex::Leaf(Vec::new()); nodes.count], roots };
        for (target, weight) in izip!(leaves.ints("leaf_targetids")?, weights) {
            forest.vertices.push(Vertex::Leaf(vec![(index(target, targets, "target")?, weight)]));
        }

        let members = tensor(n, "membership_values")?;
        let mut sets = members.split(|member| member.is_nan());
        let splits = nodes.checked("nodes_splits", tensor(n, "nodes_splits")?)?;
        let tests = izip!(modes, nodes.ints("nodes_featureids")?, splits, nodes.passes_nan()?);
        for (place, (mode, read, threshold, passes_nan), no, yes) in
            izip!(0.., tests, side("false")?, side("true")?)
        {
            let branch = |mode| Branch::new(mode, feature(read)?, threshold, passes_nan, [no, yes]);
            let branch = if mode as usize == MEMBER {
                let set = sets.next().ok_or_else(|| error!("`membership_values` has too few sets"))?;
                forest.search(&set.iter().copied().sorted_by(f64::total_cmp).collect_vec(), branch(0)?)
            } else {
                branch(mode as usize)?
            };
            forest.vertices[place] = Vertex::Branch(branch);
        }
        Ok(forest)
    }

    /// A binary search of a sorted set, which ends at the children of `outcome`.
    fn search(&mut self, set: &[f64], outcome: Branch) -> Branch {
        if set.len() <= 1 {
            let threshold = set.first().copied().unwrap_or(f64::NAN);
            return Branch { test: CompareKind::Equal, threshold, ..outcome };
        }
        let (lower, upper) = set.split_at(set.len() / 2);
        let children = [upper, lower].map(|half| {
            let branch = self.search(half, outcome);
            self.vertices.push(Vertex::Branch(branch));
            self.vertices.len() - 1
        });
        Branch { test: CompareKind::Lesser, threshold: upper[0], children, ..outcome }
    }

    pub fn votes(&self) -> impl Iterator<Item = &(usize, f64)> {
        self.vertices.iter().flat_map(|vertex| match vertex {
            Vertex::Leaf(votes) => &votes[..],
            Vertex::Branch(_) => &[],
        })
    }
}
