//! `f32` to small floats, without a branch.

use crate::{Format, Overflow, Specials};

const SIGN: u32 = 1 << 31;
const INFINITY: u32 = 0x7F80_0000;

/// Rounds `f32` to a format of 16 bits or fewer.
///
/// This is [`Format::encode`] in a form that suits SIMD lanes and GPU threads. Fields that hold a
/// magnitude hold its `f32` bits.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Narrower {
    /// Whether the exponent field is that of `f32`, as in `bf16` and E8M0.
    same_exponent: bool,
    /// The mantissa bits that go.
    cut: u32,
    /// With `same_exponent`: 1 in E8M0, whose last place is its leading one, so that ties go up.
    always_odd: u32,
    /// With `same_exponent`, magnitudes below this have code 0. Otherwise, the least normal one.
    floor: u32,
    /// Without `same_exponent`: turns a binade into the number that rounds it; see the use.
    anchor_offset: u32,
    /// The magnitude that overflow gives, unless that is NaN.
    limit: u32,
    sign_shift: u32,
    sign_mask: u32,
    /// Magnitudes below this take no sign, since they round to zero and there is no -0.
    least_signed: u32,
    /// Magnitudes outside `least_number..=least_number + numbers` give NaN.
    least_number: u32,
    numbers: u32,
    /// Bits above this give NaN: the negative numbers, in an unsigned format.
    greatest_bits: u32,
    nan: u32,
}

impl Narrower {
    /// The narrower to `format`.
    #[inline(always)]
    pub const fn new(format: Format, overflow: Overflow) -> Self {
        let (cut, same_exponent) = (23 - format.mantissa_bits, format.bias == Format::F32.bias);
        let rebias = ((Format::F32.bias - format.bias) as u32) << 23;
        let (least_normal, largest_code) = (rebias + (1 << 23), format.max_finite() as u32);
        let (largest, last_place) = ((largest_code << cut) + rebias, 1 << cut);
        let (saturate, no_zero) =
            (matches!(overflow, Overflow::Saturate), !format.has_zero() as u32);
        let overflows_to_nan = !saturate && format.infinity().is_none() && format.nan().is_some();
        let greatest_number = if overflows_to_nan {
            largest + last_place / 2 - ((largest_code | no_zero) & 1)
        } else {
            INFINITY
        };
        let least_number = if saturate { 0 } else { no_zero };
        Self {
            same_exponent,
            cut,
            always_odd: no_zero,
            // E8M0's code 0 is 2^-127, so it reaches up to 1.5 times that.
            floor: if same_exponent { no_zero * (3 << 21) } else { least_normal },
            anchor_offset: (cut << 23) + ((least_normal >> cut).wrapping_neg() & 0xFFFF),
            limit: if saturate || format.infinity().is_none() {
                largest
            } else {
                largest + last_place
            },
            sign_shift: 32 - format.bits(),
            sign_mask: format.sign_mask() as u32,
            least_signed: match format.specials {
                Specials::NegativeZeroIsNan => rebias - (format.mantissa_bits << 23) + 1,
                _ => 0,
            },
            least_number,
            numbers: greatest_number - least_number,
            greatest_bits: if format.signed { u32::MAX } else { SIGN },
            nan: format.nan_or_max() as u32,
        }
    }

    /// Calls `body` with the method of rounding as a constant, so that a loop in it is compiled for each.
    #[inline(always)]
    pub fn specialize<R>(&self, body: impl FnOnce(Self) -> R) -> R {
        if self.same_exponent {
            body(Self { same_exponent: true, ..*self })
        } else {
            body(self.for_short_exponent())
        }
    }

    /// The same narrower, for a format that is known to have a shorter exponent than `f32`.
    #[inline(always)]
    pub(crate) fn for_short_exponent(&self) -> Self {
        Self { same_exponent: false, ..*self }
    }

    /// The code of a `magnitude` that is not negative, and does not give NaN.
    #[inline(always)]
    pub fn narrow_magnitude(&self, magnitude: f32) -> u32 {
        let bits = magnitude.to_bits().min(self.limit);
        if self.same_exponent {
            let odd = (bits >> self.cut | self.always_odd) & 1;
            return if bits < self.floor {
                0
            } else {
                (bits + ((1 << (self.cut - 1)) - 1) + odd) >> self.cut
            };
        }
        // The anchor's last place is that of the result, so adding it rounds the magnitude and
        // leaves its significand in the low bits. Those start out as minus the bias.
        let binade = (bits & INFINITY).max(self.floor);
        let rounded = f32::from_bits(bits) + f32::from_bits(binade + self.anchor_offset);
        (rounded.to_bits() + (binade >> self.cut)) & 0xFFFF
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
        let sign =
            self.sign(if self.same_exponent || magnitude >= self.least_signed { bits } else { 0 });
        let code = self.narrow_magnitude(f32::from_bits(magnitude)) | sign;
        let least_number = if self.same_exponent { self.least_number } else { 0 };
        let is_nan =
            (magnitude.wrapping_sub(least_number) > self.numbers) | (bits > self.greatest_bits);
        if is_nan { self.nan } else { code }
    }
}
