//! `If`. A static graph holds the branch that is taken, or else both and a choice between their results.
//! A dynamic one runs only one of them.

use rustc_hash::FxHashSet;
use webnnc_ir::{Builder, Closure, Condition, DType, Dim, Result, Stage, Value, bail, ensure};

use super::list::Form;
use crate::binding::{Binding, are_alike, flattened, shaped_like};
use crate::node::Node;
use crate::ops::{MANY, Operator, op};
use crate::proto::GraphProto;

pub(super) const OPERATORS: &[Operator] = &[op("If", 1, 1..=1).folded().lower_bindings(MANY, branch)];

const CONDITION: &str = "the condition";

fn branch(g: &Builder, n: &Node) -> Result<Vec<Binding>> {
    let branches: [&GraphProto; 2] = [n.required("then_branch")?, n.required("else_branch")?];
    let condition = as_condition(g, n.input(0)?)?;
    let undecided = match decide(g, condition) {
        Ok(holds) => return n.scope.call(branches[usize::from(!holds)], Vec::new()),
        Err(error) => error,
    };
    match g.stage(condition) {
        Stage::Compile => Err(undecided),
        _ if g.may_be_dynamic() => choose_at_run_time(g, n, condition, branches),
        Stage::Load => {
            n.scope.importer.attempt(|| choose_by_size(g, n, condition, branches)).ok_or(undecided)
        }
        Stage::Run => {
            let [then, otherwise] = branches.map(|branch| n.scope.call(branch, Vec::new()));
            choose(g, condition, &then?, &otherwise?).map_err(|difference| {
                let help = "WebAssembly runs one branch or the other: compile with --backend both";
                undecided.about(difference.message()).replace_help(help)
            })
        }
    }
}

fn choose_at_run_time(
    g: &Builder,
    n: &Node,
    condition: Value,
    branches: [&GraphProto; 2],
) -> Result<Vec<Binding>> {
    let [then, otherwise] = branches.map(|branch| {
        n.scope.importer.if_valid(|| {
            let region = g.nested();
            let results = n.scope.inside(&region).call(branch, Vec::new())?;
            Ok((region, results))
        })
    });
    let mut lowered = [then?, otherwise?];
    match &mut lowered {
        [Ok((then, these)), Ok((otherwise, those))] => {
            for (a, b) in these.iter_mut().zip(those) {
                if let Some(form) = Form::meeting([(&then.g, a), (&otherwise.g, b)])? {
                    (*a, *b) =
                        (Binding::List(form.list(&then.g, a)?), Binding::List(form.list(&otherwise.g, b)?));
                }
            }
        }
        [Ok((only, results)), _] | [_, Ok((only, results))] => {
            for result in results {
                if let Some(form) = Form::meeting([(&only.g, &*result); 2])? {
                    *result = Binding::List(form.list(&only.g, result)?);
                }
            }
        }
        _ => {}
    }
    let lowered =
        lowered.map(|branch| branch.map(|(region, results)| (region.finish(&flattened(&results)), results)));
    if let [Ok((then, these)), Ok((otherwise, those))] = &lowered {
        let ranks = |branch: &Closure| branch.result_types().iter().map(|ty| ty.rank()).collect::<Vec<_>>();
        // What follows depends on the ranks, so it is compiled for one branch at a time.
        if !are_alike(these, those) || ranks(then) != ranks(otherwise) {
            let holds = g.decide(g.read_count(condition)?.is_true(), CONDITION)?;
            return n.scope.call(branches[usize::from(!holds)], Vec::new());
        }
    }
    let pattern = lowered.iter().flatten().map(|(_, results)| results.clone()).next().unwrap_or_default();
    shaped_like(&pattern, &g.branch(condition, lowered.map(|branch| Ok(branch?.0)))?)
}

