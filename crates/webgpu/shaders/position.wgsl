// The position of each line's first extreme.
import pieces;

struct Partial {
  value: Element,
  at: i32,
}

fn combine(a: Partial, b: Partial) -> Partial {
  if beats(b.value, a.value) || (!beats(a.value, b.value) && b.at < a.at) {
    return b;
  }
  return a;
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) index: u32) {
  let seat = take_seat(group, index);
  let line = piece_of(seat);
  // Nothing beats NaN, nor NaN anything, so every lane starts from the same element.
  var best = Partial(input(line.outer, 0, line.inner), 0);
  for (var at = seat.lane; at < line.end; at += arguments.lanes) {
    let value = input(line.outer, at, line.inner);
    if beats(value, best.value) {
      best = Partial(value, at);
    }
  }
  let winner = team_total(seat, best);
  if is_leader(seat) {
    set_result(line.outer, line.inner, as_result(winner.at));
  }
}
