// Updates rows of a matrix. The updates are sorted by row, and a thread takes a quad of one.
//
// The last thread of a row's updates applies them all in their order, so the result is that of doing them in turn.

fn update_at(slot: i32, column: i32) -> Elements {
  return updates(i32(origins(slot).x), column);
}

@if(!reduces)
fn updated(row: i32, last: i32, column: i32) -> Elements {
  return update_at(last, column);
}

@if(reduces)
fn updated(row: i32, last: i32, column: i32) -> Elements {
  var first = last;
  while first > 0 && rows(first - 1) == row {
    first--;
  }
  var values = matrix(row, column);
  for (var slot = first; slot <= last; slot++) {
    var update = update_at(slot, column);
    for (var lane = 0; lane < 4; lane++) {
      values[lane] = combine(values[lane], update[lane]);
    }
  }
  return values;
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) index: u32) {
  let quad = thread_number(group, index);
  let quads = quads_in(arguments.columns);
  let slot = quad / quads;
  if slot >= arguments.count {
    return;
  }
  let row = rows(slot);
  if slot + 1 == arguments.count || rows(slot + 1) != row {
    let column = quad % quads * 4;
    set_result(row, column, updated(row, slot, column));
  }
}
