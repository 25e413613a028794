//! The variables of one function. Each is used again once its value is dead, so that the code compresses well.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use itertools::Itertools;

pub(super) struct Variables {
    prefix: char,
    count: usize,
    /// Each with the last statement that reads it.
    live: BinaryHeap<Reverse<(usize, usize)>>,
    free: BinaryHeap<Reverse<usize>>,
}

impl Variables {
    pub fn new(prefix: char) -> Self {
        Self { prefix, count: 0, live: BinaryHeap::new(), free: BinaryHeap::new() }
    }

    /// Frees the variables that no statement after this one reads.
    pub fn advance_past(&mut self, statement: usize) {
        while let Some(&Reverse((last_reader, number))) = self.live.peek()
            && last_reader <= statement
        {
            self.live.pop();
            self.free.push(Reverse(number));
        }
    }

    pub fn allocate(&mut self, last_reader: usize) -> String {
        let number = self.free.pop().map_or(self.count, |Reverse(number)| number);
        self.count = self.count.max(number + 1);
        self.live.push(Reverse((last_reader, number)));
        format!("{}{number}", self.prefix)
    }

    pub fn declaration(&self, indent: &str) -> String {
        let names = (0..self.count).map(|number| format!("{}{number}", self.prefix)).join(", ");
        if names.is_empty() { names } else { format!("{indent}let {names};\n") }
    }
}
