//! Checking the indices of a scatter and the offsets of segments.

/// What a check on data found. All zeros is nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub struct Fault {
    /// One of the constants of this type, or zero.
    pub kind: u32,
    /// 1 if `value` is signed.
    pub is_signed: u32,
    /// The number of the element, in row-major order.
    pub position: u64,
    /// Its value.
    pub value: u64,
    /// What that breaks.
    pub bound: u64,
}

impl Fault {
    /// The fault that lies in memory as `words`, if there is one.
    pub fn from_words([first, position, value, bound]: [u64; 4]) -> Option<Self> {
        let (kind, is_signed) = (first as u32, (first >> 32) as u32);
        (kind != 0).then_some(Self { kind, is_signed, position, value, bound })
    }

    /// A NaN that the output cannot hold. The other fields say nothing.
    pub const NAN: u32 = 1;
    /// An index that is negative, or not below the bound.
    pub const INDEX: u32 = 2;
    /// An offset that is negative, or above the bound.
    pub const OFFSET: u32 = 3;
    /// An offset that is below the one before it, which is the bound.
    pub const DECREASE: u32 = 4;
}

/// Reads and checks 32- or 64-bit integers that name places along an axis.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct PlaceCheck {
    /// The length of the axis.
    pub len: u64,
    /// The bytes of an integer.
    pub size: u32,
    /// Whether they are signed.
    pub is_signed: bool,
    /// Whether they are offsets, which may name the end and must not decrease.
    pub are_offsets: bool,
}

impl PlaceCheck {
    /// The value of `code`. A negative one is beyond every axis.
    #[inline(always)]
    pub fn value(&self, code: u64) -> u64 {
        if self.is_signed && self.size == 4 { i64::from(code as i32).cast_unsigned() } else { code }
    }

    /// Whether `value` is within the axis.
    #[inline(always)]
    pub fn allows(&self, value: u64) -> bool {
        value < self.len + u64::from(self.are_offsets)
    }

    /// What is wrong with the `value` at `position`. `previous` is the offset before it, or else zero.
    #[inline(always)]
    pub fn fault(&self, position: u64, value: u64, previous: u64) -> Option<Fault> {
        let (kind, bound) = match (self.allows(value), self.are_offsets) {
            (true, _) => (Fault::DECREASE, previous),
            (false, true) => (Fault::OFFSET, self.len),
            (false, false) => (Fault::INDEX, self.len),
        };
        let fault = Fault { kind, is_signed: self.is_signed.into(), position, value, bound };
        (!self.allows(value) || value < previous).then_some(fault)
    }
}
