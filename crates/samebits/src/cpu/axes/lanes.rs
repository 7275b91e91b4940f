//! The SIMD loops of a tile. They are written for one lane, and the compiler widens them.

use bytemuck::Pod;
use fearless_simd::{Level, dispatch};
use samebits_core::Word;

use super::fetch::{BUFFERED, Piece};

/// The most slices in a tile.
pub const WIDTH: usize = BUFFERED;
/// The positions that are added for each load and store of the states.
pub const ROWS: usize = 4;

/// What is known of each slice of a tile: each word of the states has a row. A row's spare cache
/// line keeps them from sharing their places in the cache.
#[derive(Clone, Copy, bytemuck::Zeroable)]
#[repr(align(64))]
pub struct States([[u64; WIDTH + 8]; 4]);

impl States {
    #[inline(always)]
    pub fn rows<L: Pod>(&self, width: usize) -> [&[L]; 4] {
        self.0.each_ref().map(|row| &bytemuck::cast_slice(row)[..width])
    }

    #[inline(always)]
    pub fn rows_mut<L: Pod>(&mut self, width: usize) -> [&mut [L]; 4] {
        self.0.each_mut().map(|row| &mut bytemuck::cast_slice_mut(row)[..width])
    }
}

/// What comes with each element.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Companion {
    Nothing,
    /// The element of the second input.
    Factor,
    /// The first element of the slice.
    Anchor,
    Index,
}

/// The results of a tile.
pub struct Outputs<'a> {
    pub address: usize,
    pub stride: isize,
    pub size: usize,
    pub width: usize,
    /// The slices whose results are left to be computed exactly.
    pub doubts: &'a mut Vec<usize>,
}

/// A reduction of the elements of a slice, in any order and grouping.
pub trait SliceFold: Copy + Sync {
    /// The bits of an element, as the loops read it.
    type Item: Word;
    type Lane: Pod;
    const COMPANION: Companion;
    /// How many words of the state are in use.
    const WORDS: usize;
    const START: [Self::Lane; 4];
    /// Whether the order of additions can matter to their speed or error.
    const ROUNDS: bool = false;

    fn add(&self, state: [Self::Lane; 4], item: Self::Item, companion: u64) -> [Self::Lane; 4];

    fn merge(a: [Self::Lane; 4], b: [Self::Lane; 4]) -> [Self::Lane; 4];

    /// Takes in adjacent elements. `anchor` is the item of the first in the slice.
    fn add_piece(&self, state: [Self::Lane; 4], piece: Piece, anchor: u64) -> [Self::Lane; 4];

    /// Notes that no addition was rounded on the way to `states`.
    fn note_unrounded(&self, _states: &mut States, _width: usize) {}

    /// # Safety
    ///
    /// The outputs must be writable.
    unsafe fn finish(&self, level: Level, states: &States, outputs: Outputs);
}

/// One position of every slice in a tile.
#[derive(Clone, Copy, Default)]
pub struct Row<'a> {
    pub items: &'a [u8],
    /// The items of factors or anchors.
    pub companions: &'a [u8],
    pub index: u64,
}

/// A [`SliceFold`] without its types, so that the code around the loops exists once.
pub trait Loops: Sync {
    fn companion(&self) -> Companion;
    fn rounds(&self) -> bool;
    fn start(&self, states: &mut States, width: usize);
    fn add_rows(&self, level: Level, states: &mut States, width: usize, rows: &[Row]);
    fn add_piece(&self, level: Level, states: &mut States, slice: usize, piece: Piece, anchor: u64);
    fn merge(&self, level: Level, states: &mut States, others: &States, width: usize);
    fn note_unrounded(&self, states: &mut States, width: usize);
    /// # Safety
    ///
    /// The outputs must be writable.
    unsafe fn finish(&self, level: Level, states: &States, outputs: Outputs);
}

/// Item number `index`.
///
/// # Safety
///
/// It must be inside `items`.
#[inline(always)]
pub unsafe fn item<W: Word>(items: &[u8], index: usize) -> W {
    // SAFETY: as the caller promises, and any bits are a valid word.
    unsafe { items.as_ptr().cast::<W>().add(index).read_unaligned() }
}

