// A team for each piece of each line, in `[outer, length, inner]`. A line is cut into pieces of `span`.
import team;

struct Piece {
  outer: i32,
  number: i32,
  inner: i32,
  start: i32,
  end: i32,
}

fn piece_of(seat: Seat) -> Piece {
  let line = seat.team / arguments.inner;
  let number = line % arguments.pieces;
  let start = number * arguments.span;
  let end = start + min(arguments.span, arguments.length - start);
  return Piece(line / arguments.pieces, number, seat.team % arguments.inner, start, end);
}
