//! Finding one weight under two forms, as when a back end widens a type or swaps axes that another leaves alone.
//!
//! Twins are found by their values, so no back end needs to know what another does to a weight.

use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};
use webnnc_ir::op::{Transpose, permuted};
use webnnc_ir::{Constant, DType, NodeId, Result, Tensor, Type};

use super::{Storage, Transposition};

/// Above this rank, there are too many orders of axes to try.
const MAX_PERMUTED_RANK: usize = 5;

/// A constant that a loader can make from another's weight, by a cast and perhaps a transposition.
pub(super) struct Twin {
    pub original: Constant,
    pub transposition: Option<Transposition>,
}

#[derive(Clone, Copy)]
struct Request<'a> {
    constant: &'a Constant,
    /// The first back end to ask for it.
    backend: usize,
}

/// `requests` has each back end's constants.
pub(super) fn find(requests: &[Vec<&Constant>]) -> Result<FxHashMap<Constant, Twin>> {
    let mut twins = FxHashMap::default();
    for same_length in candidates(requests) {
        let fingerprinted =
            same_length.into_iter().map(|request| Ok((fingerprint(request.constant)?, request)));
        let fingerprinted: Vec<(u64, Request)> = fingerprinted.collect::<Result<_>>()?;
        for mut alike in fingerprinted.into_iter().into_group_map().into_values() {
            // The narrowest is the best to store, if the others can be made from it.
            alike.sort_by_key(|request| request.constant.byte_len());
            twins.extend(twins_among(&alike)?);
        }
    }
    Ok(twins)
}

/// The constants that not every back end asks for, in groups of one length. The rest need not be computed twice.
fn candidates<'a>(requests: &[Vec<&'a Constant>]) -> impl Iterator<Item = Vec<Request<'a>>> {
    let sets: Vec<FxHashSet<&Constant>> = requests.iter().map(|own| own.iter().copied().collect()).collect();
    let all = requests
        .iter()
        .enumerate()
        .flat_map(|(backend, own)| own.iter().map(move |&constant| Request { constant, backend }));
    let unshared = all
        .unique_by(|request| request.constant)
        .filter(|request| !sets.iter().all(|set| set.contains(request.constant)))
        .filter(|request| matches!(Storage::of(request.constant), Storage::Plain));
    let groups = unshared.into_group_map_by(|request| request.constant.len()).into_values();
    groups.filter(|group| !group.iter().map(|request| request.backend).all_equal())
}

/// The same for the same numbers in any order, and in any type that holds them as float32 does.
fn fingerprint(constant: &Constant) -> Result<u64> {
    let tensor = constant.tensor()?;
    let spread =
        |number: &f32| u64::from(number.to_bits()).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29);
    let sum = tensor.cast(DType::F32).elements::<f32>().iter().map(spread).fold(0, u64::wrapping_add);
    tensor.bytes().release();
    Ok(sum)
}

fn twins_among(alike: &[Request]) -> Result<Vec<(Constant, Twin)>> {
    let mut best = Vec::new();
    for original in alike {
        let mut twins = Vec::new();
        for other in alike.iter().filter(|other| other.constant != original.constant) {
            twins.extend(derive(original.constant, *other)?.map(|twin| (other.constant.clone(), twin)));
        }
        if twins.len() > best.len() {
            best = twins;
        }
        if best.len() + 1 == alike.len() {
            break;
        }
    }
    Ok(best)
}

fn derive(original: &Constant, wanted: Request) -> Result<Option<Twin>> {
    let target = wanted.constant.tensor()?;
    let source = original.tensor()?;
    if !loaders_can_cast(source.dtype(), target.dtype()) {
        return Ok(None);
    }
    let cast = source.cast(target.dtype());
    let twin = |transposition| Some(Twin { original: original.clone(), transposition });
    if cast.bytes()[..] == target.bytes()[..] {
        return Ok(twin(None));
    }
    let rank = target.shape().len();
    if wanted.backend == 0 || rank > MAX_PERMUTED_RANK || cast.shape().len() != rank {
        return Ok(None);
    }
    for permutation in (0..rank).permutations(rank) {
        let fits = permuted(cast.shape(), &permutation) == target.shape();
        if fits && transposed(&cast, &permutation)?.bytes()[..] == target.bytes()[..] {
            return Ok(twin(Some(Transposition { stored_shape: cast.shape().to_vec(), permutation })));
        }
    }
    Ok(None)
}

/// Every loader widens a type, makes floats of integers, and rounds float64. The types are those of typed arrays.
fn loaders_can_cast(from: DType, to: DType) -> bool {
    let has_array = |dtype: DType| dtype != DType::BF16 && dtype.bits() >= 8;
    // JavaScript would round a 64-bit integer twice.
    let rounds_once = from.is_float() || from.bits() < 64;
    let is_simple = from == to || to.holds(from) || (to == DType::F32 && rounds_once);
    has_array(from) && has_array(to) && is_simple
}

fn transposed(tensor: &Tensor, permutation: &[usize]) -> Result<Tensor> {
    let op = Transpose::new(NodeId::new(0).into(), permutation.to_vec());
    let ty = Type::new(tensor.dtype(), permuted(tensor.shape(), permutation));
    Constant::deferred(&op.into(), vec![tensor.clone().into()], ty)?.tensor()
}
