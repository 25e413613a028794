// Folds each piece of a line into one element.
import pieces;

alias Partial = Element;

@if(!mean)
fn conclude(total: Element) -> Element {
  return total;
}

@if(mean)
fn conclude(total: f32) -> f32 {
  return divide_f32(total, i32_to_f32(arguments.divisor));
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) index: u32) {
  let seat = take_seat(group, index);
  let piece = piece_of(seat);
  var own = identity();
  for (var at = piece.start + seat.lane; at < piece.end; at += arguments.lanes) {
    own = combine(own, input(piece.outer, at, piece.inner));
  }
  let total = team_total(seat, own);
  if is_leader(seat) {
    set_result(piece.outer, piece.number, piece.inner, conclude(total));
  }
}
