// Indices that are out of range. The first of a run is recorded, and comes back with the results.

struct Faults {
  is_claimed: atomic<u32>,
  // The number of the check within the run.
  check: i32,
  index: vec2u,
}

fn check_index(given: vec2u, size: i32) {
  let is_within = less_i64(given, i32_to_i64(size)) && !less_i64(given, i32_to_i64(-size));
  if !is_within && atomicExchange(&faults.is_claimed, 1u) == 0u {
    faults.check = arguments.checks_so_far;
    faults.index = given;
  }
}

// The place on an axis that one of the `indices` stands for.
@if(checks)
fn picked(at: i32, size: i32) -> i32 {
  let given = as_index(indices(at));
  check_index(given, size);
  return place_of(given, size);
}

@if(!checks)
fn picked(at: i32, size: i32) -> i32 {
  return place_of(as_index(indices(at)), size);
}