/// Replaces the state of each slice. The rows come apart, so that the compiler knows that they are.
#[inline(always)]
fn update<F: SliceFold>(
    first: &mut [F::Lane],
    second: &mut [F::Lane],
    third: &mut [F::Lane],
    fourth: &mut [F::Lane],
    next: impl Fn([F::Lane; 4], usize) -> [F::Lane; 4],
) {
    let width = first.len();
    let mut rows = [first, &mut second[..width], &mut third[..width], &mut fourth[..width]];
    for slice in 0..width {
        let state = next(
            std::array::from_fn(
                |word| if word < F::WORDS { rows[word][slice] } else { F::START[word] },
            ),
            slice,
        );
        for (row, word) in rows.iter_mut().zip(state).take(F::WORDS) {
            row[slice] = word;
        }
    }
}

#[inline(always)]
fn add_rows<F: SliceFold, const COUNT: usize>(
    fold: F,
    states: &mut States,
    width: usize,
    rows: [Row; COUNT],
) {
    let has_items = matches!(F::COMPANION, Companion::Factor | Companion::Anchor);
    let bytes = width * F::Item::BYTES;
    assert!(
        rows.iter()
            .all(|row| row.items.len() == bytes && (!has_items || row.companions.len() == bytes))
    );
    let [first, second, third, fourth] = states.rows_mut(width);
    update::<F>(
        first,
        second,
        third,
        fourth,
        #[inline(always)]
        |mut state, slice| {
            for row in rows {
                let companions = if F::COMPANION == Companion::Anchor {
                    rows[0].companions
                } else {
                    row.companions
                };
                // SAFETY: the lengths were checked above.
                let companion = if has_items {
                    unsafe { item::<F::Item>(companions, slice) }.extend()
                } else {
                    row.index
                };
                // SAFETY: as above.
                state = fold.add(state, unsafe { item(row.items, slice) }, companion);
            }
            state
        },
    );
}

impl<F: SliceFold> Loops for F {
    fn companion(&self) -> Companion {
        F::COMPANION
    }

    fn rounds(&self) -> bool {
        F::ROUNDS
    }

    fn start(&self, states: &mut States, width: usize) {
        states
            .rows_mut(width)
            .into_iter()
            .zip(F::START)
            .take(F::WORDS)
            .for_each(|(row, word)| row.fill(word));
    }

    fn add_rows(&self, level: Level, states: &mut States, width: usize, rows: &[Row]) {
        dispatch!(level, _ => match <[Row; ROWS]>::try_from(rows) {
            Ok(rows) => add_rows(*self, states, width, rows),
            Err(_) => {
                for &row in rows {
                    add_rows(*self, states, width, [row]);
                }
            }
        });
    }

    fn add_piece(
        &self,
        level: Level,
        states: &mut States,
        slice: usize,
        piece: Piece,
        anchor: u64,
    ) {
        let rows = states.rows_mut::<F::Lane>(slice + 1);
        let state =
            std::array::from_fn(
                |word| if word < F::WORDS { rows[word][slice] } else { F::START[word] },
            );
        let state = dispatch!(level, _ => SliceFold::add_piece(self, state, piece, anchor));
        rows.into_iter().zip(state).take(F::WORDS).for_each(|(row, word)| row[slice] = word);
    }

    fn merge(&self, level: Level, states: &mut States, others: &States, width: usize) {
        dispatch!(level, _ => {
            let ([first, second, third, fourth], others) = (states.rows_mut(width), others.rows::<F::Lane>(width));
            update::<F>(first, second, third, fourth, #[inline(always)] |state, slice| F::merge(state, others.map(|row| row[slice])));
        });
    }

    fn note_unrounded(&self, states: &mut States, width: usize) {
        SliceFold::note_unrounded(self, states, width);
    }

    unsafe fn finish(&self, level: Level, states: &States, outputs: Outputs) {
        // SAFETY: as the caller promises.
        unsafe { SliceFold::finish(self, level, states, outputs) }
    }
}
