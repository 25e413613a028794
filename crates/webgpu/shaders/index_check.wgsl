// Records an index that is out of range, unless the run has met one already.

struct Faults {
  is_claimed: atomic<u32>,
  // The number of the check within the run.
  check: i32,
  index: vec2u,
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) index: u32) {
  let at = thread_number(group, index);
  if at < arguments.count {
    let given = as_index(indices(at));
    let is_within = less_i64(given, i32_to_i64(arguments.size)) && !less_i64(given, i32_to_i64(-arguments.size));
    if !is_within && atomicExchange(&faults.is_claimed, 1u) == 0u {
      faults.check = arguments.checks_so_far;
      faults.index = given;
    }
  }
}
