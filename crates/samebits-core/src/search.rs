//! Looking through many elements for a range of codes.

use crate::{Encoding, Format, TensorScale, Word};

/// What a [`Search`] writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub enum Answer {
    /// A `bool`: whether any code was found.
    Found,
    /// An `f32`: NVFP4's default tensor scale, from the largest code found of this format.
    TensorScale(Format),
}

/// Ranks codes: those that, under a mask, lie in a range get their place in it from 1, and others 0.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Search {
    mask: u64,
    first: u64,
    count: u64,
    /// What to make of the highest rank.
    pub answer: Answer,
}

impl Search {
    /// Finds nothing, so that erasing is copying.
    pub const NOTHING: Self = Self { mask: u64::MAX, first: 0, count: 0, answer: Answer::Found };

    /// Finds -0.
    pub fn negative_zero(encoding: Encoding) -> Self {
        let exists =
            matches!(encoding, Encoding::Float(format) if format.negative_zero().is_some());
        Self {
            mask: encoding.used_bits(),
            first: encoding.sign_mask(),
            count: exists.into(),
            answer: Answer::Found,
        }
    }

    /// Finds `code`.
    pub fn code(code: u64) -> Self {
        Self { first: code, count: 1, ..Self::NOTHING }
    }

    /// Finds any NaN.
    pub fn nan(format: Format) -> Self {
        let (mask, first, count) = format.nan_codes();
        Self { mask, first, count, answer: Answer::Found }
    }

    /// Finds the largest finite magnitude.
    pub fn tensor_scale(format: Format) -> Self {
        Self {
            mask: format.magnitude_mask(),
            first: 0,
            count: format.max_finite() + 1,
            answer: Answer::TensorScale(format),
        }
    }

    /// The rank of `code`.
    #[inline(always)]
    pub fn rank<W: Word>(&self, code: W) -> W {
        if self.finds(code) { self.place(code).wrapping_sub(!W::ZERO) } else { W::ZERO }
    }

    /// Whether the search finds `code`.
    #[inline(always)]
    pub fn finds<W: Word>(&self, code: W) -> bool {
        self.place(code) < W::truncate(self.count)
    }

    #[inline(always)]
    fn place<W: Word>(&self, code: W) -> W {
        (code & W::truncate(self.mask)).wrapping_sub(W::truncate(self.first))
    }

    /// `code` under the mask, or zero if the search finds it.
    #[inline(always)]
    pub fn erase<W: Word>(&self, code: W) -> W {
        if self.finds(code) { W::ZERO } else { code & W::truncate(self.mask) }
    }

    /// The answer's code and its size, given the highest rank.
    #[inline(always)]
    pub fn answer(&self, rank: u64) -> (u64, usize) {
        match self.answer {
            Answer::Found => ((rank != 0).into(), 1),
            Answer::TensorScale(format) => {
                let largest =
                    if rank == 0 { crate::Value::zero(false) } else { format.decode(rank - 1) };
                (TensorScale::default_for(largest).to_bits().into(), 4)
            }
        }
    }
}
