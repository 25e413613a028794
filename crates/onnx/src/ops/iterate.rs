//! A formula that repeats: as a loop where the graph may have one, and otherwise written out.

use webnnc_ir::{Builder, Dim, Nested, Result, Value};

/// Up to here, steps that are written out cost less than a loop.
const FEW_STEPS: usize = 8;

/// Where a step is built.
pub(crate) struct Body<'a> {
    pub g: &'a Builder<'a>,
    nested: Option<&'a Nested<'a>>,
}

impl Body<'_> {
    /// A value from outside, as the step sees it.
    pub fn capture(&self, value: Value) -> Result<Value> {
        self.nested.map_or(Ok(value), |nested| nested.capture(value))
    }
}

/// Given its number and the carried values, a step answers with the next of those, and then rows to stack.
type Step<'a> = dyn Fn(&Body, Dim, &[Value]) -> Result<Vec<Value>> + 'a;

/// The last carried values, and then the stacks. In a static graph the caller must keep `count` within reason,
/// and above 0 if there are rows.
pub(crate) fn iterate(g: &Builder, count: Dim, initial: &[Value], step: &Step) -> Result<Vec<Value>> {
    let is_few = count.as_usize().is_some_and(|count| (1..=FEW_STEPS).contains(&count));
    if g.may_be_dynamic() && !is_few {
        return g.repeat_times(count, initial, &|nested, number, carried| {
            step(&Body { g: &nested.g, nested: Some(nested) }, number, carried)
        });
    }
    let (mut results, mut rows) = (initial.to_vec(), Vec::new());
    for number in 0..g.known_size(count, "the number of steps")? {
        results = step(&Body { g, nested: None }, number.into(), &results)?;
        rows.push(results.split_off(initial.len()));
    }
    for index in 0..rows.first().map_or(0, Vec::len) {
        results.push(g.stack(&rows.iter().map(|row| row[index]).collect::<Vec<_>>(), 0)?);
    }
    Ok(results)
}
