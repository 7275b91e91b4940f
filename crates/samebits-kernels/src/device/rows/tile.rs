//! Moving a thread's share of a tile between memory and the working type.

use samebits_core::rows::Float;
use samebits_core::{Format, Narrower, Overflow, Word};

use crate::device::hardware;
use crate::device::memory::Packet;
use crate::launch::rows::{GROUP, Line, Storage};

/// A thread's *slots* in a tile. In packed lines it has a group in turn with the rest of its team, and
/// otherwise an element.
#[derive(Clone, Copy)]
pub struct Slots {
    /// The element in the first slot.
    first: u64,
    team: u32,
    is_packed: bool,
    /// One bit for each slot that has an element.
    filled: u32,
}

impl Slots {
    /// The `COUNT` slots of `member` in the tile that starts the `elements` of a row.
    #[inline(always)]
    pub fn new<const COUNT: usize>(
        elements: core::ops::Range<u64>,
        (member, team): (u32, u32),
        is_packed: bool,
    ) -> Self {
        let own = if is_packed { member * GROUP as u32 } else { member };
        let left = (elements.end - elements.start).min(1 << 30) as i32 - own as i32;
        let mut filled = 0;
        for slot in 0..COUNT {
            let turn = if is_packed { slot / GROUP * GROUP } else { slot };
            filled |= u32::from(((turn as u32 * team) as i32) < left) << slot;
        }
        Self { first: elements.start + u64::from(own), team, is_packed, filled }
    }

    /// Without the first `count`, a multiple of [`GROUP`].
    #[inline(always)]
    pub fn skip(self, count: usize) -> Self {
        let first = self.first + u64::from(count as u32 * self.team);
        Self { first, filled: self.filled >> count, ..self }
    }

    #[inline(always)]
    pub fn is_filled(self, slot: usize) -> bool {
        self.filled >> slot & 1 != 0
    }

    /// Calls `visit` with the number and the address of every `step`th of `COUNT` slots.
    #[inline(always)]
    fn for_each<const COUNT: usize>(
        self,
        line: Line,
        step: usize,
        mut visit: impl FnMut(usize, u64),
    ) {
        let mut address =
            line.address.wrapping_add_signed(line.stride.wrapping_mul(self.first as i64));
        let stride = line.stride.wrapping_mul((step as u32 * self.team).into());
        for turn in 0..COUNT / step {
            visit(turn * step, address);
            address = hardware::offset(address, stride);
        }
    }
}

#[inline(always)]
fn is_f64<F: Float>(storage: Storage) -> bool {
    F::Bits::BITS == 64 && storage == Storage::F64
}

/// The elements of `line`. Empty slots get anything.
#[inline(always)]
pub fn load<F: Float, const COUNT: usize>(slots: Slots, line: Line) -> [F; COUNT] {
    let mut values = [F::of(0.0); COUNT];
    if is_f64::<F>(line.storage) {
        let codes = load_codes::<u64, COUNT>(slots, line);
        for slot in 0..COUNT {
            values[slot] = F::of(f64::from_bits(codes[slot]));
        }
        return values;
    }
    let mut floats = [0.0; COUNT];
    if line.storage == Storage::F32 {
        let codes = load_codes::<u32, COUNT>(slots, line);
        for slot in 0..COUNT {
            floats[slot] = f32::from_bits(codes[slot]);
        }
    } else {
        floats = widen(load_pairs::<COUNT>(slots, line), line.storage);
    }
    for slot in 0..COUNT {
        values[slot] = F::of(floats[slot].into());
    }
    values
}

#[inline(always)]
fn load_codes<W: Word, const COUNT: usize>(slots: Slots, line: Line) -> [W; COUNT] {
    let mut codes = [W::ZERO; COUNT];
    if slots.is_packed {
        let lanes = 16 / W::BYTES;
        slots.for_each::<COUNT>(
            line,
            GROUP,
            #[inline(always)]
            |first, address| {
                for half in 0..GROUP / lanes {
                    let packet =
                        Packet::load_if(slots.is_filled(first), address + 16 * half as u64, 16);
                    for lane in 0..lanes {
                        codes[first + half * lanes + lane] = packet.lane(lane);
                    }
                }
            },
        );
    } else {
        slots.for_each::<COUNT>(
            line,
            1,
            #[inline(always)]
            |slot, address| {
                codes[slot] = Packet::load_if(slots.is_filled(slot), address, W::BYTES).lane(0);
            },
        );
    }
    codes
}

