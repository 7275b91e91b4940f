//! The SIMD loops of a tile. They are written for one lane, and the compiler widens them. It does
//! not always inline the methods of arrays, and then cannot, so the loops do without those.

use std::cell::RefCell;
use std::ops::Range;

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use fearless_simd::{Level, Simd, dispatch};
use samebits_core::Word;
pub use samebits_kernels::launch::axes::Companion;

use super::fetch::{BUFFERED, Piece};
use crate::cpu::memory::{CACHE_LINE, prefetch};

/// The most slices in a tile, if their states have 64-bit words.
pub const WIDTH: usize = BUFFERED;
/// The positions that are added for each load and store of the states.
pub const LINES: usize = 4;

/// Lines that reach over this many bytes are unlikely to be in a near cache.
const FAR_BYTES: usize = 1 << 20;
const PART_BYTES: usize = 512;

/// What is known of each slice of a tile: each word of the states has a row. A row's spare cache
/// line keeps them from sharing their places in the cache.
#[derive(Clone, Copy, bytemuck::Zeroable)]
#[repr(align(64))]
pub struct States([[u64; WIDTH + 8]; 4]);

impl States {
    #[inline(always)]
    pub fn rows<L: Pod>(&self, width: usize) -> [&[L]; 4] {
        let [a, b, c, d] = &self.0;
        [
            &cast_slice(a)[..width],
            &cast_slice(b)[..width],
            &cast_slice(c)[..width],
            &cast_slice(d)[..width],
        ]
    }

    #[inline(always)]
    pub fn rows_mut<L: Pod>(&mut self, width: usize) -> [&mut [L]; 4] {
        self.part_mut(0..width)
    }

    #[inline(always)]
    fn part_mut<L: Pod>(&mut self, Range { start, end }: Range<usize>) -> [&mut [L]; 4] {
        let [a, b, c, d] = &mut self.0;
        [
            &mut cast_slice_mut(a)[start..end],
            &mut cast_slice_mut(b)[start..end],
            &mut cast_slice_mut(c)[start..end],
            &mut cast_slice_mut(d)[start..end],
        ]
    }
}

/// Lends `work` the states of a tile, and of a stretch of it. They are too large to clear for each call.
pub fn with_states(work: impl FnOnce(&mut [States; 2])) {
    thread_local! {
        static ROOM: RefCell<Box<[States; 2]>> = RefCell::new(bytemuck::zeroed_box());
    }
    ROOM.with_borrow_mut(|room| work(room));
}

/// The results of a tile.
pub struct Outputs<'a> {
    pub address: usize,
    pub stride: isize,
    pub size: usize,
    pub width: usize,
    /// The slices whose results are left to be computed exactly. It starts empty.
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

    /// The state of a slice of one item.
    #[inline(always)]
    fn first(&self, item: Self::Item, companion: u64) -> [Self::Lane; 4] {
        self.add(Self::START, item, companion)
    }

    fn merge(a: [Self::Lane; 4], b: [Self::Lane; 4]) -> [Self::Lane; 4];

    /// Adds each slice of `piece` to its state. `anchors` has the item of each one's first element.
    fn add_piece<S: Simd>(&self, simd: S, states: &mut States, piece: &Piece, anchors: &[u8]);

    /// Notes that no addition was rounded on the way to `states`.
    fn note_unrounded(&self, _states: &mut States, _width: usize) {}

    /// `is_unrounded` stands for a call of [`SliceFold::note_unrounded`].
    ///
    /// # Safety
    ///
    /// The outputs must be writable.
    unsafe fn finish(
        &self,
        level: Level,
        states: &mut States,
        is_unrounded: bool,
        outputs: Outputs,
    );
}

