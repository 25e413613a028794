// A tile of a product of integers, with four to a word. Each thread stages a run of 16 of one row and of one column.
import rows;
import tile;

// Its integers are `bytes + least`.
struct Run {
  bytes: vec4u,
  least: i32,
  // Of the bytes for a row, and of the integers for a column.
  total: i32,
}

// By run, and then by row or column.
var<workgroup> left_runs: array<Run, 64>;
var<workgroup> right_runs: array<Run, 64>;

fn dot_of_bytes(a: vec4u, b: vec4u) -> i32 {
  return i32(dot4U8Packed(a.x, b.x) + dot4U8Packed(a.y, b.y) + dot4U8Packed(a.z, b.z) + dot4U8Packed(a.w, b.w));
}

fn dot_of_runs(row: Run, column: Run) -> i32 {
  return dot_of_bytes(row.bytes, column.bytes) + row.least * column.total + column.least * row.total;
}

fn dots_of_runs(row: Run, columns: array<Run, 4>) -> Sums {
  return Sums(
    dot_of_runs(row, columns[0]),
    dot_of_runs(row, columns[1]),
    dot_of_runs(row, columns[2]),
    dot_of_runs(row, columns[3]),
  );
}

fn left_integers(row: Row, at: i32) -> vec4i {
  if at >= arguments.depth {
    return vec4i();
  }
  return vec4i(left_quad(row, at));
}

// A row is bytes less a zero point, so its integers are at most 255 apart.
fn left_run(row: Row, at: i32) -> Run {
  let a = left_integers(row, at);
  let b = left_integers(row, at + 4);
  let c = left_integers(row, at + 8);
  let d = left_integers(row, at + 12);
  let lows = min(min(a, b), min(c, d));
  let least = min(min(lows.x, lows.y), min(lows.z, lows.w));
  let bytes = vec4u(
    word_of_bytes(vec4u(a - least)),
    word_of_bytes(vec4u(b - least)),
    word_of_bytes(vec4u(c - least)),
    word_of_bytes(vec4u(d - least)),
  );
  return Run(bytes, least, dot_of_bytes(bytes, vec4u(0x01010101u)));
}

// Past the end, a row's zeros make any bytes do.
fn right_word(column: i32, at: i32) -> u32 {
  return word_of_bytes(vec4u(matrix(column, min(at, (arguments.depth - 1) & ~3))));
}

fn right_run(column: i32, at: i32) -> Run {
  let bytes = vec4u(
    right_word(column, at),
    right_word(column, at + 4),
    right_word(column, at + 8),
    right_word(column, at + 12),
  );
  let least = -i32(zero_point(column, 0));
  return Run(bytes, least, dot_of_bytes(bytes, vec4u(0x01010101u)) + 16 * least);
}

@if(packed_dot)
fn tile_sums(thread: i32, slice: Slice, staged_row: Row, staged_column: i32) -> array<Sums, 4> {
  let line = staged_line(thread);
  let run = thread % 2;
  var sums: array<Sums, 4>;
  for (var start = slice.start; start < slice.end; start += 32) {
    left_runs[run * TILE + line] = left_run(staged_row, start + run * 16);
    right_runs[run * TILE + column_slot(line)] = right_run(staged_column, start + run * 16);
    workgroupBarrier();
    for (var base = 0; base < 2 * TILE; base += TILE) {
      let row = base + first_row(thread);
      let at = base + thread % 8;
      let columns = array(right_runs[at], right_runs[at + 8], right_runs[at + 16], right_runs[at + 24]);
      sums[0] += dots_of_runs(left_runs[row], columns);
      sums[1] += dots_of_runs(left_runs[row + 1], columns);
      sums[2] += dots_of_runs(left_runs[row + 2], columns);
      sums[3] += dots_of_runs(left_runs[row + 3], columns);
    }
    workgroupBarrier();
  }
  return sums;
}
