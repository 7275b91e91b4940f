//! From elements to items, and from totals to results.

use std::mem::MaybeUninit;
use std::ops::Range;

use fearless_simd::{Level, dispatch};
use samebits_core::statistic::{Estimator, Running, Tally, UNREPRESENTABLE};
use samebits_core::{Cast, ExactSum, Finish, Overflow, Word};

use super::folds::{Fold, tally};
use super::totals::Totals;
use crate::DType;
use crate::cpu::axes::{Fpu, Outputs, Reading, add_parts, round, store_all};
use crate::cpu::memory::{self, Buffer, with_word, words};
use crate::cpu::{Cpu, f16c, map};
use crate::reduce::Task;
use crate::walk::{Axis, Walk};

/// The most items or results that are handled at once.
pub const TILE: usize = Buffer::BYTES / 8;

pub static ZEROS: [u64; TILE] = [0; TILE];

/// The elements at `address` and along two axes, the faster first, each given as a length and a stride.
pub fn tile(address: usize, fast: (usize, isize), slow: (usize, isize)) -> Walk<1> {
    let axes = if fast.1.checked_mul(fast.0 as isize) == Some(slow.1) {
        [(fast.0 * slow.0, fast.1), (1, 0)]
    } else {
        [fast, slow]
    };
    if let [(size @ 2.., stride), (1, _)] = axes {
        return Walk {
            start: [address],
            inner: Axis { size, strides: [stride] },
            outer: Default::default(),
        };
    }
    Walk::in_order(
        [address],
        axes.into_iter().map(|(size, stride)| Axis { size, strides: [stride] }),
    )
}

/// The bytes of the elements of a `tile`.
///
/// # Safety
///
/// They must be readable for `'a`.
pub unsafe fn elements<'a>(tile: &Walk<1>, size: usize, buffer: &'a mut Buffer) -> &'a [u8] {
    // SAFETY: as the caller promises.
    unsafe {
        match tile.adjacent(size, 0..tile.len()) {
            Some(address) => memory::bytes(address, tile.len() * size),
            None => buffer.gather(tile, size, 0..tile.len()),
        }
    }
}

/// The types of a call, and what it computes.
pub struct Codec {
    pub level: Level,
    pub input: DType,
    pub output: DType,
    task: Task,
    estimator: Option<Estimator>,
}

/// The adjacent results of a tile, of which some may be in doubt.
pub struct Results<'a> {
    codec: &'a Codec,
    address: usize,
    len: usize,
    pub doubts: Vec<usize>,
}

impl Codec {
    pub fn new(cpu: Cpu, task: Task, input: DType, output: DType) -> Self {
        let estimator = match &task {
            Task::Statistic { formula, .. } => Some(Estimator::new(formula, 0)),
            _ => None,
        };
        Self { level: cpu.simd().level(), input, output, task, estimator }
    }

    pub fn has_common_floats(&self) -> bool {
        matches!(self.input, DType::F32 | DType::F16 | DType::BF16)
    }

    /// Has `take` put the value of each element into its target. Their type must be a
    /// [common float](Self::has_common_floats). Unlike a cast, this need not give NaNs one code.
    pub fn widen_into<T>(&self, bytes: &[u8], targets: &mut [T], take: impl Fn(&mut T, f64)) {
        let (&Self { level, input, .. }, mut buffer) = (self, Buffer::EMPTY);
        if input == DType::BF16 {
            return dispatch!(level, _ => for (target, code) in targets.iter_mut().zip(words::<u16>(bytes)) {
                take(target, f32::from_bits(u32::from(code) << 16).into());
            });
        }
        let singles = if input == DType::F32 {
            bytes
        } else {
            let singles = buffer.filled(targets.len(), 0.0);
            dispatch!(level, simd => f16c::widen(simd, bytes, singles));
            bytemuck::cast_slice(singles)
        };
        dispatch!(level, _ => for (target, code) in targets.iter_mut().zip(words::<u32>(singles)) {
            take(target, f32::from_bits(code).into());
        });
    }