/// A [`SliceFold`] without its types, so that the code around the loops exists once.
pub trait Loops: Sync {
    fn companion(&self) -> Companion;
    fn rounds(&self) -> bool;
    /// The most slices whose states fit.
    fn capacity(&self) -> usize;
    fn start(&self, states: &mut States, width: usize);
    /// Adds each line of `piece` to all states. `indices` are those of line 0 and the step to the next.
    /// If the piece `is_first`, the states may hold anything.
    fn add_positions(
        &self,
        level: Level,
        states: &mut States,
        piece: &Piece,
        anchors: &[u8],
        indices: [u64; 2],
        is_first: bool,
    );
    /// Merges `groups` groups of `width` states into the first.
    fn fold(&self, level: Level, states: &mut States, width: usize, groups: usize);
    fn add_piece(&self, level: Level, states: &mut States, piece: &Piece, anchors: &[u8]);
    fn merge(&self, level: Level, states: &mut States, others: &States, width: usize);
    fn note_unrounded(&self, states: &mut States, width: usize);
    /// # Safety
    ///
    /// The outputs must be writable.
    unsafe fn finish(
        &self,
        level: Level,
        states: &mut States,
        is_unrounded: bool,
        outputs: Outputs,
    );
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

/// Replaces the state of each slice. The rows come apart, so that the compiler knows that they are,
/// and nothing in the loop is checked, which would leave its end to scalar code.
#[inline(always)]
fn update<F: SliceFold>(
    first: &mut [F::Lane],
    second: &mut [F::Lane],
    third: &mut [F::Lane],
    fourth: &mut [F::Lane],
    next: impl Fn([F::Lane; 4], usize) -> [F::Lane; 4],
) {
    let (width, rows) = (first.len(), [first, second, third, fourth]);
    assert!(rows.iter().all(|row| row.len() == width));
    for slice in 0..width {
        // SAFETY: the lengths were just checked.
        unsafe {
            let state = next(state_at([rows[0], rows[1], rows[2], rows[3]], slice), slice);
            for word in 0..F::WORDS {
                *rows[word].get_unchecked_mut(slice) = state[word];
            }
        }
    }
}

/// The state of `slice`.
///
/// # Safety
///
/// Each row must have it.
#[inline(always)]
pub unsafe fn state_at<L: Copy>(rows: [&[L]; 4], slice: usize) -> [L; 4] {
    // SAFETY: as the caller promises.
    unsafe {
        [
            *rows[0].get_unchecked(slice),
            *rows[1].get_unchecked(slice),
            *rows[2].get_unchecked(slice),
            *rows[3].get_unchecked(slice),
        ]
    }
}

#[inline(always)]
fn merge_rows<F: SliceFold>(
    [first, second, third, fourth]: [&mut [F::Lane]; 4],
    others: [&[F::Lane]; 4],
) {
    assert!(others.iter().all(|row| row.len() == first.len()));
    // SAFETY: the lengths were just checked.
    update::<F>(
        first,
        second,
        third,
        fourth,
        #[inline(always)]
        |state, slice| F::merge(state, unsafe { state_at(others, slice) }),
    );
}

/// Adds `COUNT` lines from `line` on. With `IS_FIRST`, its one line replaces the states.
#[inline(always)]
fn add_lines<F: SliceFold, const COUNT: usize, const IS_FIRST: bool>(
    fold: F,
    states: &mut States,
    piece: &Piece,
    line: usize,
    anchors: &[u8],
    [origin, step]: [u64; 2],
) {
    let (lines, width) = (piece.several::<COUNT>(line, COUNT), piece.bytes / F::Item::BYTES);
    assert!(F::COMPANION != Companion::Anchor || anchors.len() >= piece.bytes);
    // Lines that lie apart are asked for bit by bit, so that that overlaps the work.
    let stride = piece.stride().unsigned_abs();
    let prefetches =
        COUNT > 1 && stride > piece.bytes && stride.saturating_mul(piece.lines.len()) >= FAR_BYTES;
    let part = if prefetches { PART_BYTES / F::Item::BYTES } else { width };
    let mut start = 0;
    while start < width {
        if prefetches {
            for [items, _] in lines {
                let ahead = items
                    .as_ptr()
                    .wrapping_offset(piece.stride().wrapping_mul(COUNT as isize))
                    .wrapping_add(start * F::Item::BYTES);
                (0..PART_BYTES / CACHE_LINE)
                    .for_each(|number| prefetch(ahead.wrapping_add(number * CACHE_LINE)));
            }
        }
        let [first, second, third, fourth] = states.part_mut(start..width.min(start + part));
        update::<F>(
            first,
            second,
            third,
            fourth,
            #[inline(always)]
            |mut state, slice| {
                #[expect(
                    clippy::needless_range_loop,
                    reason = "an iterator would test each line for null"
                )]
                for number in 0..COUNT {
                    let [items, factors] = lines[number];
                    // SAFETY: the lines and the anchors have `width` items.
                    let load = |items| unsafe { item::<F::Item>(items, start + slice) };
                    let companion = match F::COMPANION {
                        Companion::Factor => load(factors).extend(),
                        Companion::Anchor => load(anchors).extend(),
                        _ => origin.wrapping_add(step.wrapping_mul((line + number) as u64)),
                    };
                    state = if IS_FIRST {
                        fold.first(load(items), companion)
                    } else {
                        fold.add(state, load(items), companion)
                    };
                }
                state
            },
        );
        start += part;
    }
}

