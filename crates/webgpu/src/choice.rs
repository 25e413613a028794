//! Choosing a generator's next token on the GPU, by the definitions in the runtime's `sampling.js`.
//!
//! A token is -1 if the greatest logit is not finite. The runtime then reads the logits, and says what is wrong.

use webnnc_ir::op::{ArgKind, ArgMinMax, CumulativeSum, ReduceKind, TopK};
use webnnc_ir::{Builder, DType, Dialect, Dim, Graph, Port, Result, Type, Value};

/// The places in the vector of settings.
#[derive(Clone, Copy)]
enum Setting {
    Penalty,
    InversePenalty,
    Temperature,
    /// One less than `topK`.
    LastRank,
    TopP,
    MinP,
    Draw,
}

const SETTING_COUNT: usize = Setting::Draw as usize + 1;

/// In the order of the runtime's `CHOOSERS`. Each takes the logits and the settings.
pub(crate) fn graphs(vocabulary: Dim) -> Result<Vec<Graph>> {
    let choosers: [fn(&Chooser) -> Result<Value>; 4] =
        [|c| c.penalized(), |c| c.greedy(), |c| c.drawn(), |c| c.drawn_from_likeliest()];
    let graph = |choose: fn(&Chooser) -> Result<Value>| {
        let g = Builder::new(Dialect::Extended);
        let logits = g.input("logits", Type::new(DType::F32, [vocabulary]))?;
        let settings = g.input("settings", Type::new(DType::F32, [SETTING_COUNT]))?;
        let value = choose(&Chooser { g: &g, logits, settings, vocabulary })?;
        Ok(g.finish(vec![Port { name: "choice".into(), value }]))
    };
    choosers.into_iter().map(graph).collect()
}

struct Chooser<'a> {
    g: &'a Builder<'a>,
    logits: Value,
    settings: Value,
    vocabulary: Dim,
}

impl Chooser<'_> {
    fn setting(&self, setting: Setting) -> Result<Value> {
        self.g.pick(self.settings, 0, setting as usize)
    }

    /// A third input marks the tokens that the text has with 1, and those that are suppressed with 2.
    fn penalized(&self) -> Result<Value> {
        let Self { g, logits, vocabulary, .. } = *self;
        let marks = g.input("marks", Type::new(DType::U8, [vocabulary]))?;
        let factor = g.select(
            g.lesser(logits, 0)?,
            self.setting(Setting::Penalty)?,
            self.setting(Setting::InversePenalty)?,
        )?;
        let lowered = g.select(g.equal(marks, 1)?, g.mul(logits, factor)?, logits)?;
        g.select(g.equal(marks, 2)?, f64::NEG_INFINITY, lowered)
    }

    fn greedy(&self) -> Result<Value> {
        self.unless_irregular(self.first_greatest(self.logits)?, self.peak()?)
    }

    fn drawn(&self) -> Result<Value> {
        let peak = self.peak()?;
        let weights = self.weights(self.logits, peak)?;
        let sums = self.g.push(CumulativeSum::new(weights, 0))?;
        self.unless_irregular(self.draw(weights, sums, self.total(sums)?)?, peak)
    }

    fn drawn_from_likeliest(&self) -> Result<Value> {
        let Self { g, logits, vocabulary, .. } = *self;
        let sorted = g.push_all(TopK { input: logits, k: vocabulary, axis: 0, largest: true })?;
        let [values, ids] = sorted[..] else { unreachable!("the operator has two results") };
        let peak = g.pick(values, 0, 0)?;
        let least = g.gather(values, g.cast(self.setting(Setting::LastRank)?, DType::I32)?, 0)?;
        let weights = g.select(g.lesser(values, least)?, 0, self.weights(values, peak)?)?;
        let sums = g.push(CumulativeSum::new(weights, 0))?;
        let total = self.total(sums)?;

        // The draw ends with the first token that fills the nucleus, or before the first that is too unlikely.
        let fills_nucleus = g.greater_or_equal(sums, g.mul(total, self.setting(Setting::TopP)?)?)?;
        let is_unlikely = g.lesser(weights, self.setting(Setting::MinP)?)?;
        let ends = g.select(is_unlikely, g.sub(sums, weights)?, g.select(fills_nucleus, sums, total)?)?;
        let rank = self.draw(weights, sums, g.reduce(ReduceKind::Min, ends, &[0], false)?)?;
        self.unless_irregular(g.cast(g.gather(ids, rank, 0)?, DType::I32)?, peak)
    }

    fn peak(&self) -> Result<Value> {
        self.g.reduce(ReduceKind::Max, self.logits, &[0], false)
    }

    fn first_greatest(&self, x: Value) -> Result<Value> {
        self.g.push(ArgMinMax::new(ArgKind::Max, x, 0))
    }

    fn weights(&self, logits: Value, peak: Value) -> Result<Value> {
        self.g.exp(self.g.div(self.g.sub(logits, peak)?, self.setting(Setting::Temperature)?)?)
    }

    fn total(&self, sums: Value) -> Result<Value> {
        self.g.pick(sums, 0, self.vocabulary - 1)
    }

    /// The first place with some weight whose running sum passes the drawn share of `limit`. If rounding leaves
    /// none, it is the likeliest.
    fn draw(&self, weights: Value, sums: Value, limit: Value) -> Result<Value> {
        let g = self.g;
        let is_past = g.greater(sums, g.mul(limit, self.setting(Setting::Draw)?)?)?;
        self.first_greatest(g.select(g.and(is_past, g.greater(weights, 0)?)?, 2, weights)?)
    }

    fn unless_irregular(&self, token: Value, peak: Value) -> Result<Value> {
        self.g.select(self.g.lesser(self.g.abs(peak)?, f64::INFINITY)?, token, -1)
    }
}
