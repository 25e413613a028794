// Formulas, for each element of their results. A thread takes a quad.

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) index: u32) {
  compute_quad(thread_number(group, index));
}

struct QuadPlace {
  row: i32,
  column: i32,
  // The accumulator of a formula that sums nothing.
  columns: vec4i,
}

fn quad_place(quad: i32, length_of_row: i32) -> QuadPlace {
  let quads = quads_in(length_of_row);
  let column = quad % quads * 4;
  return QuadPlace(quad / quads, column, column + vec4i(0, 1, 2, 3));
}