/// Two 16-bit codes in each of the first half of the words.
#[inline(always)]
fn load_pairs<const COUNT: usize>(slots: Slots, line: Line) -> [u32; COUNT] {
    let mut pairs = [0; COUNT];
    if slots.is_packed {
        slots.for_each::<COUNT>(
            line,
            GROUP,
            #[inline(always)]
            |first, address| {
                let Packet([low, high, ..]) = Packet::load_if(slots.is_filled(first), address, 8);
                (pairs[first / 2], pairs[first / 2 + 1]) = (low, high);
            },
        );
    } else {
        slots.for_each::<COUNT>(
            line,
            1,
            #[inline(always)]
            |slot, address| {
                let code: u16 = Packet::load_if(slots.is_filled(slot), address, 2).lane(0);
                pairs[slot / 2] |= u32::from(code) << (16 * (slot % 2));
            },
        );
    }
    pairs
}

#[inline(always)]
fn widen<const COUNT: usize>(pairs: [u32; COUNT], storage: Storage) -> [f32; COUNT] {
    let (mut floats, code) =
        ([0.0; COUNT], |slot: usize| (pairs[slot / 2] >> (16 * (slot % 2))) as u16);
    if storage == Storage::BF16 {
        for (slot, float) in floats.iter_mut().enumerate() {
            *float = f32::from_bits(u32::from(code(slot)) << 16);
        }
    } else {
        hardware::keep_branch();
        for (slot, float) in floats.iter_mut().enumerate() {
            *float = hardware::widen_f16(code(slot));
        }
    }
    floats
}

#[inline(always)]
fn narrow<const COUNT: usize>(floats: [f32; COUNT], storage: Storage) -> [u32; COUNT] {
    let mut pairs = [0; COUNT];
    if storage == Storage::BF16 {
        let narrower = Narrower::new(Format::BF16, Overflow::NonFinite);
        for pair in 0..COUNT / 2 {
            let (low, high) = (floats[2 * pair], floats[2 * pair + 1]);
            pairs[pair] = if hardware::is_ampere() {
                hardware::narrow_bf16x2(low, high)
            } else {
                narrower.narrow(low) | narrower.narrow(high) << 16
            };
        }
    } else {
        hardware::keep_branch();
        for slot in 0..COUNT {
            pairs[slot / 2] |= u32::from(hardware::narrow_f16(floats[slot])) << (16 * (slot % 2));
        }
    }
    pairs
}

#[inline(always)]
fn to_f32<F: Float, const COUNT: usize>(values: [F; COUNT]) -> [f32; COUNT] {
    let mut floats = [0.0; COUNT];
    for slot in 0..COUNT {
        floats[slot] = values[slot].to_f64() as f32;
    }
    floats
}

/// What storing `values` and loading them again would give.
#[inline(always)]
pub fn rounded<F: Float, const COUNT: usize>(
    mut values: [F; COUNT],
    storage: Storage,
) -> [F; COUNT] {
    if !is_f64::<F>(storage) {
        let mut floats = to_f32(values);
        if storage != Storage::F32 {
            floats = widen(narrow(floats, storage), storage);
        }
        for slot in 0..COUNT {
            values[slot] = F::of(floats[slot].into());
        }
    }
    values
}

/// Writes the filled slots. A 16-bit result is rounded to `f32` first.
#[inline(always)]
pub fn store<F: Float, const COUNT: usize>(slots: Slots, line: Line, values: [F; COUNT]) {
    if is_f64::<F>(line.storage) {
        return store_codes::<u64, COUNT>(slots, line, |slot| values[slot].to_f64().code());
    }
    let floats = to_f32(values);
    if line.storage == Storage::F32 {
        return store_codes::<u32, COUNT>(slots, line, |slot| floats[slot].code());
    }
    let pairs = narrow(floats, line.storage);
    store_codes::<u16, COUNT>(slots, line, |slot| (pairs[slot / 2] >> (16 * (slot % 2))) as u16);
}

#[inline(always)]
fn store_codes<W: Word, const COUNT: usize>(slots: Slots, line: Line, code: impl Fn(usize) -> W) {
    if slots.is_packed {
        let lanes = GROUP.min(16 / W::BYTES);
        slots.for_each::<COUNT>(
            line,
            GROUP,
            #[inline(always)]
            |first, address| {
                for half in 0..GROUP / lanes {
                    let packet =
                        Packet::from_lanes(lanes, |lane| code(first + half * lanes + lane));
                    if slots.is_filled(first) {
                        packet.store(address + 16 * half as u64, lanes * W::BYTES);
                    }
                }
            },
        );
    } else {
        slots.for_each::<COUNT>(
            line,
            1,
            #[inline(always)]
            |slot, address| {
                if slots.is_filled(slot) {
                    hardware::store(address, code(slot));
                }
            },
        );
    }
}