    /// The items of the aligned elements in `bytes`.
    pub fn items<'a>(&self, bytes: &'a [u8], buffer: &'a mut Buffer) -> &'a [u64] {
        let Self { level, input, ref task, .. } = *self;
        if self.estimator.is_some() && self.has_common_floats() {
            let widen = |out: &mut [MaybeUninit<u8>]| {
                let write = |target: &mut [MaybeUninit<u8>; 8], value: f64| {
                    *target = value.to_ne_bytes().map(MaybeUninit::new)
                };
                self.widen_into(bytes, out.as_chunks_mut().0, write);
            };
            // SAFETY: the loop fills its output.
            return bytemuck::cast_slice(unsafe {
                buffer.computed(bytes.len() / input.size() * 8, widen)
            });
        }
        if input.size() == 8 && matches!(task, Task::Wrapping { .. }) {
            return bytemuck::cast_slice(bytes);
        }
        if self.estimator.is_some() {
            return bytemuck::cast_slice(
                Reading { level, input, items: DType::F64 }.widen(bytes, buffer),
            );
        }
        let convert = |out: &mut [MaybeUninit<u8>]| {
            with_word!(input.size(), W => dispatch!(level, _ => match *task {
                Task::Best { ranking, .. } => map::each([bytes], out, ranking, |ranking, [code]: [W; 1]| ranking.rank::<W, W>(code).extend()),
                Task::Wrapping { wrapping, .. } => map::each([bytes], out, wrapping, |wrapping, [code]: [W; 1]| wrapping.term(code)),
                _ => unreachable!("the others have an estimator"),
            }))
        };
        // SAFETY: the loops fill their output.
        bytemuck::cast_slice(unsafe { buffer.computed(bytes.len() / input.size() * 8, convert) })
    }

    /// Whether any of up to a [`TILE`] of `totals` leaves its result in doubt.
    pub fn has_doubts<F: Fold>(&self, totals: &Totals<F>, range: Range<usize>) -> bool {
        let mut room = [MaybeUninit::<u64>::uninit(); TILE];
        let (address, len) = (room.as_mut_ptr().expose_provenance(), range.len().min(TILE));
        let mut results = Results { codec: self, address, len, doubts: Vec::new() };
        results.finish(totals, range);
        !results.doubts.is_empty()
    }

    /// Has `compute` write the results of a `tile` of the output.
    ///
    /// # Safety
    ///
    /// The tile must be writable, and `compute` must write all results.
    pub unsafe fn write(&self, tile: &Walk<1>, compute: impl FnOnce(&mut Results)) {
        let (size, len) = (self.output.size(), tile.len());
        let at = |address| compute(&mut Results { codec: self, address, len, doubts: Vec::new() });
        match tile.adjacent(size, 0..len) {
            Some(address) => at(address),
            // SAFETY: as the caller promises.
            None => unsafe {
                let mut buffer = Buffer::EMPTY;
                buffer.scatter(tile, size, 0..len, |room| at(room.as_mut_ptr().expose_provenance()))
            },
        }
    }
}

