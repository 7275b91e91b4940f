//! Seeded test data. Golden digests depend on it, so it uses integers alone and must not change.

use crate::Type;

/// The SplitMix64 generator.
#[derive(Clone, Debug)]
pub struct Random(pub u64);

impl Random {
    /// 64 random bits.
    pub fn bits(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9E37_79B9_7F4A_7C15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
        mixed ^ (mixed >> 31)
    }

    /// A number in `0..end`.
    pub fn below(&mut self, end: usize) -> usize {
        (self.bits() % end as u64) as usize
    }

    /// One of `choices`.
    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    /// Puts `items` in a random order.
    pub fn shuffle<T>(&mut self, items: &mut [T]) {
        (1..items.len()).for_each(|index| items.swap(index, self.below(index + 1)));
    }
}

/// A kind of data. Integer types get random bits, with their extreme values where it says so.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Values near 1, and fewer and fewer small ones.
    Typical,
    /// Finite values of this many binades, somewhere in the type's range.
    Binades(u32),
    /// Values that drift through the whole range.
    Sorted,
    /// Pairs that cancel, among a few small values.
    Cancelling,
    /// A sum that is halfway between two values, or off that by very little, among pairs that cancel.
    Tied,
    /// Subnormals, and the least normals.
    Subnormal,
    /// The largest values; extreme integers.
    Huge,
    /// Zeros, nearly all negative.
    Zeros,
    /// Typical values of one sign, and zeros.
    OneSigned,
    /// Typical values with a few NaNs or infinities.
    NonFinite,
    /// Any bits, even those that the type does not use.
    Bits,
}

impl Kind {
    /// Every kind, with spreads on both sides of each switch between methods.
    pub const ALL: [Self; 16] = [
        Self::Typical,
        Self::Binades(1),
        Self::Binades(19),
        Self::Binades(42),
        Self::Binades(200),
        Self::Binades(820),
        Self::Binades(2046),
        Self::Sorted,
        Self::Cancelling,
        Self::Tied,
        Self::Subnormal,
        Self::Huge,
        Self::Zeros,
        Self::OneSigned,
        Self::NonFinite,
        Self::Bits,
    ];

    /// `len` codes of type `of`.
    pub fn generate(self, of: Type, len: usize, random: &mut Random) -> Vec<u64> {
        let any_bits = |random: &mut Random| random.bits() >> (64 - of.bits.max(8));
        let Some((mantissa, bias)) = of.float else {
            let extremes = [of.largest, of.sign, of.largest | of.sign];
            return (0..len)
                .map(|_| if self == Self::Huge { random.pick(&extremes) } else { any_bits(random) })
                .collect();
        };
        let floats = Floats { of, mantissa, top: (of.largest >> mantissa) as i64 };
        let typical = |random: &mut Random| {
            floats
                .with_field(i64::from(bias) + 1 - i64::from(random.bits().trailing_zeros()), random)
        };
        let each = |random: &mut Random, make: &dyn Fn(&mut Random) -> u64| {
            (0..len).map(|_| make(random)).collect::<Vec<_>>()
        };
        match self {
            Self::Typical => each(random, &typical),
            Self::Binades(count) => {
                let count = i64::from(count).min(floats.top + 1);
                let lowest = random.below((floats.top + 2 - count) as usize) as i64;
                each(random, &|random| {
                    floats.with_field(lowest + random.below(count as usize) as i64, random)
                })
            }
            Self::Sorted => (0..len)
                .map(|index| {
                    floats.with_field(index as i64 * (floats.top - 1) / len as i64, random)
                })
                .collect(),
            Self::Cancelling => {
                floats.among_pairs((0..3).map(|_| typical(random)).collect(), len, random)
            }
            Self::Tied => {
                let large = typical(random);
                let half_ulp = ((large & !of.sign) >> mantissa)
                    .saturating_sub(u64::from(mantissa) + 1)
                    << mantissa;
                let tiny = random.pick(&[0, 1, 1 | of.sign]);
                floats.among_pairs(vec![large, half_ulp, tiny], len, random)
            }
            Self::Subnormal => {
                each(random, &|random| floats.with_field(i64::from(random.below(8) == 0), random))
            }
            Self::Huge => each(random, &|random| {
                floats.with_field(floats.top - random.below(2) as i64, random)
            }),
            Self::Zeros => each(random, &|random| floats.signed(0, random.below(2 * len) != 0)),
            Self::OneSigned => {
                let negative = random.below(2) == 0;
                each(random, &|random| {
                    floats.signed(
                        if random.below(2) == 0 { typical(random) & !of.sign } else { 0 },
                        negative,
                    )
                })
            }
            Self::NonFinite => {
                let mut codes = each(random, &typical);
                let infinity = of.infinity.or(of.nan).unwrap_or(of.largest);
                let nan = of.infinity.map_or(infinity, |infinity| infinity + 1);
                for _ in 0..len.min(1 + random.below(2)) {
                    codes[random.below(len)] =
                        random.pick(&[infinity, infinity, nan]) | random.pick(&[0, of.sign]);
                }
                codes
            }
            Self::Bits => each(random, &any_bits),
        }
    }
}

struct Floats {
    of: Type,
    mantissa: u32,
    /// The highest exponent field of a finite value.
    top: i64,
}

impl Floats {
    fn signed(&self, magnitude: u64, negative: bool) -> u64 {
        let code = magnitude | if negative { self.of.sign } else { 0 };
        if Some(code) == self.of.nan { 0 } else { code }
    }

    fn with_field(&self, field: i64, random: &mut Random) -> u64 {
        let magnitude = ((field.clamp(0, self.top) as u64) << self.mantissa)
            | (random.bits() % (1 << self.mantissa));
        self.signed(magnitude.min(self.of.largest), random.below(2) == 0)
    }

    /// `codes`, filled up to `len` with pairs of any size that cancel, and shuffled.
    fn among_pairs(&self, mut codes: Vec<u64>, len: usize, random: &mut Random) -> Vec<u64> {
        let fields = 1 + random.below(self.top as usize + 1);
        while codes.len() + 2 <= len {
            let magnitude = self.with_field(random.below(fields) as i64, random) & !self.of.sign;
            codes.extend([self.signed(magnitude, false), self.signed(magnitude, true)]);
        }
        codes.resize(len, 0);
        random.shuffle(&mut codes);
        codes
    }
}
