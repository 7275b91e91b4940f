//! `f32` to small floats, without a branch.

use crate::{Format, Overflow, Specials};

const SIGN: u32 = 1 << 31;
const INFINITY: u32 = 0x7F80_0000;

/// Rounds `f32` to a format of 16 bits or fewer.
///
/// This is [`Format::encode`] in a form that suits SIMD lanes and GPU threads.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Narrower {
    /// The mantissa bits that go.
    cut: u32,
    /// Moves the bias, and adds just under half of the last place that stays.
    offset: u32,
    /// 1 in E8M0, whose last place is its leading one: always odd, so ties go up.
    always_odd: u32,
    /// The bits of the value whose exponent field is 1.
    first_normal: u32,
    /// A number whose last place is the least subnormal, so that adding it rounds to those.
    anchor: f32,
    /// The bits of that sum for code 0.
    anchor_bits: u32,
    /// The magnitude that overflow gives.
    limit: u32,
    sign_shift: u32,
    sign_mask: u32,
    /// The magnitude that takes no sign: NaN, or zero where there is no -0.
    signless: u32,
    /// Magnitudes below this are NaN: zero, in E8M0 without saturation.
    least_number: u32,
    /// Bits above this are NaN: the negative numbers, in an unsigned format.
    greatest_bits: u32,
    nan: u32,
}

impl Narrower {
    /// The narrower to `format`.
    #[inline(always)]
    pub const fn new(format: Format, overflow: Overflow) -> Self {
        let cut = 23 - format.mantissa_bits;
        let rebias = ((Format::F32.bias - format.bias) as u32) << 23;
        let anchor = ((format.min_exponent() + cut as i32 + Format::F32.bias) as u32) << 23;
        let (largest, no_zero) = (format.max_finite() as u32, !format.has_zero() as u32);
        let saturate = matches!(overflow, Overflow::Saturate);
        Self {
            cut,
            offset: ((1_u32 << (cut - 1)) - 1).wrapping_sub(rebias),
            always_odd: no_zero,
            first_normal: rebias + (1 << 23),
            anchor: f32::from_bits(anchor),
            anchor_bits: anchor + no_zero,
            // The code after the largest is infinity, or else NaN.
            limit: if saturate || format.nan().is_none() { largest } else { largest + 1 },
            sign_shift: 32 - format.bits(),
            sign_mask: format.sign_mask() as u32,
            signless: match format.specials {
                Specials::TopIsNan => largest + 1,
                Specials::NegativeZeroIsNan => 0,
                Specials::Ieee | Specials::None => u32::MAX,
            },
            least_number: if saturate { 0 } else { no_zero },
            greatest_bits: if format.signed { u32::MAX } else { SIGN },
            nan: format.nan_or_max() as u32,
        }
    }

    /// The code of a `magnitude` that is not negative or NaN.
    #[inline(always)]
    pub fn narrow_magnitude(&self, magnitude: f32) -> u32 {
        let bits = magnitude.to_bits();
        let odd = (bits >> self.cut | self.always_odd) & 1;
        let normal = bits.wrapping_add(self.offset).wrapping_add(odd) >> self.cut;
        let subnormal = (magnitude + self.anchor).to_bits().saturating_sub(self.anchor_bits);
        (if bits < self.first_normal { subnormal } else { normal }).min(self.limit)
    }

    /// The format's sign bit, if the top bit of `bits` is set.
    #[inline(always)]
    pub fn sign(&self, bits: u32) -> u32 {
        (bits >> self.sign_shift) & self.sign_mask
    }

    /// The code of `value`.
    #[inline(always)]
    pub fn narrow(&self, value: f32) -> u32 {
        let (bits, magnitude) = (value.to_bits(), value.to_bits() & !SIGN);
        let code = self.narrow_magnitude(f32::from_bits(magnitude));
        let signed = if code == self.signless { code } else { code | self.sign(bits) };
        let is_nan = (magnitude.wrapping_sub(self.least_number) > INFINITY - self.least_number)
            | (bits > self.greatest_bits);
        if is_nan { self.nan } else { signed }
    }
}
