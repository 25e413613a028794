//! What a builder may do when its graph need not be static: take sizes from values, stretch open sizes of 1,
//! and assume the answer to a question about sizes.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use itertools::{Itertools, iproduct, izip};

use super::Builder;
use crate::op::*;
use crate::{Condition, DType, Dim, Error, MAX_SIZE, Relation, Result, Stage, Symbol, Type, Value, ensure};

/// The most elements of a tensor that are read as sizes.
const MAX_READ: usize = 1 << 12;

/// A size with more atoms than this gets a name. One more layer may multiply them by dozens.
const LONG_SIZE: usize = 64;

/// What the builders of one dynamic graph and its regions share.
#[derive(Default)]
pub struct Dynamic {
    /// The name that the model gives to each of its inputs' sizes, unless that name says nothing.
    pub hints: BTreeMap<Symbol, Symbol>,
    /// What to assume of the first questions. Later ones are assumed not to hold.
    pub answers: Vec<bool>,
    pub questions: RefCell<Vec<Condition>>,
}

impl Dynamic {
    fn hinted(&self, size: Dim) -> Dim {
        size.substitute(&|name| self.hints.get(name).map(|hint| Dim::count(hint)))
    }
}

impl Builder<'_> {
    pub fn with_dynamic(self, dynamic: Rc<Dynamic>) -> Self {
        Self { dynamic: Some(dynamic), ..self }.with_premises(Some(Default::default()))
    }

    /// Whether the graph may have sizes from values, branches, loops, and operators that only they allow.
    pub fn may_be_dynamic(&self) -> bool {
        self.dynamic.is_some()
    }

    /// A name that no other call on this graph, or on those around it, gives. For the sake of errors, it says
    /// which operator made it up: `TopK.K#3`.
    fn fresh_name(&self, stem: &str) -> String {
        let mut state = self.state.borrow_mut();
        state.names_made += 1;
        let (operator, stem) = (state.origin.operator(), stem.replace('`', ""));
        let owner = if operator.is_empty() { String::new() } else { format!("{operator}.") };
        format!("{owner}{stem}#{}{}", "#".repeat(self.graph.depth), state.names_made)
    }

    pub(super) fn fresh_count(&self, stem: &str) -> Dim {
        Dim::count(&self.fresh_name(stem))
    }

    /// An integer tensor of one element, as a size. Beyond the range of sizes it saturates.
    pub fn read_size(&self, value: Value, what: &str) -> Result<Dim> {
        self.define(value, || Dim::integer(&self.fresh_name(what)))
    }

    /// Like [`Builder::read_size`], for a value that cannot be negative.
    pub fn read_count(&self, value: Value) -> Result<Dim> {
        self.define(value, || self.fresh_count("count"))
    }

    /// Gives a name to a size that was computed from values, so that later expressions stay small.
    /// It must not be negative, and `what` says what it is.
    pub fn abbreviate(&self, size: Dim, what: &str) -> Result<Dim> {
        if size.has_signed_symbol() { self.name_size(size, what) } else { Ok(size) }
    }

    /// `x`, with a name for each size whose expression has grown long, so that no depth of model overflows one.
    pub fn with_short_sizes(&self, x: Value) -> Result<Value> {
        let is_long = |size: &Dim| size.weight() > LONG_SIZE;
        if !self.may_be_dynamic() || !self.shape(x).iter().any(is_long) {
            return Ok(x);
        }
        let short = |size: &Dim| if is_long(size) { self.name_size(*size, "a size") } else { Ok(*size) };
        self.reshape(x, &self.shape(x).iter().map(short).collect::<Result<Vec<_>>>()?)
    }

    fn name_size(&self, size: Dim, what: &str) -> Result<Dim> {
        self.require(size.at_least(0), || format!("{what} is negative"))?;
        let value = self.scalar(DType::I64, size)?;
        self.define_anew(value, || self.fresh_count("size"))
    }

    fn define(&self, value: Value, symbol: impl FnOnce() -> Dim) -> Result<Dim> {
        match self.as_dims(value).as_deref() {
            Some(&[known]) => Ok(known),
            _ => self.define_anew(self.reshape(self.cast(value, DType::I64)?, &[])?, symbol),
        }
    }

    fn define_anew(&self, scalar: Value, symbol: impl FnOnce() -> Dim) -> Result<Dim> {
        if let Some(&known) = self.state.borrow().read_sizes.get(&scalar) {
            return Ok(known);
        }
        let size = symbol();
        self.push(ReadSize::new(scalar, size))?;
        self.state.borrow_mut().read_sizes.insert(scalar, size);
        Ok(size)
    }

    /// Each element of an integer tensor as a size. Those that are known already stay so.
    pub(super) fn read_sizes(&self, value: Value, what: &str) -> Result<Vec<Dim>> {
        let count = self.known_size(self.ty(value).volume(), &format!("the length of {what}"))?;
        ensure!(count <= MAX_READ, "{what} has {count} elements, past the limit of {MAX_READ}");
        let name = |index| if count == 1 { what.to_owned() } else { format!("{what}[{index}]") };
        (0..count).map(|index| self.read_size(self.element(value, index)?, &name(index))).collect()
    }

    /// Why some sizes cannot decide the graph's structure.
    pub(super) fn unknown(&self, what: &str, sizes: impl IntoIterator<Item = Dim>) -> Error {
        let Some(dynamic) = &self.dynamic else { return Error::needs_pinning(what, sizes) };
        let sizes = sizes.into_iter().collect_vec();
        if crate::symbols(sizes.iter().copied()).iter().any(|name| crate::is_made_up(name)) {
            return Error::not_constant(what, Vec::new(), true);
        }
        Error::needs_pinning(what, sizes.into_iter().map(|size| dynamic.hinted(size)))
    }

    /// Takes one answer for granted. The importer builds another graph for the other.
    pub(super) fn assume(&self, question: Condition) -> Option<bool> {
        let dynamic = self.dynamic.as_ref()?;
        let mut questions = dynamic.questions.borrow_mut();
        let number = questions.iter().position(|&asked| asked == question).unwrap_or_else(|| {
            questions.push(question);
            questions.len() - 1
        });
        let answer = dynamic.answers.get(number).copied().unwrap_or(false);
        let condition = if answer { question } else { question.negated() };
        self.guard(condition, true, String::new).ok()?;
        Some(answer)
    }

    /// Uniform float32s from 0 up to 1, new on every run.
    pub fn random(&self, shape: &[Dim]) -> Result<Value> {
        if !self.may_be_dynamic() {
            return Err(crate::unsupported!("it draws random numbers, which WebNN cannot"));
        }
        self.push(Random::new(shape.to_vec(), self.fresh_name("stream")))
    }

    /// The indices, which in a dynamic graph must then lie in `-size..size`.
    pub fn checked_indices(&self, indices: Value, size: Dim) -> Result<Value> {
        let is_within =
            |index: &Dim| index.at_least(-size).is_proven() && size.at_least(*index + 1).is_proven();
        let is_settled = self.as_dims(indices).is_some_and(|known| known.iter().all(is_within))
            || (self.stage(indices) == Stage::Compile && size.as_int().is_some());
        if is_settled || !self.may_be_dynamic() {
            Ok(indices)
        } else {
            self.push(CheckIndices::new(indices, size))
        }
    }

    /// The positions of the true elements of a vector, as int64s.
    pub fn true_positions(&self, mask: Value) -> Result<Value> {
        if self.ty(mask).is_empty() {
            return self.full(&Type::new(DType::I64, [Dim::ZERO]), 0);
        }
        let count = self.reduce(ReduceKind::Sum, self.cast(mask, DType::I32)?, &[0], false)?;
        if !self.may_be_dynamic() {
            self.force(count, "the number of elements")?;
        }
        self.push(Nonzero::new(mask, self.read_count(count)?))
    }

    /// Like [`Builder::expand`], where an open size may be 1 and stretch too.
    pub fn stretch(&self, x: Value, shape: &[Dim]) -> Result<Value> {
        let (own, lead) = (self.shape(x), shape.len().saturating_sub(self.rank(x)));
        let may_stretch = |from: Dim, to: Dim| from != 1 && self.stretched_pair(from, to).is_some();
        let goal = izip!(own, &shape[lead..])
            .map(|(&from, &to)| if may_stretch(from, to) && self.may_be_one(from) { to } else { from });
        let goal = goal.collect_vec();
        if goal.len() != own.len() || goal == own { Ok(x) } else { self.push(Stretch::new(x, goal)) }
    }

    /// `x`, as an operand that must broadcast to `shape` and not enlarge it.
    pub fn fitted_to(&self, x: Value, shape: &[Dim]) -> Result<Value> {
        let stretched = self.stretch(x, shape)?;
        self.require_broadcast_to(self.shape(stretched), shape).map(|()| stretched)
    }

    /// Like [`Builder::expand`], where a 1 among the `sizes` keeps the size that `x` has.
    pub fn expand_mutually(&self, x: Value, sizes: &[Dim]) -> Result<Value> {
        let mut shape = self.broadcast(self.shape(x), sizes)?;
        let open_pairs = izip!(shape.iter_mut().rev(), sizes.iter().rev()).filter(|_| self.may_be_dynamic());
        for (result, &size) in open_pairs {
            // Nothing is known of a size that was read from a value, so it may be the larger one too.
            if size.as_symbol().is_some_and(crate::is_made_up) && self.stretched_pair(*result, size).is_some()
            {
                *result = result.broadcast(size);
            }
            let fits = ((size - 1) * (size - *result)).equals(0);
            self.require(fits, || format!("{} does not broadcast with {sizes:?}", self.ty(x)))?;
        }
        self.expand(x, &shape)
    }

    /// What two sizes broadcast to, if one that is open may be 1 and stretch. Otherwise they must be equal.
    pub(super) fn stretched_pair(&self, a: Dim, b: Dim) -> Option<Dim> {
        let (a, b) = (self.simplified(a), self.simplified(b));
        let dynamic = self.dynamic.as_ref().filter(|_| self.truth(a.equals(b)) != Some(true))?;
        let (hinted_a, hinted_b) = (dynamic.hinted(a), dynamic.hinted(b));
        // Sizes of one name are meant to be equal where they meet.
        if hinted_a == hinted_b {
            return None;
        }
        let limit = a.range().1.min(b.range().1);
        if limit > 1 && hinted_a.equals(hinted_b).relation == Relation::AtLeast {
            let whole = if hinted_a.at_least(hinted_b).is_proven() { a } else { b };
            // So are a size and its slice of a table, or of the mask over a past and its new tokens.
            let is_table_or_mask = limit < MAX_SIZE || whole.symbol_sizes().len() > 1;
            if is_table_or_mask {
                return None;
            }
            if [a, b].iter().all(|&size| whole.at_least(size).is_proven()) {
                return Some(whole);
            }
        }
        if !self.may_be_one(a) && !self.may_be_one(b) {
            return None;
        }
        let prefer = |first: bool, second: bool| (first != second).then_some(if first { b } else { a });
        prefer(self.may_be_one(a), self.may_be_one(b))
            .or_else(|| prefer(a.range().1 == 1, b.range().1 == 1))
            .or_else(|| Some(a.broadcast(b)))
    }

    fn may_be_one(&self, size: Dim) -> bool {
        self.truth(size.equals(1)) != Some(false)
    }

    /// `whole / part`, for a part that must divide the whole. Sizes of one name meet here too.
    pub fn exact_share(&self, whole: Dim, part: Dim) -> Result<Dim> {
        let Some(dynamic) = &self.dynamic else { return Ok(whole.div_floor(part)) };
        let cancels = |whole: Dim, part: Dim| whole.div_floor(part) * part == whole;
        let (whole, part) = (self.simplified(whole), self.simplified(part));
        if cancels(whole, part) {
            return Ok(whole.div_floor(part));
        }
        if cancels(dynamic.hinted(whole), dynamic.hinted(part)) {
            let [dividends, divisors] = [whole, part].map(|size| size.symbol_sizes());
            for (a, b) in
                iproduct!(dividends, divisors).filter(|&(a, b)| dynamic.hinted(a) == dynamic.hinted(b))
            {
                self.unify(a, b, || format!("{a} and {b} differ"))?;
            }
        } else {
            self.require(part.at_least(1), || "a -1 beside a size of 0 could be anything".into())?;
        }
        Ok(self.simplified(whole).div_floor(self.simplified(part)))
    }

    /// Makes explicit each stretch of an open size, so that no later pass needs to think of them.
    pub(super) fn stretch_operands(&self, op: Op) -> Result<Op> {
        let kept_axes = match &op {
            _ if !self.may_be_dynamic() => return Ok(op),
            Op::Expand(expand) => {
                return Ok(Expand::new(
                    self.stretch(expand.input, &expand.new_shape)?,
                    expand.new_shape.clone(),
                )
                .into());
            }
            Op::Gemm(gemm @ Gemm { c: Some(c), .. }) => {
                let shape = self.infer(&Gemm { c: None, ..gemm.clone() }.into())?.remove(0).shape;
                return Ok(Gemm { c: Some(self.stretch(*c, &shape)?), ..gemm.clone() }.into());
            }
            Op::Matmul(_) => 2,
            _ if op.is_elementwise() => 0,
            _ => return Ok(op),
        };
        let split = |operand| self.shape(operand).split_at(self.rank(operand).saturating_sub(kept_axes));
        let Ok(shape) =
            op.operands().into_iter().try_fold(Vec::new(), |shape, x| self.broadcast(&shape, split(x).0))
        else {
            // Inference says what is wrong, in the operator's own words.
            return Ok(op);
        };
        op.try_map_operands(|_, operand| self.stretch(operand, &[&shape, split(operand).1].concat()))
    }
}
