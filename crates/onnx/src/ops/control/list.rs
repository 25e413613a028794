//! A sequence whose length is known only at run time, as two tensors that branches and loops can carry.

use itertools::{Itertools, izip};
use webnnc_ir::op::{CumulativeSum, ReduceKind, Reduction, ScatterRows};
use webnnc_ir::{
    Builder, DType, Dim, Result, Type, Value, dims, ensure_supported, is_made_up, symbols, volume,
};

use crate::binding::Binding;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct List {
    /// The items' elements, end to end, and an int64 table with a row for each item: its volume and its shape.
    pub tensors: [Value; 2],
    /// The sizes that all items are known to share.
    pub sizes: Vec<Option<Dim>>,
}

/// What the items of a sequence have in common.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Form {
    dtype: DType,
    sizes: Vec<Option<Dim>>,
}

impl Form {
    fn of_tensor(ty: &Type) -> Self {
        Self { dtype: ty.dtype, sizes: ty.shape.iter().copied().map(Some).collect() }
    }

    /// `None` unless the binding is a sequence that may hold something.
    pub fn of(g: &Builder, binding: &Binding) -> Result<Option<Self>> {
        match binding {
            Binding::List(list) => Ok(Some(list.form(g))),
            Binding::Sequence(items) => Self::join_all(items.iter().map(|&x| Self::of_tensor(g.ty(x)))),
            _ => Ok(None),
        }
    }

    fn join(self, other: Self) -> Result<Self> {
        let [(a, a_rank), (b, b_rank)] = [&self, &other].map(|form| (form.dtype, form.sizes.len()));
        ensure_supported!(
            (a, a_rank) == (b, b_rank),
            "a sequence of run-time length holds both {a} of rank {a_rank} and {b} of rank {b_rank}"
        );
        let sizes = izip!(self.sizes, other.sizes).map(|(a, b)| a.filter(|_| a == b)).collect();
        Ok(Self { dtype: a, sizes })
    }

    fn join_all(forms: impl IntoIterator<Item = Self>) -> Result<Option<Self>> {
        forms.into_iter().map(Ok).reduce(|a, b| a?.join(b?)).transpose()
    }

    /// The form in which two sequences can leave their regions through the same ports. It is `None` for other
    /// bindings, and for sequences of one known length, which need no change.
    pub fn meeting(sides: [(&Builder, &Binding); 2]) -> Result<Option<Self>> {
        match sides.map(|(_, binding)| binding) {
            [Binding::Sequence(a), Binding::Sequence(b)] if a.len() == b.len() => return Ok(None),
            [Binding::Sequence(_) | Binding::List(_), Binding::Sequence(_) | Binding::List(_)] => {}
            _ => return Ok(None),
        }
        let forms: Vec<_> = sides.into_iter().map(|(g, binding)| Self::of(g, binding)).try_collect()?;
        let mut form = Self::join_all(forms.into_iter().flatten())?;
        // A size that a node defines may mean nothing outside the region, or something else on the next trip.
        for size in form.iter_mut().flat_map(|form| &mut form.sizes) {
            size.take_if(|size| symbols([*size]).into_iter().any(is_made_up));
        }
        Ok(form)
    }

    /// A sequence whose items fit this form, as a list that knows no more of them.
    pub fn list(&self, g: &Builder, sequence: &Binding) -> Result<List> {
        if let Binding::List(list) = sequence {
            return Ok(List { tensors: list.tensors, sizes: self.sizes.clone() });
        }
        let items = sequence.tensors();
        let parts: Vec<Value> = items.iter().map(|&x| g.flatten(x, &[])).try_collect()?;
        let elements =
            if parts.is_empty() { g.full(&Type::new(self.dtype, [0]), 0)? } else { g.concat(&parts, 0)? };
        let rows = items.iter().flat_map(|&x| [&[g.ty(x).volume()], g.shape(x)].concat());
        let table = g.reshape(g.vector(DType::I64, rows)?, &dims![items.len(), 1 + self.sizes.len()])?;
        Ok(List { tensors: [elements, table], sizes: self.sizes.clone() })
    }
}

impl List {
    /// The slices of `x` along an axis, each of which keeps that axis or not.
    pub(super) fn of_slices(g: &Builder, x: Value, axis: usize, keeps_axis: bool) -> Result<Self> {
        let mut shape = g.shape(x).to_vec();
        let count = shape[axis];
        shape.splice(axis..=axis, keeps_axis.then_some(Dim::ONE));
        let row = g.vector(DType::I64, [&[volume(&shape)], &shape[..]].concat())?;
        let table = g.expand(row, &dims![count, 1 + shape.len()])?;
        let elements = g.flatten(g.move_axis(x, axis, 0)?, &[])?;
        Ok(Self { tensors: [elements, table], sizes: shape.into_iter().map(Some).collect() })
    }

    /// The parts of `x` that have these int64 lengths along an axis.
    pub(super) fn of_parts(g: &Builder, x: Value, axis: usize, lengths: Value) -> Result<Self> {
        let shape = g.shape(x);
        let shortest = g.read_size(g.reduce(ReduceKind::Min, lengths, &[0], false)?, "shortest")?;
        g.require(shortest.at_least(0), || format!("a part has the length {shortest}"))?;
        let total = total(g, lengths)?;
        g.unify(total, shape[axis], || format!("the parts add up to {total}, but the input is {}", g.ty(x)))?;

        let (outer, inner) = (volume(&shape[..axis]), volume(&shape[axis + 1..]));
        let mut rows = g.flatten(x, &[axis + 1])?;
        if outer != 1 {
            let places = g.flatten(row_places(g, lengths, outer, shape[axis])?, &[])?;
            rows = g.push(ScatterRows::new(rows, places, rows))?;
        }
        let column = |other: usize| match other == axis {
            true => Ok(lengths),
            false => g.full(g.ty(lengths), shape[other]),
        };
        let columns = std::iter::once(g.mul(lengths, outer * inner)).chain((0..shape.len()).map(column));
        let table = g.stack(&columns.collect::<Result<Vec<_>>>()?, 1)?;
        let sizes = shape.iter().enumerate().map(|(other, &size)| (other != axis).then_some(size)).collect();
        Ok(Self { tensors: [g.flatten(rows, &[])?, table], sizes })
    }