/// A tensor of one element as a boolean scalar.
pub(crate) fn as_condition(g: &Builder, value: Value) -> Result<Value> {
    let ty = g.ty(value);
    ensure!(ty.dtype == DType::Bool, "{CONDITION} must be bool, not {}", ty.dtype);
    g.require(ty.volume().equals(1), || format!("{CONDITION} must have one element, but is {ty}"))?;
    g.reshape(value, &[])
}

/// The value of a boolean scalar, or an error that names what it depends on.
pub(crate) fn decide(g: &Builder, condition: Value) -> Result<bool> {
    Ok(g.force(condition, CONDITION)?.elements::<u8>()[0] != 0)
}

/// The browser builds both branches at every size, so neither may need anything of the sizes that the
/// other does not: that would turn away sizes which never take it.
fn choose_by_size(
    g: &Builder,
    n: &Node,
    condition: Value,
    branches: [&GraphProto; 2],
) -> Result<Vec<Binding>> {
    let [(then, needs), (otherwise, other_needs)] = branches.map(|branch| {
        let first = g.node_count();
        let (results, guards) = g.without_guards(|| n.scope.call(branch, Vec::new()));
        (results, [guards, emptiness_risks(g, first)])
    });
    let as_set = |needs: &[Vec<Condition>]| needs.concat().into_iter().collect::<FxHashSet<_>>();
    ensure!(as_set(&needs) == as_set(&other_needs), "the branches suit different sizes");
    needs[0].iter().try_for_each(|&need| g.require(need, || need.to_string()))?;

    let (then, otherwise) = (then?, otherwise?);
    let (results, guards) = g.without_guards(|| choose(g, condition, &then, &otherwise));
    ensure!(guards.is_empty(), "the branches give different shapes");
    results
}

/// WebNN has no empty tensors, so each size that the nodes from `first` on bring in must be at least 1.
fn emptiness_risks(g: &Builder, first: usize) -> Vec<Condition> {
    let mut risks = Vec::new();
    for (_, node) in g.nodes().rev().take(g.node_count() - first) {
        let operands = node.op.operands();
        let is_new = |size: &&Dim| operands.iter().all(|&operand| !g.shape(operand).contains(size));
        let sizes = node.types.iter().flat_map(|ty| &ty.shape).filter(is_new);
        risks.extend(sizes.map(|size| size.at_least(1)).filter(|need| need.truth().is_none()));
    }
    risks
}

/// `then` where the condition holds, and `otherwise` where it does not. Their types must agree.
pub(crate) fn choose(
    g: &Builder,
    condition: Value,
    then: &[Binding],
    otherwise: &[Binding],
) -> Result<Vec<Binding>> {
    let tensors = |a: Value, b: Value| {
        let differ = || format!("a result is either {} or {}", g.ty(a), g.ty(b));
        ensure!(g.dtype(a) == g.dtype(b) && g.rank(a) == g.rank(b), "{}", differ());
        g.shape(a).iter().zip(g.shape(b)).try_for_each(|(&a, &b)| g.unify(a, b, differ).map(drop))?;
        if a == b { Ok(a) } else { g.select(condition, a, b) }
    };
    let pair = |pair| match pair {
        (&Binding::Tensor(a), &Binding::Tensor(b)) => tensors(a, b).map(Binding::Tensor),
        (Binding::Sequence(a), Binding::Sequence(b)) => {
            ensure!(a.len() == b.len(), "a sequence has either {} or {} tensors", a.len(), b.len());
            a.iter().zip(b.iter()).map(|(&a, &b)| tensors(a, b)).collect::<Result<_>>().map(Binding::Sequence)
        }
        (Binding::Nothing, Binding::Nothing) => Ok(Binding::Nothing),
        (a, b) => bail!("a result is either {} or {}", Binding::kind(a), Binding::kind(b)),
    };
    ensure!(then.len() == otherwise.len(), "there are either {} or {} results", then.len(), otherwise.len());
    then.iter().zip(otherwise).map(pair).collect()
}
