// Picks along the middle axis of `[outer, length, inner]`. A thread takes a quad.
import faults;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) index: u32) {
  let quad = thread_number(group, index);
  let quads = quads_in(arguments.inner);
  let row = quad / quads;
  if row < arguments.rows {
    let column = quad % quads * 4;
    let place = picked(row % arguments.count, arguments.length);
    set_result(row, column, input(row / arguments.count, place, column));
  }
}
