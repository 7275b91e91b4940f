//! Sorting a row so short that starting a SIMD loop would take longer.

use samebits_core::Word;

use super::row::Row;

/// The most elements in such a row.
pub const LEN: usize = 8;

/// Each element's place is the number of those that come before it, which takes no branch to count.
pub fn run<W: Word>(row: &mut Row<W>) {
    let (key, len) = (row.plan.key, row.plan.len);
    let mut keys = [!W::ZERO; LEN];
    for (index, own) in keys.iter_mut().enumerate() {
        if index < len {
            *own = key.of(row.code(index));
        }
    }
    let mut sources = [0; LEN];
    for (index, &own) in keys.iter().enumerate() {
        let mut place = 0;
        for (number, &other) in keys.iter().enumerate() {
            place += usize::from(if number < index { other <= own } else { other < own });
        }
        sources[place % LEN] = index;
    }
    for (place, &index) in sources[..row.plan.kept].iter().enumerate() {
        row.write_one(place, index);
    }
}
