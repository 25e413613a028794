// Products with too few rows or columns to fill a tile. A team shares the inner axis of one quad of results.
import rows;
import matrix;
import team_sum;

alias Partial = Sums;

fn quad_sums(seat: Seat, slice: Slice, row: Row, column: i32) -> Sums {
  // A quad that reaches past the edge repeats the last column.
  let numbers = min(column + vec4i(0, 1, 2, 3), vec4i(arguments.columns - 1));
  let a = right_column(slice.item, numbers.x);
  let b = right_column(slice.item, numbers.y);
  let c = right_column(slice.item, numbers.z);
  let d = right_column(slice.item, numbers.w);
  var sums = Sums();
  for (var at = slice.start + seat.lane * 8; at < slice.end; at += arguments.lanes * 8) {
    let octet = left_octet(row, at);
    sums += Sums(Quad(
      times_column(octet, a, at),
      times_column(octet, b, at),
      times_column(octet, c, at),
      times_column(octet, d, at),
    ));
  }
  return team_sum(seat, sums);
}

@if(paired)
fn second_quad_sums(seat: Seat, slice: Slice, row: Row, column: i32) -> Sums {
  return quad_sums(seat, slice, row, arguments.outputs + column);
}

@if(!paired)
fn second_quad_sums(seat: Seat, slice: Slice, row: Row, column: i32) -> Sums {
  return Sums();
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) index: u32) {
  let seat = take_summing_seat(group, index);
  let quads = quads_in(arguments.outputs);
  // Teams that read the same columns are neighbours, and so share the cache.
  let number = seat.team % arguments.rows;
  let column = seat.team / arguments.rows % quads * 4;
  let stacked = seat.team / arguments.rows / quads;
  let slice = slice_of(stacked);

  let row = product_row(slice.item, number);
  let sums = quad_sums(seat, slice, row, column);
  let second_sums = second_quad_sums(seat, slice, row, column);
  if is_leader(seat) {
    conclude(stacked * arguments.rows + number, column, sums, second_sums);
  }
}
