// Attention for many queries. A group takes 32 of them through the keys, 32 at a time, and stores no scores.
//
// A thread has four rows: their scores for four keys, and their sums for two quads of the values' columns.
import heads;
import tile;

// Each thread's peak for each of its rows, and in the end, the bits of its totals.
var<workgroup> exchanged: array<vec4i, 64>;
// By key, and then by four rows.
var<workgroup> weight_tile: array<vec4f, 256>;
// By key, and then by quad, for half of the keys.
var<workgroup> value_tile: array<vec4f, 256>;

fn query_octet(head: Head, row: i32, at: i32) -> Octet {
  var octet: Octet;
  if at < arguments.key_width {
    octet.low = query(head.batch, head.own, row, at);
  }
  if at + 4 < arguments.key_width {
    octet.high = query(head.batch, head.own, row, at + 4);
  }
  return octet;
}

fn key_octet(head: Head, row: i32, at: i32) -> Octet {
  var octet: Octet;
  if at < arguments.key_width {
    octet.low = key(head.batch, head.of_keys, row, at);
  }
  if at + 4 < arguments.key_width {
    octet.high = key(head.batch, head.of_keys, row, at + 4);
  }
  return octet;
}

fn tile_of_products(thread: i32, head: Head, top: i32, first_key: i32) -> mat4x4f {
  let row = min(top + staged_line(thread), arguments.queries - 1);
  let key_number = min(first_key + staged_line(thread), arguments.keys - 1);
  var products: mat4x4f;
  for (var start = 0; start < arguments.key_width; start += STEP) {
    let at = start + staged_start(thread);
    let block = tile_product(thread, query_octet(head, row, at), key_octet(head, key_number, at));
    products += mat4x4f(block[0], block[1], block[2], block[3]);
  }
  return products;
}

fn scores_of(products: vec4f, head: Head, row: i32, first_key: i32) -> vec4i {
  var scores = vec4i(MASKED);
  for (var lane = 0; lane < 4; lane++) {
    if first_key + lane < arguments.keys {
      scores[lane] = score_of(products[lane], head, min(row, arguments.queries - 1), first_key + lane);
    }
  }
  return scores;
}

// The greatest of what the eight threads with the same rows have.
fn shared_peaks(thread: i32, own: vec4i) -> vec4i {
  exchanged[thread] = own;
  workgroupBarrier();
  var peaks = own;
  for (var other = 0; other < 8; other++) {
    peaks = max(peaks, exchanged[thread / 8 * 8 + other]);
  }
  return peaks;
}

fn shared_totals(thread: i32, own: vec4f) -> vec4f {
  exchanged[thread] = bitcast<vec4i>(own);
  workgroupBarrier();
  var totals = vec4f();
  for (var other = 0; other < 8; other++) {
    totals += bitcast<vec4f>(exchanged[thread / 8 * 8 + other]);
  }
  return totals;
}

fn stage_values(thread: i32, head: Head, first_key: i32, side: i32) {
  for (var slot = thread; slot < 256; slot += THREADS) {
    let key_number = first_key + slot / 16;
    let column = side + slot % 16 * 4;
    var quad = vec4f();
    if key_number < arguments.keys && column < arguments.value_width {
      quad = value(head.batch, head.of_keys, key_number, column);
    }
    value_tile[slot] = quad;
  }
}

fn rows_times(rows: mat4x4f, factors: vec4f) -> mat4x4f {
  return mat4x4f(rows[0] * factors.x, rows[1] * factors.y, rows[2] * factors.z, rows[3] * factors.w);
}

fn outer_product(factors: vec4f, quad: vec4f) -> mat4x4f {
  return rows_times(mat4x4f(quad, quad, quad, quad), factors);
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) index: u32) {
  let thread = i32(index);
  let number = group_number(group);
  let down = (arguments.queries + TILE - 1) / TILE;
  let head = head_of(number / value_spans() / down);
  let top = number / value_spans() % down * TILE;
  let side = number % value_spans() * VALUE_SPAN;
  let row = top + first_row(thread);

  var peaks = vec4i(MASKED);
  var totals = vec4f();
  var low_sums: mat4x4f;
  var high_sums: mat4x4f;
  for (var first_key = 0; first_key < arguments.keys; first_key += TILE) {
    let products = tile_of_products(thread, head, top, first_key);
    let own_key = first_key + first_column(thread);
    let a = scores_of(products[0], head, row, own_key);
    let b = scores_of(products[1], head, row + 1, own_key);
    let c = scores_of(products[2], head, row + 2, own_key);
    let d = scores_of(products[3], head, row + 3, own_key);
    let old = peaks;
    peaks = max(old, shared_peaks(thread, vec4i(highest(a), highest(b), highest(c), highest(d))));

    // What has been summed shrinks as a row's peak rises.
    let kept = vec4f(
      weight_of(old.x, peaks.x),
      weight_of(old.y, peaks.y),
      weight_of(old.z, peaks.z),
      weight_of(old.w, peaks.w),
    );
    let by_key = transpose(mat4x4f(
      weights_of(a, peaks.x),
      weights_of(b, peaks.y),
      weights_of(c, peaks.z),
      weights_of(d, peaks.w),
    ));
    totals = totals * kept + by_key[0] + by_key[1] + by_key[2] + by_key[3];
    low_sums = rows_times(low_sums, kept);
    high_sums = rows_times(high_sums, kept);
    let slot = first_column(thread) * 8 + thread / 8;
    weight_tile[slot] = by_key[0];
    weight_tile[slot + 8] = by_key[1];
    weight_tile[slot + 16] = by_key[2];
    weight_tile[slot + 24] = by_key[3];

    for (var start = 0; start < TILE; start += 16) {
      stage_values(thread, head, first_key + start, side);
      workgroupBarrier();
      for (var at = 0; at < 16; at++) {
        let weights = weight_tile[(start + at) * 8 + thread / 8];
        low_sums += outer_product(weights, value_tile[at * 16 + thread % 8]);
        high_sums += outer_product(weights, value_tile[at * 16 + thread % 8 + 8]);
      }
      workgroupBarrier();
    }
  }

  let all_totals = shared_totals(thread, totals);
  var finished = array(low_sums, high_sums);
  for (var slot = 0; slot < 8; slot++) {
    let line = slot % 4;
    let column = side + slot / 4 * 32 + first_column(thread);
    if row + line < arguments.queries && column < arguments.value_width {
      write_average(head, row + line, column, finished[slot / 4][line], Tally(peaks[line], all_totals[line]));
    }
  }
}
