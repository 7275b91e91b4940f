//! Casts from any type to any float type, without a branch.
//!
//! The definition is [`Encoding::decode`] and then [`Format::encode`]. Here the hardware's
//! conversions give the same bits: they round once to `f32` and `f64`, and smaller formats are
//! reached through an `f32` that was *rounded to odd*, which rounds as the original would.

use crate::{Encoding, Format, Narrower, Overflow, Widener, Word};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
enum Source {
    Float,
    Bf16,
    Signed,
    Unsigned,
    Bool,
}

/// A cast between two types. NaN to a format without NaN gives its largest value.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Cast {
    source: Source,
    widener: Widener,
    narrower: Narrower,
    /// The greatest magnitude code of an `f32` or `f64` result, NaN aside.
    limit: u64,
}

impl Cast {
    /// The cast of `input` elements to `output`.
    #[inline(always)]
    pub fn new(input: Encoding, output: Format, overflow: Overflow) -> Self {
        let small = |format: Format| if format.bits() <= 16 { format } else { Format::F16 };
        let (source, format) = match input {
            Encoding::Float(Format::BF16) => (Source::Bf16, Format::BF16),
            Encoding::Float(format) => (Source::Float, format),
            Encoding::Signed(_) => (Source::Signed, Format::F16),
            Encoding::Unsigned(_) => (Source::Unsigned, Format::F16),
            Encoding::Bool => (Source::Bool, Format::F16),
        };
        let limit = output.max_finite() + u64::from(overflow == Overflow::NonFinite);
        Self {
            source,
            widener: Widener::new(small(format)),
            narrower: Narrower::new(small(output), overflow),
            limit,
        }
    }

    /// Calls `body` with the kind of input and the way of rounding as constants, so that a loop in it
    /// is compiled for each. The words must have the sizes of the two types.
    #[inline(always)]
    pub fn specialize<In: Word, Out: Word, R>(&self, body: impl FnOnce(Self) -> R) -> R {
        self.specialize_output::<Out, R>(
            #[inline(always)]
            |cast| cast.specialize_input::<In, R>(body),
        )
    }

    #[inline(always)]
    pub(crate) fn specialize_output<Out: Word, R>(&self, body: impl FnOnce(Self) -> R) -> R {
        if Out::BITS > 16 {
            return body(*self);
        }
        self.narrower.specialize(
            #[inline(always)]
            |narrower| body(Self { narrower, ..*self }),
        )
    }

    /// Like [`Cast::specialize`], for the kind of input alone.
    #[inline(always)]
    pub fn specialize_input<In: Word, R>(&self, body: impl FnOnce(Self) -> R) -> R {
        match self.source {
            Source::Signed => body(Self { source: Source::Signed, ..*self }),
            Source::Unsigned => body(Self { source: Source::Unsigned, ..*self }),
            Source::Bool if In::BITS == 8 => body(Self { source: Source::Bool, ..*self }),
            Source::Bf16 if In::BITS == 16 => body(Self { source: Source::Bf16, ..*self }),
            _ => body(Self { source: Source::Float, ..*self }),
        }
    }

    /// Whether the input, which has the size of `In`, is `f16`.
    #[inline(always)]
    pub fn takes_f16<In: Word>(&self) -> bool {
        In::BITS == 16 && self.source == Source::Float
    }

    /// Whether an input that is too large becomes the largest finite value.
    pub fn saturates(&self, output: Format) -> bool {
        self.limit == output.max_finite()
    }

    /// The result's code. The words must have the sizes of the two types.
    #[inline(always)]
    pub fn apply<In: Word, Out: Word>(&self, code: In) -> Out {
        match Out::BITS {
            64 => self.finish(Out::truncate(self.to_f64(code).to_bits()), Format::F64),
            32 => self.finish(Out::truncate(self.to_f32(code).to_bits().into()), Format::F32),
            _ => Out::truncate(self.narrower.narrow(self.to_odd_f32(code)).into()),
        }
    }

    /// Like [`Cast::apply`] for the bits of an `f32` or `f64`, whatever the input type.
    #[inline(always)]
    pub fn of_float<In: Word, Out: Word>(&self, code: In) -> Out {
        Self { source: Source::Float, ..*self }.apply(code)
    }

    /// Gives a wide result the one NaN, and saturates it.
    #[inline(always)]
    fn finish<W: Word>(&self, code: W, format: Format) -> W {
        let nan = W::truncate(format.magnitude_mask());
        let magnitude = code & nan;
        if magnitude > W::truncate(format.max_finite() + 1) {
            nan
        } else {
            magnitude.min(W::truncate(self.limit)) | (code & !nan)
        }
    }

    /// The input, rounded to nearest.
    #[inline(always)]
    fn to_f32<In: Word>(self, code: In) -> f32 {
        let (wide, signed) = (code.extend(), sign_extend(code));
        match (self.source, In::BITS) {
            (Source::Float, 64) => f64::from_bits(wide) as f32,
            (Source::Float, 32) => f32::from_bits(wide as u32),
            (Source::Float, _) => self.widener.widen(wide as u32),
            (Source::Bf16, _) => f32::from_bits((wide as u32) << 16),
            (Source::Signed, 64) => signed as f32,
            (Source::Signed, _) => signed as i32 as f32,
            (Source::Unsigned, 64) => wide as f32,
            (Source::Unsigned, _) => wide as u32 as f32,
            (Source::Bool, _) => u8::from(wide != 0).into(),
        }
    }

    /// The input, or NaN for an integer that `f64` cannot hold.
    #[inline(always)]
    pub fn exactly<In: Word>(&self, code: In) -> f64 {
        let value = self.to_f64(code);
        let is_inexact =
            In::BITS == 64 && self.source != Source::Float && value.abs() >= (1_u64 << 53) as f64;
        if is_inexact { f64::NAN } else { value }
    }

    #[inline(always)]
    fn to_f64<In: Word>(self, code: In) -> f64 {
        match (self.source, In::BITS) {
            (Source::Float, 64) => f64::from_bits(code.extend()),
            (Source::Signed, 32 | 64) => sign_extend(code) as f64,
            (Source::Unsigned, 32 | 64) => code.extend() as f64,
            _ => self.to_f32(code).into(),
        }
    }

    #[inline(always)]
    fn to_odd_f32<In: Word>(self, code: In) -> f32 {
        match (self.source, In::BITS) {
            (Source::Float, 64) => odd_f32(f64::from_bits(code.extend())),
            (Source::Signed | Source::Unsigned, 32 | 64) => {
                let negative = self.source == Source::Signed && sign_extend(code) < 0;
                let magnitude = if negative { In::ZERO.wrapping_sub(code) } else { code };
                // The bits below the leading 24 collapse into the last of those.
                let cut = !In::ZERO >> 24 >> (magnitude | In::truncate(1)).leading_zeros();
                let odd =
                    (magnitude | In::truncate((magnitude & cut).extend() + cut.extend())) & !cut;
                let value = Self { source: Source::Unsigned, ..self }.to_f32(odd);
                if negative { -value } else { value }
            }
            _ => self.to_f32(code),
        }
    }
}

#[inline(always)]
fn sign_extend<W: Word>(code: W) -> i64 {
    (code.extend() << (64 - W::BITS)).cast_signed() >> (64 - W::BITS)
}

/// `value`, rounded to odd.
#[inline(always)]
pub(crate) fn odd_f32(value: f64) -> f32 {
    let nearest = value as f32;
    let (rounded, exact) = (f64::from(nearest).abs(), value.abs());
    f32::from_bits((nearest.to_bits() - u32::from(rounded > exact)) | u32::from(rounded != exact))
}
