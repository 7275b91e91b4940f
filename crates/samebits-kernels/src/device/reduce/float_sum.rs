//! Exact sums of `f32` and `f64`, at one speed for all data: the top bits of a value's exponent
//! choose a limb, and the other five shift it.

use samebits_core::{DIGIT_BITS, Encoding, Finish, Flags, Format};

use super::Fold;
use super::limbs::Limbs;
use crate::device::hardware;
use crate::device::memory::Packet;
use crate::launch::Block;
use crate::launch::reduce::{F32_BLOCK, F32_LIMBS, F64_BLOCK, F64_LIMBS, Output};

/// The weight of limb 0, if the exponent field is the position of a value's last bit.
const fn lowest_exponent(format: Format) -> i32 {
    -format.bias - format.mantissa_bits as i32
}

/// The flag for terms whose sign bits, all and-ed together, are the top bit of `signs`.
#[inline(always)]
fn zero_flag(signs: u32) -> Flags {
    if signs >> 31 == 0 { Flags::ZERO_IS_POSITIVE } else { Flags::default() }
}

pub(super) type F32Limbs = Limbs<F32_LIMBS, { F32_BLOCK.threads }>;

/// The exact sum of `f32`.
pub struct F32Sum {
    limbs: F32Limbs,
    signs: u32,
    /// A rounded sum, scaled too small to overflow: it is NaN or infinite as the true one is.
    shadow: f32,
}

impl Fold for F32Sum {
    type Word = u32;
    type Operation = Finish;
    const BLOCK: Block = F32_BLOCK;

    #[inline(always)]
    fn new(_: &Finish) -> Self {
        Self { limbs: Limbs::new(), signs: u32::MAX, shadow: 0.0 }
    }

    #[inline(always)]
    fn reserve(&mut self, count: u32) {
        self.limbs.reserve(count, f32::MANTISSA_DIGITS + DIGIT_BITS - 1);
    }

    #[inline(always)]
    fn add(&mut self, code: u32) {
        const LIMB_FIELD: u32 = 7 << 28;
        let value = f32::from_bits(code);
        // The scale is 2^(127 - 32 limb). Both products are exact, and the second is an integer.
        let scale = f32::from_bits((!code & LIMB_FIELD) | 30 << 23);
        self.limbs
            .add((code & LIMB_FIELD) >> 28, [hardware::truncate(value * scale * (1 << 23) as f32)]);
        self.signs &= code;
        self.shadow = hardware::fma(value, f32::from_bits(1 << 23), self.shadow);
    }

    #[inline(always)]
    fn finish(self, finish: &Finish, output: &Output) {
        self.finish_usually_as(Format::F32, finish, output);
    }
}

impl F32Sum {
    #[inline(always)]
    pub(super) fn finish_usually_as(self, usual: Format, finish: &Finish, output: &Output) {
        let mut flags = zero_flag(self.signs);
        if !self.shadow.is_finite() {
            flags |= Flags::of(Format::F32.decode(self.shadow.to_bits().into()));
        }
        self.limbs.finish::<1>(
            flags,
            lowest_exponent(Format::F32),
            Encoding::Float(usual),
            finish,
            output,
        );
    }
}

/// The exact sum of `f64`. It uses integers alone, since most GPUs have few FP64 units.
pub struct F64Sum {
    limbs: Limbs<F64_LIMBS, { F64_BLOCK.threads }>,
    signs: u32,
    flags: Flags,
    /// The highest limb that a term has started at since the last look.
    top_limb: u32,
}

impl F64Sum {
    #[inline(always)]
    fn add_as_finite(&mut self, code: u64) {
        let high = (code >> 32) as u32;
        let field = (high >> 20) & 0x7FF;
        let position = field.max(1);
        // Taking all but one off the exponent field leaves the leading one, or none in a subnormal.
        let upper = (high & !(1 << 31)) - ((position - 1) << 20);
        let magnitude = (u64::from(upper) << 32 | u64::from(code as u32)).cast_signed();
        let significand = if high >> 31 == 0 { magnitude } else { -magnitude };
        let (limb, shift) = (position / DIGIT_BITS, position % DIGIT_BITS);
        self.limbs.add(
            limb,
            [((significand as u32) << shift).into(), significand >> (DIGIT_BITS - shift)],
        );
        self.signs &= high;
        self.top_limb = self.top_limb.max(limb);
    }

    /// NaN and infinity start at the last limb that terms can, so most data needs no closer look.
    #[inline(always)]
    fn may_be_non_finite(&mut self) -> bool {
        core::mem::take(&mut self.top_limb) == 0x7FF / DIGIT_BITS
    }

    #[inline(always)]
    fn note_flags(&mut self, code: u64) {
        self.flags |= Flags::of(Format::F64.decode(code));
    }
}

impl Fold for F64Sum {
    type Word = u64;
    type Operation = Finish;
    const BLOCK: Block = F64_BLOCK;

    #[inline(always)]
    fn new(_: &Finish) -> Self {
        Self { limbs: Limbs::new(), signs: u32::MAX, flags: Flags::default(), top_limb: 0 }
    }

    #[inline(always)]
    fn reserve(&mut self, count: u32) {
        self.limbs.reserve(count, f64::MANTISSA_DIGITS);
    }

    #[inline(always)]
    fn add(&mut self, code: u64) {
        self.add_as_finite(code);
        if self.may_be_non_finite() {
            self.note_flags(code);
        }
    }

    #[inline(always)]
    fn add_packets<const COUNT: usize>(&mut self, packets: [Packet; COUNT]) {
        packets.iter().for_each(|packet| packet.lanes().for_each(|code| self.add_as_finite(code)));
        if self.may_be_non_finite() {
            packets.iter().for_each(|packet| packet.lanes().for_each(|code| self.note_flags(code)));
        }
    }

    #[inline(always)]
    fn finish(mut self, finish: &Finish, output: &Output) {
        self.flags |= zero_flag(self.signs);
        self.limbs.finish::<3>(
            self.flags,
            lowest_exponent(Format::F64),
            Encoding::Float(Format::F64),
            finish,
            output,
        );
    }
}
