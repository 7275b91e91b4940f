//! One element of an accumulator.

use super::{Fixed, Formula, Limbs, Span, TallyState, Totals, UNREPRESENTABLE};
use crate::{Encoding, Finish, Flags, Format, Value};

/// An unrounded sum, laid out as its limbs, its flags and its count. The limbs are kept
/// [carried](Fixed::carry), and all zeros is the sum of no terms.
pub struct Record<L>(pub L);

/// The limbs of a record.
struct Sum<'a, L>(&'a mut L);

impl<L: Limbs> Limbs for Sum<'_, L> {
    #[inline(always)]
    fn count(&self) -> u32 {
        self.0.count() - 2
    }

    #[inline(always)]
    fn get(&self, index: u32) -> i64 {
        self.0.get(index)
    }

    #[inline(always)]
    fn set(&mut self, index: u32, limb: i64) {
        self.0.set(index, limb);
    }
}

/// A flag for a record whose latest terms are yet to be added.
const PENDING: Flags = Flags(0xFF << 24);

impl Record<()> {
    /// The 64-bit words in a record of `input` elements.
    #[inline(always)]
    pub const fn words(input: Encoding) -> usize {
        Span::of_values(input).limbs as usize + 2
    }

    /// The offset of a byte in such a record; see [`Record::deposit`].
    pub const fn pending_byte(input: Encoding) -> usize {
        8 * (Self::words(input) - 2) + 3
    }
}

impl<L: Limbs> Record<L> {
    /// The flags of the terms.
    #[inline(always)]
    pub fn flags(&self) -> Flags {
        Flags(self.0.get(self.0.count() - 2) as u32)
    }

    /// The number of terms.
    #[inline(always)]
    pub fn count(&self) -> u64 {
        self.0.get(self.0.count() - 1).cast_unsigned()
    }

    /// The total of the finite terms, which are `input` elements.
    #[inline(always)]
    pub fn sum(&mut self, input: Encoding) -> Fixed<impl Limbs> {
        Fixed { limbs: Sum(&mut self.0), lowest: Span::of_values(input).lowest }
    }

    /// Ends an addition to [`Record::sum`] of `count` terms with `flags`.
    #[inline(always)]
    pub fn note(&mut self, input: Encoding, mut flags: Flags, count: u64) {
        self.sum(input).carry();
        flags |= self.flags();
        let last = self.0.count() - 1;
        self.0.set(last - 1, (flags.0 & !PENDING.0).into());
        self.0.set(last, self.count().wrapping_add(count).cast_signed());
    }

    /// Adds the terms of `other`.
    #[inline(always)]
    pub fn merge(&mut self, input: Encoding, other: &Record<impl Limbs>) {
        for index in 0..Span::of_values(input).limbs {
            self.sum(input).add_to_limb(index, other.0.get(index));
        }
        self.note(input, other.flags(), other.count());
    }

    /// Gives each flag 16 bits, so that up to 65535 records merge by adding their words.
    pub fn spread_flags(&mut self) {
        let flags = i64::from(self.flags().0);
        let spread = (0..4).fold(0, |word, bit| word | (flags >> bit & 1) << (16 * bit));
        self.0.set(self.0.count() - 2, spread);
    }

    /// Makes a record of such a sum.
    pub fn gather_flags(&mut self, input: Encoding) {
        let spread = self.0.get(self.0.count() - 2);
        let has = |bit: u32| u32::from((spread >> (16 * bit)) as u16 != 0) << bit;
        self.0.set(self.0.count() - 2, 0);
        self.note(input, Flags((0..4).map(has).sum()), 0);
    }

    /// The code of the sum or the mean; see [`Totals::code`].
    #[inline(always)]
    pub fn code(&self, input: Encoding, output: Encoding, averages: bool) -> u64 {
        let Span { lowest, limbs } = Span::of_values(input);
        let divisor = if averages { self.count() } else { 1 };
        Finish { output, multiplier: (self.count() != 0).into(), divisor }
            .code((0..limbs).map(|index| self.0.get(index)), lowest, self.flags())
            .unwrap_or(UNREPRESENTABLE)
    }

    /// Adds the values of `formula` from their `totals`.
    #[inline(always)]
    pub fn add(&mut self, formula: &Formula, mut totals: Totals<impl Limbs>) {
        self.sum(formula.input).add_times(&mut totals.values, formula.repeats);
        self.note(formula.input, totals.flags, formula.count * formula.repeats);
    }

    /// Adds them from the state of a `FineSum` and a count of NaNs, if that is exact. If not, it returns
    /// false, and sets all bits of the [pending byte](Record::pending_byte) until the next addition.
    #[inline(always)]
    pub fn deposit(&mut self, formula: &Formula, [high, low, slack, nans]: TallyState) -> bool {
        let (input, count) = (formula.input, formula.count * formula.repeats);
        if nans != 0.0 && matches!(input, Encoding::Float(_)) {
            self.note(input, Flags::NAN, count);
            return true;
        }
        let parts = [high, low].map(|part| Format::F64.decode(part.to_bits()));
        let ([Value::Finite(first), Value::Finite(second)], true) =
            (parts, slack == 0.0 && nans == 0.0 && formula.repeats == 1)
        else {
            self.0.set(self.0.count() - 2, (self.flags().0 | PENDING.0).into());
            return false;
        };
        for part in [first, second] {
            self.sum(input).add(part.reduced());
        }
        // A rounded sum is -0 only if all terms are.
        let only_negative_zeros = high == 0.0 && high.is_sign_negative();
        self.note(
            input,
            if only_negative_zeros { Flags::default() } else { Flags::ZERO_IS_POSITIVE },
            count,
        );
        true
    }
}