impl<F: SliceFold> Loops for F {
    fn companion(&self) -> Companion {
        F::COMPANION
    }

    fn rounds(&self) -> bool {
        F::ROUNDS
    }

    fn capacity(&self) -> usize {
        WIDTH * size_of::<u64>() / size_of::<F::Lane>()
    }

    fn start(&self, states: &mut States, width: usize) {
        states
            .rows_mut(width)
            .into_iter()
            .zip(F::START)
            .take(F::WORDS)
            .for_each(|(row, word)| row.fill(word));
    }

    fn add_positions(
        &self,
        level: Level,
        states: &mut States,
        piece: &Piece,
        anchors: &[u8],
        indices: [u64; 2],
        is_first: bool,
    ) {
        // An odd line takes a pass of its own in any case, which can start the states.
        let starts_with_line = is_first && piece.lines.len() % 2 == 1;
        if is_first && !starts_with_line {
            self.start(states, piece.bytes / F::Item::BYTES);
        }
        dispatch!(level, _ => {
            let mut line = piece.lines.start;
            if starts_with_line {
                add_lines::<F, 1, true>(*self, states, piece, line, anchors, indices);
                line += 1;
            }
            while line + LINES <= piece.lines.end {
                add_lines::<F, LINES, false>(*self, states, piece, line, anchors, indices);
                line += LINES;
            }
            if line + 2 <= piece.lines.end {
                add_lines::<F, 2, false>(*self, states, piece, line, anchors, indices);
                line += 2;
            }
            if line < piece.lines.end {
                add_lines::<F, 1, false>(*self, states, piece, line, anchors, indices);
            }
        });
    }

    fn fold(&self, level: Level, states: &mut States, width: usize, mut groups: usize) {
        dispatch!(level, _ => while groups > 1 {
            let (kept, merged) = (groups.div_ceil(2), groups / 2);
            let [a, b, c, d] = states.rows_mut::<F::Lane>(groups * width).map(|row| row.split_at_mut(kept * width));
            merge_rows::<F>([a.0, b.0, c.0, d.0].map(|row| &mut row[..merged * width]), [a.1, b.1, c.1, d.1]);
            groups = kept;
        });
    }

    fn add_piece(&self, level: Level, states: &mut States, piece: &Piece, anchors: &[u8]) {
        dispatch!(level, simd => SliceFold::add_piece(self, simd, states, piece, anchors));
    }

    fn merge(&self, level: Level, states: &mut States, others: &States, width: usize) {
        dispatch!(level, _ => merge_rows::<F>(states.rows_mut(width), others.rows(width)));
    }

    fn note_unrounded(&self, states: &mut States, width: usize) {
        SliceFold::note_unrounded(self, states, width);
    }

    unsafe fn finish(
        &self,
        level: Level,
        states: &mut States,
        is_unrounded: bool,
        outputs: Outputs,
    ) {
        // SAFETY: as the caller promises.
        unsafe { SliceFold::finish(self, level, states, is_unrounded, outputs) }
    }
}
