// Ends attention whose keys were cut into parts. A thread takes a quad of one query's result.
import heads;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) index: u32) {
  let quad = thread_number(group, index);
  let quads = quads_in(arguments.value_width);
  let line = quad / quads;
  if line >= arguments.lines {
    return;
  }
  let column = quad % quads * 4;
  var tally = Tally(MASKED, 0.0);
  var sums = vec4f();
  for (var part = 0; part < arguments.parts; part++) {
    let own = Tally(part_tallies(line, part, 0), bitcast<f32>(part_tallies(line, part, 1)));
    let merged = merge_tallies(tally, own);
    sums = sums * weight_of(tally.peak, merged.peak) + part_sums(line, part, column) * weight_of(own.peak, merged.peak);
    tally = merged;
  }
  write_average(head_of(line / arguments.queries), line % arguments.queries, column, sums, tally);
}
