//! One order for every type: by value, with -0 below +0.

use crate::{Encoding, Rule, Word};

/// The bits to flip in a negative code to make its key. Other codes flip only the sign bit.
#[inline(always)]
pub(crate) const fn negative_flip(encoding: Encoding) -> u64 {
    match encoding {
        Encoding::Float(format) if format.signed => encoding.used_bits(),
        _ => encoding.sign_mask(),
    }
}

/// The masks that order and classify the codes of one type without a float comparison.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Order<W> {
    used_bits: W,
    largest_code: W,
    sign: W,
    negative_flip: W,
    nan_mask: W,
    first_nan: W,
    nan_count: W,
    nan: W,
}

impl<W: Word> Order<W> {
    /// The order of `encoding`, whose codes must fit in `W`.
    #[inline(always)]
    pub fn new(encoding: Encoding) -> Self {
        let sign = encoding.sign_mask();
        let (used_bits, negative_flip) = (encoding.used_bits(), negative_flip(encoding));
        let ((nan_mask, first_nan, nan_count), nan) = match encoding {
            Encoding::Float(format) => (format.nan_codes(), format.nan().unwrap_or(0)),
            _ => ((0, 0, 0), 0),
        };
        Self {
            used_bits: W::truncate(used_bits),
            largest_code: W::truncate(if matches!(encoding, Encoding::Bool) {
                1
            } else {
                used_bits
            }),
            sign: W::truncate(sign),
            negative_flip: W::truncate(negative_flip),
            nan_mask: W::truncate(nan_mask),
            first_nan: W::truncate(first_nan),
            nan_count: W::truncate(nan_count),
            nan: W::truncate(nan),
        }
    }

    /// The same order for codes that are moved by `place`.
    #[inline(always)]
    pub fn map<R>(&self, place: impl Fn(W) -> R) -> Order<R> {
        Order {
            used_bits: place(self.used_bits),
            largest_code: place(self.largest_code),
            sign: place(self.sign),
            negative_flip: place(self.negative_flip),
            nan_mask: place(self.nan_mask),
            first_nan: place(self.first_nan),
            nan_count: place(self.nan_count),
            nan: place(self.nan),
        }
    }

    /// `code` as results hold it: unused bits clear, and a true `bool` as 1.
    #[inline(always)]
    pub fn clean(&self, code: W) -> W {
        (code & self.used_bits).min(self.largest_code)
    }

    /// Whether `code` is any NaN.
    #[inline(always)]
    pub fn is_nan(&self, code: W) -> bool {
        (code & self.nan_mask).wrapping_sub(self.first_nan) < self.nan_count
    }

    /// The one NaN of results, if the type has any.
    #[inline(always)]
    pub fn nan(&self) -> Option<W> {
        (self.nan_count != W::ZERO).then_some(self.nan)
    }

    /// An unsigned key that grows with the value of a [clean](Self::clean) `code` other than NaN.
    #[inline(always)]
    pub fn key(&self, code: W) -> W {
        code ^ if code & self.sign == W::ZERO { self.sign } else { self.negative_flip }
    }

    /// The inverse of [`Order::key`].
    #[inline(always)]
    pub fn code(&self, key: W) -> W {
        key ^ if key & self.sign == W::ZERO { self.negative_flip } else { self.sign }
    }

    /// The lesser or greater of two codes, without a branch.
    #[inline(always)]
    pub fn choose(&self, rule: Rule, a: W, b: W) -> W {
        let (a, b) = (self.clean(a), self.clean(b));
        let (a_is_nan, b_is_nan) = (self.is_nan(a), self.is_nan(b));
        let prefer_a = (self.key(a) > self.key(b)) == rule.greatest;
        let chosen = if b_is_nan | (prefer_a & !a_is_nan) { a } else { b };
        let is_nan = (a_is_nan & b_is_nan) | ((a_is_nan | b_is_nan) & rule.nan_wins);
        if is_nan { self.nan } else { chosen }
    }

    /// The number of bits that a code uses.
    #[inline(always)]
    pub fn bits(&self) -> u32 {
        self.used_bits.extend().count_ones()
    }
}
