//! Finding and classifying the elements that differ. Blocks of equal bytes cost one `memcmp`.

use std::mem::MaybeUninit;
use std::sync::atomic::{AtomicBool, Ordering};

use fearless_simd::{Level, dispatch};
use samebits_core::{Order, Word};

use super::{count, with_lanes};
use crate::cpu::memory::{self, CACHE_LINE, words};
use crate::cpu::{Cpu, pieces};
use crate::inspect::{Difference, Differences};
use crate::walk::{Axis, Walk};
use crate::{DType, Format, View};

/// The elements that are classified at once.
const BLOCK: usize = 2048;
/// The bytes that are first tried as a whole.
const STRETCH_BYTES: usize = 1 << 16;

/// The differences between two equally long pieces that start at position `first`.
pub fn differences(
    cpu: Cpu,
    dtype: DType,
    tolerance: Option<u64>,
    first: usize,
    pair: [&[u8]; 2],
) -> Differences {
    let (level, size) = (cpu.simd().level(), dtype.size());
    let add = |found: &mut Differences, positions: std::ops::Range<usize>| {
        for start in positions.clone().step_by(STRETCH_BYTES / size) {
            let end = positions.end.min(start + STRETCH_BYTES / size);
            let [a, b] = pair.map(|bytes| &bytes[start * size..end * size]);
            if a != b {
                with_lanes!(
                    size,
                    add_stretch(level, dtype, tolerance, first + start, [a, b], found)
                );
            }
        }
    };
    pieces::fold(cpu, pair[0].len() / size, 2 * size, Differences::default, add, Differences::merge)
}

/// Whether two arrays have long runs of adjacent elements in common, and equal bytes in all of them.
/// That spares putting arrays of one layout in row-major order.
///
/// # Safety
///
/// Both must be in host memory, and have one type and shape.
pub unsafe fn have_equal_runs(cpu: Cpu, [a, b]: [&View; 2]) -> bool {
    let size = a.dtype().size();
    let axes = a.layout().axes().zip(b.layout().strides());
    let axes = axes.map(|((size, own), &other)| Axis { size, strides: [own, other] });
    let walk = Walk::new([a.address(), b.address()], [size; 2], axes);
    if walk.inner.strides != [size as isize; 2] || walk.inner.size < CACHE_LINE / size {
        return false;
    }
    let equal = AtomicBool::new(true);
    pieces::for_each(cpu, walk.len(), 2 * size, |positions| {
        walk.for_each_run(positions, |addresses, len| {
            // SAFETY: a run is adjacent elements of each view.
            let [a, b] = addresses.map(|address| unsafe { memory::bytes(address, len * size) });
            if equal.load(Ordering::Relaxed) && a != b {
                equal.store(false, Ordering::Relaxed);
            }
        });
    });
    equal.into_inner()
}

/// Measures pairs of one type.
#[derive(Clone, Copy)]
struct Ruler<L> {
    order: Order<L>,
    float_sign: L,
}

struct Measure<L> {
    codes: [L; 2],
    nans: [bool; 2],
    /// Zero if either is NaN.
    ulps: L,
}

impl<L: Word> Ruler<L> {
    #[inline(always)]
    fn measure<W: Word>(&self, a: W, b: W) -> Measure<L> {
        let clean = |word: W| self.order.clean(L::truncate(word.extend()));
        // Negative floats move up by one, which puts -0 on +0.
        let rank = |code: L| {
            let is_negative = code & self.float_sign != L::ZERO;
            self.order.key(code).wrapping_add(L::truncate(is_negative.into()))
        };
        let (a, b) = (clean(a), clean(b));
        let nans = [self.order.is_nan(a), self.order.is_nan(b)];
        let ulps = rank(a).max(rank(b)).wrapping_sub(rank(a).min(rank(b)));
        Measure { codes: [a, b], nans, ulps: if nans[0] | nans[1] { L::ZERO } else { ulps } }
    }
}

