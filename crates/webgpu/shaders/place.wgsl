// The place on its axis that each index stands for.

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) index: u32) {
  let at = thread_number(group, index);
  if at < arguments.count {
    set_result(at, place_of(as_index(indices(at)), arguments.length));
  }
}
