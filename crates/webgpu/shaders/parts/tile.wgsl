// One step of a product of 32 rows by 32 columns, over 16 of the inner axis, by 64 threads.
//
// Each thread stages an octet of one row and of one column, and gets 4 by 4 of the results.
import octet;

const TILE = 32;
const STEP = 16;

alias Block = array<Quad, 4>;

// By quad of the inner axis, and then by row or column.
var<workgroup> left_tile: array<Quad, 128>;
var<workgroup> right_tile: array<Quad, 128>;

fn staged_line(thread: i32) -> i32 {
  return thread / 2;
}

fn staged_start(thread: i32) -> i32 {
  return thread % 2 * 8;
}

fn first_row(thread: i32) -> i32 {
  return thread / 8 * 4;
}

fn first_column(thread: i32) -> i32 {
  return thread % 8 * 4;
}

// The columns that neighbouring threads read at one time lie side by side, in different banks.
fn column_slot(line: i32) -> i32 {
  return line % 4 * 8 + line / 4;
}

fn tile_product(thread: i32, from_left: Octet, from_right: Octet) -> Block {
  let line = staged_line(thread);
  let start = thread % 2 * 2 * TILE;
  let slot = column_slot(line);
  left_tile[start + line] = from_left.low;
  left_tile[start + TILE + line] = from_left.high;
  right_tile[start + slot] = from_right.low;
  right_tile[start + TILE + slot] = from_right.high;
  workgroupBarrier();

  var block: Block;
  for (var base = 0; base < 4 * TILE; base += TILE) {
    let row = base + first_row(thread);
    let column = base + thread % 8;
    let columns = Block(right_tile[column], right_tile[column + 8], right_tile[column + 16], right_tile[column + 24]);
    block[0] = add_products(block[0], left_tile[row], columns);
    block[1] = add_products(block[1], left_tile[row + 1], columns);
    block[2] = add_products(block[2], left_tile[row + 2], columns);
    block[3] = add_products(block[3], left_tile[row + 3], columns);
  }
  workgroupBarrier();
  return block;
}

// Written as sixteen multiply-adds, which four dot products would not be.
fn add_products(sums: Quad, row: Quad, columns: Block) -> Quad {
  return sums
    + row.x * Quad(columns[0].x, columns[1].x, columns[2].x, columns[3].x)
    + row.y * Quad(columns[0].y, columns[1].y, columns[2].y, columns[3].y)
    + row.z * Quad(columns[0].z, columns[1].z, columns[2].z, columns[3].z)
    + row.w * Quad(columns[0].w, columns[1].w, columns[2].w, columns[3].w);
}
