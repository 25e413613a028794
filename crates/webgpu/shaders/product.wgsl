// A stack of matrix products. A group takes a tile of the results.
import rows;
import matrix;
import tile;
import byte_tile;

@if(!packed_dot)
fn tile_sums(thread: i32, slice: Slice, staged_row: Row, staged_column: Column) -> array<Sums, 4> {
  var sums: array<Sums, 4>;
  for (var start = slice.start; start < slice.end; start += STEP) {
    let at = start + staged_start(thread);
    let block = tile_product(thread, left_octet(staged_row, at), right_octet(staged_column, at));
    sums[0] += Sums(block[0]);
    sums[1] += Sums(block[1]);
    sums[2] += Sums(block[2]);
    sums[3] += Sums(block[3]);
  }
  return sums;
}

@if(paired)
fn second_tile_sums(thread: i32, slice: Slice, staged_row: Row, staged_column: i32) -> array<Sums, 4> {
  return tile_sums(thread, slice, staged_row, right_column(slice.item, arguments.outputs + staged_column));
}

@if(!paired)
fn second_tile_sums(thread: i32, slice: Slice, staged_row: Row, staged_column: i32) -> array<Sums, 4> {
  return array<Sums, 4>();
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) index: u32) {
  let thread = i32(index);
  let across = (arguments.outputs + TILE - 1) / TILE;
  let down = (arguments.rows + TILE - 1) / TILE;
  let number = group_number(group);
  let stacked = number / across / down;
  let top = number / across % down * TILE;
  let side = number % across * TILE;
  let slice = slice_of(stacked);

  // A tile that reaches past an edge repeats the last row or column.
  let staged_row = product_row(slice.item, min(top + staged_line(thread), arguments.rows - 1));
  let staged_column = min(side + staged_line(thread), arguments.outputs - 1);
  // Only these copies are indexed by a loop, so the sums themselves can stay in registers.
  var sums = tile_sums(thread, slice, staged_row, right_column(slice.item, staged_column));
  var second_sums = second_tile_sums(thread, slice, staged_row, staged_column);

  let row = top + first_row(thread);
  let column = side + first_column(thread);
  if column < arguments.outputs {
    for (var line = 0; line < min(4, arguments.rows - row); line++) {
      conclude(stacked * arguments.rows + row + line, column, sums[line], second_sums[line]);
    }
  }
}
