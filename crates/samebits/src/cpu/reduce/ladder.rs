//! How to cut a block of `f64` so that ordinary additions sum it exactly.
//!
//! Adding a large constant to a value rounds it to a multiple of the constant's last place, and
//! leaves that multiple in the low bits, where integer additions can sum it. Subtracting what was
//! taken leaves an exact, smaller rest. Each such *rung* takes 52 bits off the top of every value.
//! Once the rests are short enough, their plain sum is exact too.

/// The most values in a block: 2^11 multiples of at most 2^51 fit in an `i64`.
pub const BLOCK: usize = 1 << 11;
/// With more rungs than this, adding the values one at a time is as fast.
pub const MAX_RUNGS: usize = 16;

const RUNG_BITS: i32 = 52;
const PLAIN_SUM_BITS: i32 = f64::MANTISSA_DIGITS as i32 - BLOCK.ilog2() as i32;
const LOWEST_EXPONENT: i32 = -1074;
/// Above this, the first rung's sum could overflow.
const HIGHEST_TOP: i32 = 1021;

/// The bits that a block's values use: all are below 2^`top` in magnitude, and multiples of 2^`unit`.
#[derive(Clone, Copy, Debug)]
pub struct Span {
    pub top: i32,
    pub unit: i32,
}

/// Rungs for values below 2^`top` in magnitude.
#[derive(Clone, Copy, Debug, Default)]
pub struct Ladder {
    top: i32,
    pub rungs: usize,
}

impl Ladder {
    /// The shortest ladder for `span`, if there is one. Spare bits go half above and half below,
    /// so that it is likely to serve the next block too.
    #[inline(always)]
    pub fn covering(span: Span) -> Option<Self> {
        let excess = span.top - span.unit - PLAIN_SUM_BITS;
        let rungs = (excess.max(0) as u32).div_ceil(RUNG_BITS as u32);
        let spare = rungs as i32 * RUNG_BITS - excess;
        let ladder = Self { top: (span.top + spare / 2).min(HIGHEST_TOP), rungs: rungs as usize };
        (span.top <= HIGHEST_TOP && ladder.rungs <= MAX_RUNGS).then_some(ladder)
    }

    /// Whether summing a block with this ladder was exact.
    #[inline(always)]
    pub fn covers(self, span: Span) -> bool {
        let top = if self.rungs == 0 { span.top } else { self.top };
        span.top <= top && top - self.rungs as i32 * RUNG_BITS - span.unit <= PLAIN_SUM_BITS
    }

    /// The exponent of the multiples that `rung` takes.
    #[inline(always)]
    pub fn quantum(self, rung: usize) -> i32 {
        (self.top + 1 - (rung as i32 + 1) * RUNG_BITS).max(LOWEST_EXPONENT)
    }

    /// The constant of `rung`: 1.5 × 2^52 quanta, so that adding ±2^51 quanta keeps its last place.
    #[inline(always)]
    pub fn anchor(self, rung: usize) -> f64 {
        f64::from_bits(((self.quantum(rung) - LOWEST_EXPONENT + 1) as u64) << 52 | 1 << 51)
    }
}
