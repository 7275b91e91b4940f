//! The element types, from their published descriptions.

use std::cmp::Ordering;

use crate::{Number, Ratio};

/// An element type.
#[derive(Clone, Copy, Debug)]
pub struct Type {
    name: &'static str,
    /// The bits in use.
    pub bits: u32,
    /// The sign bit, or 0.
    pub sign: u64,
    /// The mantissa's width and the exponent's bias, in a float.
    pub float: Option<(u32, i32)>,
    /// The code of the largest finite value.
    pub largest: u64,
    /// The code of +infinity.
    pub infinity: Option<u64>,
    /// The NaN that results use.
    pub nan: Option<u64>,
}

/// Name, bits, mantissa bits, bias, and the codes of the largest value, infinity and NaN.
type FloatRow = (&'static str, u32, u32, i32, u64, Option<u64>, Option<u64>);

const FLOATS: [FloatRow; 16] = [
    ("float64", 64, 52, 1023, 0x7FEF_FFFF_FFFF_FFFF, Some(0x7FF0 << 48), Some(u64::MAX >> 1)),
    ("float32", 32, 23, 127, 0x7F7F_FFFF, Some(0x7F80_0000), Some(0x7FFF_FFFF)),
    ("float16", 16, 10, 15, 0x7BFF, Some(0x7C00), Some(0x7FFF)),
    ("bfloat16", 16, 7, 127, 0x7F7F, Some(0x7F80), Some(0x7FFF)),
    ("float8_e4m3fn", 8, 3, 7, 0x7E, None, Some(0x7F)),
    ("float8_e5m2", 8, 2, 15, 0x7B, Some(0x7C), Some(0x7F)),
    ("float8_e4m3fnuz", 8, 3, 8, 0x7F, None, Some(0x80)),
    ("float8_e5m2fnuz", 8, 2, 16, 0x7F, None, Some(0x80)),
    ("float8_e4m3b11fnuz", 8, 3, 11, 0x7F, None, Some(0x80)),
    ("float8_e4m3", 8, 3, 7, 0x77, Some(0x78), Some(0x7F)),
    ("float8_e3m4", 8, 4, 3, 0x6F, Some(0x70), Some(0x7F)),
    ("float8_e8m0fnu", 8, 0, 127, 0xFE, None, Some(0xFF)),
    ("float8_e5m3fnu", 8, 3, 15, 0xFE, None, Some(0xFF)),
    ("float6_e2m3fn", 6, 3, 1, 0x1F, None, None),
    ("float6_e3m2fn", 6, 2, 3, 0x1F, None, None),
    ("float4_e2m1fn", 4, 1, 1, 0x07, None, None),
];

impl Type {
    /// The type called `name`.
    pub fn named(name: &'static str) -> Self {
        if let Some(&(_, bits, mantissa, bias, largest, infinity, nan)) =
            FLOATS.iter().find(|row| row.0 == name)
        {
            let sign = if name.ends_with("fnu") { 0 } else { 1 << (bits - 1) };
            return Self {
                name,
                bits,
                sign,
                float: Some((mantissa, bias)),
                largest,
                infinity,
                nan,
            };
        }
        let bits =
            name.split_once("int").map_or(8, |(_, bits)| bits.parse().expect("a type's name"));
        let sign = if name.starts_with("int") { 1 << (bits - 1) } else { 0 };
        let largest = if name == "bool" { 1 } else { (u64::MAX >> (64 - bits)) & !sign };
        Self { name, bits, sign, float: None, largest, infinity: None, nan: None }
    }

    /// `code` without the bits that mean nothing.
    pub fn clean(&self, code: u64) -> u64 {
        if self.name == "bool" { code.min(1) } else { self.wrap(code) }
    }

    /// The code of the greatest value, or of the least.
    pub fn extreme(&self, greatest: bool) -> u64 {
        let top = self.infinity.unwrap_or(self.largest);
        match (greatest, self.float.is_some() && self.sign != 0) {
            (true, _) => top,
            (false, true) => self.sign | top,
            (false, false) => self.sign,
        }
    }

    /// The low bits of `code`.
    pub fn wrap(&self, code: u64) -> u64 {
        code & (u64::MAX >> (64 - self.bits))
    }

    /// A finite value as its sign, a multiple and a power of two; or the value that is not finite.
    pub fn parts(&self, code: u64) -> Result<(bool, u64, i32), Number> {
        let code = self.clean(code);
        let (negative, magnitude) = (code & self.sign != 0, code & !self.sign);
        if self.float.is_none() {
            Ok((negative, if negative { self.sign - magnitude } else { magnitude }, 0))
        } else if Some(magnitude) == self.infinity {
            Err(Number::Infinite(negative))
        } else if magnitude > self.largest || Some(code) == self.nan {
            Err(Number::Nan)
        } else {
            let (multiple, exponent) = self.float_parts(magnitude);
            Ok((negative, multiple, exponent))
        }
    }

    fn float_parts(&self, magnitude: u64) -> (u64, i32) {
        let (mantissa, bias) = self.float.expect("a float");
        let (field, fraction) = ((magnitude >> mantissa) as i32, magnitude % (1 << mantissa));
        match field {
            0 if mantissa > 0 => (fraction, 1 - bias - mantissa as i32),
            _ => ((1 << mantissa) + fraction, field - bias - mantissa as i32),
        }
    }

    /// The value of `code`.
    pub fn decode(&self, code: u64) -> Number {
        self.parts(code).map_or_else(
            |special| special,
            |(negative, multiple, exponent)| {
                Number::Finite(negative, Ratio::scaled(multiple, exponent))
            },
        )
    }

    /// The value of a float's magnitude code, as if numbers went on past the largest.
    pub fn magnitude(&self, code: u64) -> Ratio {
        let (multiple, exponent) = self.float_parts(code);
        Ratio::scaled(multiple, exponent)
    }

    /// The float code of `value`, rounded once. `None` is a NaN that the type lacks.
    pub fn encode(&self, value: &Number, saturate: bool) -> Option<u64> {
        self.encode_where(value, saturate, Ratio::clone)
    }

    /// Like [`Type::encode`], for the square root of a `value` that is not negative.
    pub fn encode_root(&self, value: &Number) -> Option<u64> {
        self.encode_where(value, false, |root| root.times(root))
    }

    /// The code of the number whose magnitude has that of `value` as its growing `image`.
    fn encode_where(
        &self,
        value: &Number,
        saturate: bool,
        image: impl Fn(&Ratio) -> Ratio,
    ) -> Option<u64> {
        let is_scale = self.name == "float8_e8m0fnu";
        let magnitude = match value {
            Number::Nan => return self.nan.or(saturate.then_some(self.largest)),
            Number::Finite(_, magnitude) if magnitude.is_zero() && is_scale && !saturate => {
                return self.nan;
            }
            Number::Finite(_, magnitude) if magnitude.is_zero() => 0,
            _ if value.is_negative() && self.sign == 0 => return self.nan,
            Number::Finite(_, magnitude) => {
                self.nearest(|own| magnitude.compare(&image(own)), is_scale)
            }
            Number::Infinite(_) => self.largest + 1,
        };
        let sign = if value.is_negative() { self.sign } else { 0 };
        match (self.infinity, self.nan) {
            _ if magnitude == 0 && Some(sign) == self.nan => Some(0),
            _ if magnitude <= self.largest => Some(sign | magnitude),
            (Some(infinity), _) if !saturate => Some(sign | infinity),
            (None, Some(nan)) if !saturate => Some(nan),
            _ => Some(sign | self.largest),
        }
    }

    /// The nearest magnitude code, found by bisection. It is `largest + 1` on overflow.
    fn nearest(&self, compare_with: impl Fn(&Ratio) -> Ordering, ties_go_up: bool) -> u64 {
        let (mut below, mut above) = (0, self.largest + 1);
        while above - below > 1 {
            let middle = below.midpoint(above);
            if compare_with(&self.magnitude(middle)).is_ge() {
                below = middle
            } else {
                above = middle
            }
        }
        match compare_with(
            &self.magnitude(below).plus(&self.magnitude(above)).times(&Ratio::scaled(1_u8, -1)),
        ) {
            Ordering::Less => below,
            Ordering::Equal if below % 2 == 0 && !ties_go_up => below,
            _ => above,
        }
    }
}
