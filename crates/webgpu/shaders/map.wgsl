// A formula for each element. A thread takes a quad, and the accumulator is its position in the row.

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) index: u32) {
  let quad = thread_number(group, index);
  let quads = quads_in(arguments.columns);
  if quad < arguments.rows * quads {
    let column = quad % quads * 4;
    finish(quad / quads, column, column + vec4i(0, 1, 2, 3));
  }
}
