// Products of 64-bit integers, which are rare and small. A thread takes a quad of results.

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) index: u32) {
  let quad = thread_number(group, index);
  let quads = quads_in(arguments.columns);
  let row = quad / quads;
  if row < arguments.items * arguments.rows {
    let item = row / arguments.rows;
    let column = quad % quads * 4;
    var sums: array<vec2u, 4>;
    for (var at = 0; at < arguments.depth; at++) {
      let factor = left(item, row % arguments.rows, at);
      let others = right(item / arguments.matrices, item % arguments.matrices, at, column);
      sums[0] = add_64(sums[0], multiply_64(factor, others[0]));
      sums[1] = add_64(sums[1], multiply_64(factor, others[1]));
      sums[2] = add_64(sums[2], multiply_64(factor, others[2]));
      sums[3] = add_64(sums[3], multiply_64(factor, others[3]));
    }
    finish(row, column, sums);
  }
}
