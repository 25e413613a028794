// Ends a product whose inner axis was cut into parts. A thread takes a quad.

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) index: u32) {
  let quad = thread_number(group, index);
  let quads = quads_in(arguments.columns);
  if quad < arguments.rows * quads {
    let row = quad / quads;
    let column = quad % quads * 4;
    var sums = partial(0, row, column);
    for (var part = 1; part < arguments.parts; part++) {
      sums += partial(part, row, column);
    }
    finish(row, column, sums);
  }
}
