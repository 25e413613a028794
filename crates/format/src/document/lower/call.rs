//! Matching a statement's arguments with its operator's parameters.

use indexmap::IndexMap;
use itertools::Itertools;
use webnnc_ir::op::{Arg, Field, Layout, Parameter, Place, signatures};
use webnnc_ir::{Builder, DType, Dim, Error, Number, Op, Result, Type, Value, bail, ensure, error};

use super::Scope;
use super::spellings::{SPELLINGS, Spelling};
use crate::document::{Literal, Name, Statement, Term};
use crate::source::{suggest, unknown};

/// Options that any operator may carry, and that mean nothing to the graph.
const REMARKS: [&str; 2] = ["label", "metadata"];

/// An operator and its arguments, on the way from a file's spelling to WebNN's.
pub(super) struct Call<'a> {
    pub g: &'a Builder<'a>,
    pub operator: &'a str,
    pub parameters: &'static [Parameter],
    pub arguments: IndexMap<&'a str, Arg>,
    /// How many names the statement gives to the results.
    pub results: usize,
}

impl<'a> Scope<'a> {
    /// The statement's results, or none if it reads a name whose own error has been reported.
    pub(super) fn call(&self, statement: &'a Statement) -> Result<Option<Vec<Value>>> {
        let spelling = SPELLINGS.iter().find(|spelling| spelling.name == statement.operator.value);
        let (operator, parameters) = self.operator(&statement.operator, spelling)?;
        check_options(statement, parameters, spelling.map_or(&[], |spelling| spelling.options))?;
        if statement.mentions().any(|name| self.has_failed(name)) {
            return Ok(None);
        }

        let results = statement.results().len();
        let mut call = Call { g: &self.g, operator, parameters, arguments: IndexMap::new(), results };
        for (key, term) in statement.options.iter().filter(|(key, _)| !REMARKS.contains(&key.as_str())) {
            let parameter = parameters.iter().find(|parameter| parameter.name == key.value);
            if !means_default(term, parameter) {
                let is_operand = parameter.is_some_and(|parameter| parameter.is_operand);
                call.arguments.insert(key, self.arg(key, term, is_operand)?);
            }
        }
        self.place_operands(&mut call, &statement.operands)?;

        let op = if let Some(spelling) = spelling { (spelling.build)(call) } else { call.build() };
        let values = op.and_then(|op| self.g.push_all(op)).map_err(|error| narrow(error, statement))?;
        ensure!(
            values.len() == results,
            "{operator} gives {} result(s) here, but the statement names {results}",
            values.len()
        );
        Ok(Some(values))
    }

    fn operator(
        &self,
        name: &Name,
        spelling: Option<&Spelling>,
    ) -> Result<(&'static str, &'static [Parameter])> {
        let all = signatures();
        let wanted = spelling.map_or(name.as_str(), |spelling| spelling.like);
        match (all.iter().find(|signature| signature.name == wanted), spelling) {
            (Some(signature), _) => Ok((signature.name, signature.parameters)),
            (None, Some(leaf)) if leaf.name == "constant" => Ok((leaf.name, &[])),
            (None, Some(leaf)) => self.document.allows_own(leaf.name).map(|()| (leaf.name, &[][..])),
            (None, None) => Err(unknown("operator", name, &all.iter().map(|known| known.name).collect_vec())
                .with_help("`webnnc ops` lists the operators")),
        }
    }

    fn arg(&self, key: &str, term: &Term, is_operand: bool) -> Result<Arg> {
        Ok(match &term.value {
            Literal::List(items) => {
                Arg::List(items.iter().map(|item| self.arg(key, item, is_operand)).try_collect()?)
            }
            _ if is_operand => Arg::Operand(self.value(&term.to_name()?)?),
            Literal::Bool(value) => Arg::Bool(*value),
            Literal::Object(_) => Arg::Size(self.dim(&term.to_size()?)?),
            // Base64 may look like a number.
            Literal::String(word) if key == "data" => Arg::Word(word.clone()),
            Literal::String(word) | Literal::Name(word) => {
                term.as_number().map_or(Arg::Word(word.clone()), Arg::Number)
            }
            _ => Arg::Number(term.to_number()?),
        })
    }

    /// Operands without a name fill the operand parameters in order, options included.
    fn place_operands(&self, call: &mut Call, operands: &[Name]) -> Result<()> {
        let values: Vec<Value> = operands.iter().map(|name| self.value(name)).try_collect()?;
        let places = call.parameters.iter().filter(|parameter| parameter.is_operand).collect_vec();
        let args = match call.operator {
            "concat" if !values.is_empty() => vec![values.to_arg()],
            _ => values.iter().map(Value::to_arg).collect(),
        };
        if let Some(extra) = operands.get(places.len()).filter(|_| args.len() > places.len()) {
            let names = places.iter().map(|place| place.name).join(", ");
            return Err(extra.blame(error!("too many operands: {} takes ({names})", call.operator)));
        }
        for ((place, arg), name) in places.into_iter().zip(args).zip(operands) {
            // rustnn writes a convolution's bias both ways.
            if call.arguments.insert(place.name, arg.clone()).is_some_and(|named| named != arg) {
                return Err(name.blame(error!("`{}` is given both by position and by name", place.name)));
            }
        }
        Ok(())
    }
}

