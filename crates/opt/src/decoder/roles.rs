//! What each input of a decoder is for. Only this file knows Hugging Face's names.

use indexmap::IndexMap;
use webnnc_ir::{Dim, Error, Result, Type, symbols};

pub(super) const LOGITS: &str = "logits";
const PAST: &str = "past_key_values";
const PRESENT: &str = "present";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    Tokens,
    /// Which of the past and new tokens count.
    Mask,
    /// Each new token's place in the text.
    Positions,
    /// Each new token's place in the cache.
    Slots,
    LogitsToKeep,
    /// In a merged decoder, whether there is a past.
    UsesCache,
    Cache,
    /// What a convolution or a recurrence carries from token to token, whose size is fixed.
    State,
    /// Keys or values of the encoder's results, which a merged decoder computes in its first step.
    CrossCache,
    /// The caller gives it, once for a whole generation.
    Given,
}

pub(super) struct Input {
    pub name: String,
    pub role: Role,
    /// As declared, at batch 1.
    pub ty: Type,
}

impl Input {
    /// The output that is the next value of a cache.
    pub fn present(&self) -> String {
        self.name.replacen(if self.name.starts_with(PAST) { PAST } else { "past" }, PRESENT, 1)
    }

    /// The axis that counts tokens.
    pub fn token_axis(&self) -> Option<usize> {
        match self.role {
            Role::Cache | Role::CrossCache => self.ty.rank().checked_sub(2),
            Role::Tokens | Role::Mask | Role::Positions | Role::Slots => self.ty.rank().checked_sub(1),
            Role::State | Role::LogitsToKeep | Role::UsesCache | Role::Given => None,
        }
    }

    /// The axes of a cache, besides that of the tokens, whose size the model leaves open.
    pub fn open_axes(&self) -> Vec<usize> {
        let is_open =
            |&axis: &usize| Some(axis) != self.token_axis() && self.ty.shape[axis].as_int().is_none();
        (0..self.ty.rank()).filter(|_| self.role == Role::Cache).filter(is_open).collect()
    }

    /// The type for this many tokens.
    pub fn with_length(&self, length: Dim) -> Result<Type> {
        let (mut ty, name) = (self.ty.clone(), &self.name);
        let axis = self.token_axis().ok_or_else(|| unsuitable(format!("{name:?} has too few axes")))?;
        if ty.shape[axis].as_int().is_some() && ty.shape[axis] != length {
            let problem =
                format!("axis {axis} of {name:?} must be an open dimension, to take the size {length}");
            return Err(unsuitable(problem));
        }
        ty.shape[axis] = length;
        Ok(ty)
    }
}

pub(super) fn unsuitable(problem: impl Into<String>) -> Error {
    Error::new(problem).about("--kv-cache").with_help(
        "it needs a decoder with the inputs input_ids and past_key_values.*, and the outputs logits and present.*",
    )
}

pub(super) fn assign(declared: &IndexMap<String, Type>) -> Result<Vec<Input>> {
    let is_merged = declared.contains_key("use_cache_branch");
    let batch = declared.get("input_ids").and_then(|ids| ids.shape.first()?.as_symbol());
    let input = |(name, ty): (&String, &Type)| {
        let mut ty = ty.map_dims(|size| size.substitute(&|name| (Some(name) == batch).then_some(Dim::ONE)));
        if let [batch, _, ..] = &mut ty.shape[..] {
            *batch = batch.as_int().map_or(Dim::ONE, Dim::int);
        }
        let holds_tokens = name.ends_with("key") || name.ends_with("value") || name.contains(".encoder.");
        let role = match name.as_str() {
            "input_ids" => Role::Tokens,
            "attention_mask" | "decoder_attention_mask" => Role::Mask,
            "position_ids" => Role::Positions,
            "cache_position" => Role::Slots,
            "num_logits_to_keep" | "logits_to_keep" => Role::LogitsToKeep,
            "use_cache_branch" => Role::UsesCache,
            _ if name.starts_with("past") && !holds_tokens && ty.sizes().is_some() => Role::State,
            _ if !name.starts_with(PAST) => Role::Given,
            _ if !name.contains(".encoder.") => Role::Cache,
            _ if is_merged => Role::CrossCache,
            _ => Role::Given,
        };
        Input { name: name.clone(), role, ty }
    };
    let inputs: Vec<Input> = declared.iter().map(input).collect();
    check(&inputs)?;
    Ok(inputs)
}

fn check(inputs: &[Input]) -> Result<()> {
    let of = |role| inputs.iter().filter(move |input| input.role == role);
    let tokens = of(Role::Tokens).next().ok_or_else(|| unsuitable(r#"the model has no "input_ids""#))?;
    if !matches!(tokens.ty.shape[..], [Dim::ONE, _]) {
        return Err(unsuitable("input_ids must have rank 2, and take a batch of 1"));
    }
    if of(Role::Cache).next().is_none() {
        return Err(unsuitable("the model takes no past"));
    }
    let step_sizes = symbols(tokens.ty.shape.clone());
    for Input { name, ty, .. } in of(Role::Given) {
        let is_state = name.starts_with("past") && !name.contains(".encoder.");
        if is_state || !symbols(ty.shape.clone()).is_disjoint(&step_sizes) {
            return Err(unsuitable(format!("nothing would feed the input {name:?} on each step")));
        }
    }
    Ok(())
}
