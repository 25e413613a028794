// A tile of a product of integers, with four to a word. Each thread stages a run of 16 of one row and of one column.
import rows;
import tile;

// Its integers are `bytes + least`. What that adds to a product is exact in floats, which a GPU multiplies faster.
struct Run {
  bytes: vec4u,
  least: f32,
  // Of the bytes for a row, and of the integers for a column.
  total: f32,
}

// As the tiles of floats are laid out.
var<workgroup> left_runs: array<array<array<Run, 4>, 8>, 2>;
var<workgroup> right_runs: array<array<array<Run, 8>, 4>, 2>;

fn dot_of_bytes(a: vec4u, b: vec4u) -> i32 {
  return i32(dot4U8Packed(a.x, b.x) + dot4U8Packed(a.y, b.y) + dot4U8Packed(a.z, b.z) + dot4U8Packed(a.w, b.w));
}

fn sum_of_bytes(bytes: vec4u) -> f32 {
  return f32(dot_of_bytes(bytes, vec4u(0x01010101u)));
}

fn dots_of_runs(row: Run, columns: array<Run, 4>) -> Sums {
  let of_bytes = Sums(
    dot_of_bytes(row.bytes, columns[0].bytes),
    dot_of_bytes(row.bytes, columns[1].bytes),
    dot_of_bytes(row.bytes, columns[2].bytes),
    dot_of_bytes(row.bytes, columns[3].bytes),
  );
  let totals = vec4f(columns[0].total, columns[1].total, columns[2].total, columns[3].total);
  let leasts = vec4f(columns[0].least, columns[1].least, columns[2].least, columns[3].least);
  return of_bytes + Sums(row.least * totals + row.total * leasts);
}

// A row is bytes less a zero point, so its integers are at most 255 apart.
fn left_run(row: Row, at: i32) -> Run {
  let first = left_octet(row, at);
  let second = left_octet(row, at + 8);
  let lows = min(min(first.low, first.high), min(second.low, second.high));
  let least = min(min(lows.x, lows.y), min(lows.z, lows.w));
  let bytes = vec4u(
    word_of_bytes(vec4u(first.low - least)),
    word_of_bytes(vec4u(first.high - least)),
    word_of_bytes(vec4u(second.low - least)),
    word_of_bytes(vec4u(second.high - least)),
  );
  return Run(bytes, f32(least), sum_of_bytes(bytes));
}

// Past the end, a row's zeros make any bytes do.
fn right_word(column: Column, at: i32) -> u32 {
  return word_of_bytes(vec4u(matrix_along(column.integers, select(0, at, is_in_depth(at)))));
}

fn right_run(column: Column, at: i32) -> Run {
  let bytes = vec4u(
    right_word(column, at),
    right_word(column, at + 4),
    right_word(column, at + 8),
    right_word(column, at + 12),
  );
  let least = -origin_at(column, 0);
  return Run(bytes, least, sum_of_bytes(bytes) + 16.0 * least);
}

@if(packed_dot)
fn tile_sums(thread: i32, slice: Slice, staged_row: Row, staged_column: Column) -> array<Sums, 4> {
  let down = thread >> 3u;
  let across = thread & 7;
  let member = staged_line(thread) & 3;
  let own = thread & 1;
  var sums: array<Sums, 4>;
  for (var start = slice.start; start < slice.end; start += 32) {
    left_runs[own][down][member] = left_run(staged_row, start + own * 16);
    right_runs[own][member][down] = right_run(staged_column, start + own * 16);
    workgroupBarrier();
    for (var run = 0; run < 2; run++) {
      let rows = left_runs[run][down];
      let lines = &right_runs[run];
      let columns = array((*lines)[0][across], (*lines)[1][across], (*lines)[2][across], (*lines)[3][across]);
      sums[0] += dots_of_runs(rows[0], columns);
      sums[1] += dots_of_runs(rows[1], columns);
      sums[2] += dots_of_runs(rows[2], columns);
      sums[3] += dots_of_runs(rows[3], columns);
    }
    workgroupBarrier();
  }
  return sums;
}