impl Results<'_> {
    pub fn set(&mut self, at: usize, code: u64) {
        let size = self.codec.output.size();
        assert!(at < self.len);
        // SAFETY: `Codec::write`'s caller vouched for that many results.
        unsafe { memory::store(self.address + at * size, size, code) };
    }

    /// Sets a result to a `sum` that has terms.
    pub fn set_exactly(&mut self, at: usize, sum: &ExactSum) {
        let finish = Finish { output: self.codec.output.encoding(), multiplier: 1, divisor: 1 };
        self.set(at, sum.finish(&finish).unwrap_or(UNREPRESENTABLE));
    }

    /// Sets each sum to its one term, of the same type.
    pub fn set_to_terms(&mut self, terms: &[u8]) {
        let Codec { level, output, .. } = *self.codec;
        let format = output.format().expect("only floats have such sums");
        // SAFETY: as in `set`.
        let out = unsafe { memory::bytes_mut(self.address, self.len * output.size()) };
        map::cast(
            level,
            &Cast::new(output.encoding(), format, Overflow::NonFinite),
            [output; 2],
            terms,
            out,
        );
    }

    fn outputs(&mut self) -> Outputs<'_> {
        let (address, width, size) = (self.address, self.len, self.codec.output.size());
        self.doubts.clear();
        Outputs { address, stride: size as isize, size, width, doubts: &mut self.doubts }
    }

    /// Sets all sums to what lies from `lower` to `upper` or, without `lower`, is `upper`.
    pub fn round(&mut self, lower: Option<&[f64]>, upper: &[f64]) {
        let Codec { level, estimator, .. } = self.codec;
        let estimator = estimator.as_ref().expect("only sums are rounded");
        assert!(upper.len() == self.len);
        // SAFETY: as in `set`.
        unsafe { round(*level, estimator, lower, upper, self.outputs()) }
    }

    /// Sets all sums to what is exactly one of `highs` plus one of `lows`, far from overflow.
    pub fn round_pairs(&mut self, highs: &mut [f64], lows: &[f64]) {
        let (estimator, zeros) =
            (self.codec.estimator.as_ref().expect("only sums are rounded"), &ZEROS[..self.len]);
        let words = [highs, lows, bytemuck::cast_slice(zeros), &[]];
        // SAFETY: as in `set`, and there are at most as many slacks as results.
        if unsafe { add_parts(self.codec.level, words, &self.outputs()) } {
            return;
        }
        dispatch!(self.codec.level, _ => {
            let estimator = *estimator;
            for (high, &low) in highs.iter_mut().zip(lows) {
                *high = Running::result::<Fpu>([*high, low, 0.0, 0.0], &estimator, 1.0).upper;
            }
        });
        self.round(None, highs);
    }

    /// Sets all results from the `totals` in `range`.
    pub fn finish<F: Fold>(&mut self, totals: &Totals<F>, range: Range<usize>) {
        let (Codec { level, task, estimator, .. }, size) = (self.codec, self.codec.output.size());
        let firsts = &totals.first[range.clone()];
        assert!(firsts.len() == self.len);
        // SAFETY: as in `set`.
        let store = |codes: &mut dyn Iterator<Item = u64>| unsafe {
            store_all(self.address, size as isize, size, codes)
        };
        match (*task, *estimator) {
            (Task::Best { ranking, .. }, _) => {
                with_word!(size, W => store(&mut firsts.iter().map(|&rank| ranking.code(W::truncate(rank)).extend())))
            }
            // SAFETY: as in `set`.
            (_, None) => unsafe {
                store_all(self.address, size as isize, size, firsts.iter().copied())
            },
            _ if totals.are_plain() => self.round(None, bytemuck::cast_slice(firsts)),
            (_, Some(estimator)) => {
                let words = totals.words(range);
                // SAFETY: as in `set`, and there are as many totals.
                if unsafe { add_parts(*level, words.map(bytemuck::cast_slice), &self.outputs()) } {
                    return;
                }
                let mut ends = [[0.0; TILE]; 2];
                let [lower, upper] = ends.each_mut().map(|end| &mut end[..self.len]);
                bound(*level, &estimator, words, lower, upper);
                self.round(Some(lower), upper);
            }
        }
    }
}

/// Writes the ends of each state's result.
#[inline(never)]
fn bound(
    level: Level,
    estimator: &Estimator,
    words: [&[u64]; 4],
    lower: &mut [f64],
    upper: &mut [f64],
) {
    dispatch!(level, _ => {
        let (estimator, len) = (*estimator, lower.len());
        let (a, b, c, d, upper) = (&words[0][..len], &words[1][..len], &words[2][..len], &words[3][..len], &mut upper[..len]);
        for at in 0..len {
            let result = Running::result::<Fpu>(tally([a[at], b[at], c[at], d[at]]), &estimator, 1.0);
            (lower[at], upper[at]) = (result.lower, result.upper);
        }
    });
}