    fn form(&self, g: &Builder) -> Form {
        Form { dtype: g.dtype(self.tensors[0]), sizes: self.sizes.clone() }
    }

    pub(super) fn length(&self, g: &Builder) -> Dim {
        g.shape(self.tensors[1])[0]
    }

    /// Each item's size on an axis.
    fn column(&self, g: &Builder, axis: usize) -> Result<Value> {
        g.pick(self.tensors[1], 1, 1 + axis)
    }

    /// How many elements come before an item.
    fn offset(&self, g: &Builder, place: Dim) -> Result<Dim> {
        match self.sizes.iter().copied().product::<Option<Dim>>() {
            _ if place == self.length(g) => Ok(g.shape(self.tensors[0])[0]),
            Some(each) => Ok(each * place),
            None => total(g, g.narrow(g.pick(self.tensors[1], 1, 0)?, 0, 0, place)?),
        }
    }

    pub(super) fn item(&self, g: &Builder, place: Dim) -> Result<Value> {
        let size = |(axis, known): (usize, &Option<Dim>)| {
            known.map_or_else(|| g.read_count(g.pick(self.column(g, axis)?, 0, place)?), Ok)
        };
        let shape: Vec<Dim> = self.sizes.iter().enumerate().map(size).try_collect()?;
        g.reshape(g.narrow(self.tensors[0], 0, self.offset(g, place)?, volume(&shape))?, &shape)
    }

    /// The list with `added` in place of its items from `start` up to `end`.
    pub(super) fn spliced(&self, g: &Builder, [start, end]: [Dim; 2], added: Option<Value>) -> Result<Self> {
        let form = added.into_iter().try_fold(self.form(g), |form, x| form.join(Form::of_tensor(g.ty(x))))?;
        let added = form.list(g, &Binding::Sequence(added.into_iter().collect()))?;
        let splice = |index: usize, start: Dim, end: Dim| {
            let old = self.tensors[index];
            let after = g.narrow(old, 0, end, g.shape(old)[0] - end)?;
            g.concat(&[g.narrow(old, 0, 0, start)?, added.tensors[index], after], 0)
        };
        let elements = splice(0, self.offset(g, start)?, self.offset(g, end)?)?;
        Ok(Self { tensors: [elements, splice(1, start, end)?], sizes: form.sizes })
    }

    /// The items along a new axis, or along one of their own.
    pub(super) fn joined(&self, g: &Builder, axis: usize, is_new_axis: bool) -> Result<Value> {
        let (elements, count) = (self.tensors[0], self.length(g));
        g.require(count.at_least(1), || "the sequence is empty".into())?;
        // If an item is smaller than the largest, the elements fall short, and the reshape says so.
        let size = |(other, &known): (usize, &Option<Dim>)| match known {
            Some(size) => Ok(size),
            None if other == axis && !is_new_axis => total(g, self.column(g, other)?),
            None => g.read_count(g.reduce(ReduceKind::Max, self.column(g, other)?, &[0], false)?),
        };
        let mut shape: Vec<Dim> = self.sizes.iter().enumerate().map(size).try_collect()?;
        if is_new_axis || self.sizes[axis].is_some() {
            let stacked = g.move_axis(g.reshape(elements, &[&[count], &shape[..]].concat())?, 0, axis)?;
            if is_new_axis {
                return Ok(stacked);
            }
            shape[axis] = shape[axis] * count;
            return g.reshape(stacked, &shape);
        }
        let outer = volume(&shape[..axis]);
        let mut rows = g.reshape(elements, &[outer * shape[axis], volume(&shape[axis + 1..])])?;
        if outer != 1 {
            rows = g.gather(rows, row_places(g, self.column(g, axis)?, outer, shape[axis])?, 0)?;
        }
        g.reshape(rows, &shape)
    }
}

fn total(g: &Builder, counts: Value) -> Result<Dim> {
    g.read_count(g.reduce(ReduceKind::Sum, counts, &[0], false)?)
}

/// Cut `[outer, total]` rows into parts with these lengths on the second axis, and lay the parts end to end:
/// this is where each row then lies.
fn row_places(g: &Builder, lengths: Value, outer: Dim, total: Dim) -> Result<Value> {
    let lengths = g.cast(lengths, DType::I32)?;
    let ends = g.push(CumulativeSum::new(lengths, 0))?;
    let column = |count: Dim, fill: i32| g.full(&Type::new(DType::I32, [count, Dim::ONE]), fill);
    let (input, updates) = (column(total + 1, 0)?, column(g.shape(lengths)[0], 1)?);
    let endings = g.push(ScatterRows { input, rows: ends, updates, reduction: Reduction::Add })?;
    let parts = g.push(CumulativeSum::new(g.narrow(g.flatten(endings, &[])?, 0, 0, total)?, 0))?;
    let (start, length) = (g.gather(g.sub(ends, lengths)?, parts, 0)?, g.gather(lengths, parts, 0)?);
    let in_first_row = g.add(g.mul(start, outer - 1)?, g.iota(DType::I32, total)?)?;
    g.add(g.mul(g.coordinates(DType::I32, &[outer, total], 0)?, length)?, in_first_row)
}