fn check_options(statement: &Statement, parameters: &[Parameter], others: &[&str]) -> Result<()> {
    let known = parameters.iter().map(|parameter| parameter.name).chain(others.iter().copied());
    let keys = statement.options.iter().map(|(key, _)| key);
    if let Some(key) = keys.clone().find(|key| !known.clone().chain(REMARKS).contains(&key.as_str())) {
        let error = error!("{} has no option `{}`", statement.operator.value, key.escape_debug());
        let named = parameters.iter().filter(|of| !of.is_operand || of.place != Place::Positional);
        let listed = named.map(|parameter| parameter.name).join(", ");
        let help =
            if listed.is_empty() { "it takes only operands".into() } else { format!("it takes {listed}") };
        return Err(key.blame(suggest(error, key, known).with_help(help)));
    }
    match keys.duplicates_by(|key| key.as_str()).next() {
        Some(key) => Err(key.blame(error!("`{}` is given twice", key.value))),
        None => Ok(()),
    }
}

/// rustnn writes every option, and leaves those that were not set empty.
fn means_default(term: &Term, parameter: Option<&Parameter>) -> bool {
    match &term.value {
        Literal::Null => true,
        Literal::String(word) => word.is_empty(),
        Literal::List(items) if items.is_empty() => {
            parameter.is_some_and(|parameter| match parameter.place {
                Place::Positional => false,
                // Reducing over no axes is not reducing over all of them.
                Place::ImpliedOption => parameter.name != "axes",
                Place::Option => true,
            })
        }
        _ => false,
    }
}

/// Points at an option, if the error names one first.
fn narrow(error: Error, statement: &Statement) -> Error {
    let subject = error.message().split('`').nth(1);
    match statement.options.iter().find(|(key, _)| subject == Some(key)) {
        Some((_, term)) => term.blame(error),
        None => error,
    }
}

impl<'a> Call<'a> {
    /// Removes an argument and gives it a type.
    pub fn take<T: Field>(&mut self, name: &str) -> Result<Option<T>> {
        let arg = self.arguments.swap_remove(name);
        arg.map(T::from_arg).transpose().map_err(|error| error.about(format_args!("`{name}`")))
    }

    pub fn require<T: Field>(&mut self, name: &str) -> Result<T> {
        self.take(name)?.ok_or_else(|| error!("`{name}` is missing"))
    }

    pub fn get<T: Field>(&mut self, name: &'a str) -> Result<Option<T>> {
        Ok(self.take::<T>(name)?.inspect(|value| self.set(name, value)))
    }

    pub fn set(&mut self, name: &'a str, value: &impl Field) {
        self.arguments.insert(name, value.to_arg());
    }

    /// Moves an argument from an older name to WebNN's.
    pub fn rename(&mut self, old: &str, new: &'a str) -> Result<()> {
        if let Some(arg) = self.arguments.swap_remove(old) {
            let other = self.arguments.insert(new, arg.clone());
            ensure!(other.is_none_or(|other| other == arg), "`{old}` and `{new}` disagree");
        }
        Ok(())
    }

    /// The type of the first operand.
    pub fn input(&self) -> Result<&'a Type> {
        let name = self.parameters.first().map_or("input", |parameter| parameter.name);
        let arg = self.arguments.get(name).ok_or_else(|| error!("`{name}` is missing"))?;
        match if let Arg::List(items) = arg { items.first() } else { Some(arg) } {
            Some(&Arg::Operand(value)) => Ok(self.g.ty(value)),
            _ => bail!("`{name}` must be an operand"),
        }
    }

    /// Makes the negative axes in an argument count from the end of `rank` axes.
    pub fn wrap_axes(&mut self, name: &str, rank: usize) -> Result<()> {
        let axes = match self.arguments.get_mut(name) {
            Some(Arg::List(items)) => items,
            Some(one) => std::slice::from_mut(one),
            None => return Ok(()),
        };
        for arg in axes {
            if let Some(axis @ ..0) = Dim::from_arg(arg.clone()).ok().and_then(Dim::as_int) {
                let wrapped = rank.checked_add_signed(axis as isize);
                *arg = wrapped
                    .ok_or_else(|| error!("`{name}`: {axis} is out of range for rank {rank}"))?
                    .to_arg();
            }
        }
        Ok(())
    }

    /// The operator, once the arguments have WebNN's names.
    pub fn build(mut self) -> Result<Op> {
        let input = self.input()?;
        ["axis", "axes", "permutation"]
            .into_iter()
            .try_for_each(|name| self.wrap_axes(name, input.rank()))?;
        // In JavaScript a long integer is a BigInt, which only 64-bit integer operands take.
        for arg in self.arguments.values_mut().filter(|_| !matches!(input.dtype, DType::I64 | DType::U64)) {
            if let Arg::Number(number @ Number::Int(..)) = arg
                && number.as_i128().unsigned_abs() >= 1 << f64::MANTISSA_DIGITS
            {
                *number = number.as_f64().into();
            }
        }
        for parameter in self.parameters.iter().filter(|parameter| parameter.place == Place::ImpliedOption) {
            if !self.arguments.contains_key(parameter.name) {
                let implied = self.implied(parameter.name, input)?;
                self.arguments.insert(parameter.name, implied);
            }
        }
        Op::from_arguments(self.operator, &mut |name| self.arguments.swap_remove(name).unwrap_or(Arg::Absent))
            .map_err(|error| error.about(self.operator))
    }

    /// WebNN's default for an option that depends on the input.
    fn implied(&mut self, name: &str, input: &Type) -> Result<Arg> {
        let axes = 0..input.rank();
        Ok(match (self.operator, name) {
            (_, "permutation") => axes.rev().collect_vec().to_arg(),
            (_, "windowDimensions") => {
                ensure!(input.rank() == 4, "{}: `input` is {input}, but must have rank 4", self.operator);
                let layout = self.get("layout")?.unwrap_or(Layout::Nchw);
                layout.spatial_axes().map(|axis| input.shape[axis]).to_arg()
            }
            ("layerNormalization", _) => axes.skip(1).collect_vec().to_arg(),
            _ => axes.collect_vec().to_arg(),
        })
    }
}
