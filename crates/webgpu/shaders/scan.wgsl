// Running sums over each piece of a line, from the sum of the pieces before it. A lane takes a stretch.
import pieces;

alias Partial = Element;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) index: u32) {
  let seat = take_seat(group, index);
  let piece = piece_of(seat);
  let stretch = (piece.end - piece.start + arguments.lanes - 1) / arguments.lanes;
  let start = piece.start + seat.lane * stretch;
  let end = min(start + stretch, piece.end);

  var own = Element();
  for (var at = start; at < end; at++) {
    own = combine(own, input(piece.outer, at, piece.inner));
  }
  partials[seat.thread] = own;
  workgroupBarrier();
  if seat.is_spare {
    return;
  }

  var running = carry(piece.outer, piece.number, piece.inner);
  for (var behind = seat.lane; behind > 0; behind--) {
    running = combine(running, partials[seat.thread - behind * arguments.spacing]);
  }
  for (var at = start; at < end; at++) {
    let next = combine(running, input(piece.outer, at, piece.inner));
    set_result(piece.outer, at, piece.inner, select(next, running, arguments.is_exclusive != 0));
    running = next;
  }
}