#[inline(never)]
fn add_stretch<W: Word, L: Word>(
    level: Level,
    dtype: DType,
    tolerance: Option<u64>,
    first: usize,
    [a, b]: [&[u8]; 2],
    found: &mut Differences,
) {
    let ruler = Ruler {
        order: Order::<L>::new(dtype.encoding()),
        float_sign: L::truncate(dtype.format().map_or(0, Format::sign_mask)),
    };
    let blocks = a.chunks(BLOCK * W::BYTES).zip(b.chunks(BLOCK * W::BYTES));
    for (number, (a, b)) in blocks.enumerate().filter(|(_, (a, b))| a != b) {
        let (mut own, farthest) = dispatch!(level, _ => tally::<W, L>(ruler, tolerance, a, b));
        // A thread's blocks come in order, so few need these slow searches.
        let find = |is_wanted: &dyn Fn(&Measure<L>) -> bool| {
            let measures = words::<W>(a).zip(words(b)).map(|(a, b)| ruler.measure(a, b));
            let (offset, pair) = measures.enumerate().find(|(_, pair)| is_wanted(pair))?;
            Some(Difference {
                position: first + number * BLOCK + offset,
                codes: pair.codes.map(L::extend),
                ulps: (pair.nans == [false; 2]).then_some(pair.ulps.extend()),
            })
        };
        let differs = |pair: &Measure<L>| pair.codes[0] != pair.codes[1];
        if found.first.is_none() && own.count() > 0 {
            own.first = find(&differs);
        }
        if found.first_beyond_tolerance.is_none() && own.beyond_tolerance > 0 {
            own.first_beyond_tolerance = find(&|pair| match tolerance {
                Some(ulps) => pair.nans[0] != pair.nans[1] || pair.ulps.extend() > ulps,
                None => differs(pair),
            });
        }
        if farthest.extend() > found.largest.and_then(|largest| largest.ulps).unwrap_or(0) {
            own.largest = find(&|pair| pair.ulps == farthest);
        }
        found.merge(own);
    }
}

/// The counts of one block, and its greatest distance. The compiler turns each loop into SIMD.
#[inline(always)]
fn tally<W: Word, L: Word>(
    ruler: Ruler<L>,
    tolerance: Option<u64>,
    a: &[u8],
    b: &[u8],
) -> (Differences, L) {
    let mut room = [MaybeUninit::<L>::uninit(); BLOCK];
    let slots = &mut room[..a.len() / W::BYTES];
    let [mut differing, mut with_nan, mut with_one_nan, mut farthest] = [L::ZERO; 4];
    for ((slot, a), b) in slots.iter_mut().zip(words::<W>(a)).zip(words(&b[..a.len()])) {
        let Measure { codes, nans, ulps } = ruler.measure(a, b);
        count(&mut differing, codes[0] != codes[1]);
        count(&mut with_nan, (codes[0] != codes[1]) & (nans[0] | nans[1]));
        count(&mut with_one_nan, nans[0] != nans[1]);
        farthest = farthest.max(ulps);
        slot.write(ulps);
    }
    // SAFETY: the loop wrote every slot.
    let distances = unsafe { std::slice::from_raw_parts(slots.as_ptr().cast::<L>(), slots.len()) };

    let mut own = Differences::default();
    let values = count_above(distances, farthest, 0);
    let mut left = values;
    for (bucket, [_, greatest]) in own.histogram.iter_mut().zip(Differences::BUCKETS) {
        let above = count_above(distances, farthest, greatest);
        (*bucket, left) = (left - above, above);
    }
    own.nan_against_number = with_one_nan.extend();
    own.nan_bits = with_nan.extend() - with_one_nan.extend();
    own.zero_signs = differing.extend() - with_nan.extend() - values;
    own.beyond_tolerance = match tolerance {
        Some(ulps) => own.nan_against_number + count_above(distances, farthest, ulps),
        None => differing.extend(),
    };
    (own, farthest)
}

#[inline(always)]
fn count_above<L: Word>(distances: &[L], farthest: L, ulps: u64) -> u64 {
    let mut above = L::ZERO;
    if ulps < farthest.extend() {
        for &distance in distances {
            count(&mut above, distance > L::truncate(ulps));
        }
    }
    above.extend()
}
