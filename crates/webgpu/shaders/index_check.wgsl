// A thread checks an index.
import faults;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) index: u32) {
  let at = thread_number(group, index);
  if at < arguments.count {
    check_index(as_index(indices(at)), arguments.size);
  }
}
