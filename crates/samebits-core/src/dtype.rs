//! The element types, chosen at run time.

use crate::word::low_bits;
use crate::{Format, Value};

/// How an element's bits are read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub enum Encoding {
    /// One byte; anything but zero is 1.
    Bool,
    /// Two's complement in this many bytes.
    Signed(u32),
    /// Plain binary in this many bytes.
    Unsigned(u32),
    /// A float. Formats of fewer than 8 bits take the low bits of a byte.
    Float(Format),
}

impl Encoding {
    /// The bytes that one element takes.
    #[inline(always)]
    pub const fn size(self) -> usize {
        match self {
            Self::Bool => 1,
            Self::Signed(bytes) | Self::Unsigned(bytes) => bytes as usize,
            Self::Float(format) => format.bits().div_ceil(8) as usize,
        }
    }

    /// The sign bit, or 0 if there is none.
    #[inline(always)]
    pub const fn sign_mask(self) -> u64 {
        match self {
            Self::Bool | Self::Unsigned(_) => 0,
            Self::Signed(bytes) => 1 << (8 * bytes - 1),
            Self::Float(format) => format.sign_mask(),
        }
    }

    /// The bits that a code uses.
    #[inline(always)]
    pub const fn used_bits(self) -> u64 {
        match self {
            Self::Float(format) => low_bits(format.bits()),
            _ => low_bits(8 * self.size() as u32),
        }
    }

    /// The codes of the least and the greatest value, which are the infinities if there are any.
    pub const fn range(self) -> [u64; 2] {
        match self {
            Self::Bool => [0, 1],
            Self::Signed(_) | Self::Unsigned(_) => {
                [self.sign_mask(), self.used_bits() ^ self.sign_mask()]
            }
            Self::Float(format) => {
                let greatest = format.max_finite() + format.infinity().is_some() as u64;
                [if format.signed { greatest | format.sign_mask() } else { 0 }, greatest]
            }
        }
    }

    /// What `code` stands for.
    #[inline(always)]
    pub const fn decode(self, code: u64) -> Value {
        match self {
            Self::Bool => Value::integer(false, (code != 0) as u64),
            Self::Unsigned(_) => Value::integer(false, code),
            Self::Signed(_) => {
                let value = (code ^ self.sign_mask()).wrapping_sub(self.sign_mask()).cast_signed();
                Value::integer(value < 0, value.unsigned_abs())
            }
            Self::Float(format) => format.decode(code),
        }
    }
}

macro_rules! dtypes {
    ($($variant:ident $name:literal $encoding:expr;)*) => {
        /// An element type. Names are those of NumPy and ml_dtypes.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum DType {
            $(#[doc = concat!("`", $name, "`")] $variant,)*
        }

        impl DType {
            /// Every type, in the order of their discriminants.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// The type's name, such as `"bfloat16"`.
            pub const fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            /// How the type's bits are read.
            #[inline(always)]
            pub const fn encoding(self) -> Encoding {
                use Encoding::*;
                match self { $(Self::$variant => $encoding,)* }
            }
        }
    };
}

dtypes! {
    Bool "bool" Bool;
    I8 "int8" Signed(1);
    I16 "int16" Signed(2);
    I32 "int32" Signed(4);
    I64 "int64" Signed(8);
    U8 "uint8" Unsigned(1);
    U16 "uint16" Unsigned(2);
    U32 "uint32" Unsigned(4);
    U64 "uint64" Unsigned(8);
    F64 "float64" Float(Format::F64);
    F32 "float32" Float(Format::F32);
    F16 "float16" Float(Format::F16);
    BF16 "bfloat16" Float(Format::BF16);
    F8E4M3Fn "float8_e4m3fn" Float(Format::E4M3FN);
    F8E5M2 "float8_e5m2" Float(Format::E5M2);
    F8E4M3Fnuz "float8_e4m3fnuz" Float(Format::E4M3FNUZ);
    F8E5M2Fnuz "float8_e5m2fnuz" Float(Format::E5M2FNUZ);
    F8E4M3B11Fnuz "float8_e4m3b11fnuz" Float(Format::E4M3B11FNUZ);
    F8E4M3 "float8_e4m3" Float(Format::E4M3);
    F8E3M4 "float8_e3m4" Float(Format::E3M4);
    F8E8M0Fnu "float8_e8m0fnu" Float(Format::E8M0FNU);
    F8E5M3Fnu "float8_e5m3fnu" Float(Format::E5M3FNU);
    F6E2M3Fn "float6_e2m3fn" Float(Format::E2M3FN);
    F6E3M2Fn "float6_e3m2fn" Float(Format::E3M2FN);
    F4E2M1Fn "float4_e2m1fn" Float(Format::E2M1FN);
}

impl DType {
    /// The type with this [name](Self::name).
    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|dtype| dtype.name() == name)
    }

    /// The bytes that one element takes.
    #[inline]
    pub const fn size(self) -> usize {
        self.encoding().size()
    }

    /// The format of a float type.
    #[inline]
    pub const fn format(self) -> Option<Format> {
        match self.encoding() {
            Encoding::Float(format) => Some(format),
            _ => None,
        }
    }
}

impl core::fmt::Display for DType {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        f.pad(self.name())
    }
}
