//! Typed access to global and shared memory.

use core::marker::PhantomData;

use samebits_core::Word;
use samebits_core::statistic::Limbs;

use super::hardware;
use crate::launch::PACKET_BYTES;

/// The elements of one 16-byte load.
#[derive(Clone, Copy)]
pub struct Packet(pub [u32; 4]);

impl Packet {
    /// See [`hardware::stream_packet`].
    #[inline(always)]
    pub(crate) fn stream(address: u64) -> Self {
        Self(hardware::stream_packet(address))
    }

    /// Reads the first `bytes` bytes, a power of two that divides `address`.
    #[inline(always)]
    pub(crate) fn load(address: u64, bytes: usize) -> Self {
        match bytes {
            1 => Self::of(hardware::load::<u8>(address)),
            2 => Self::of(hardware::load::<u16>(address)),
            4 => Self::of(hardware::load::<u32>(address)),
            8 => Self::of(hardware::load::<u64>(address)),
            _ => Self(hardware::load_packet(address)),
        }
    }

    /// See [`hardware::load_if`].
    #[inline(always)]
    pub(crate) fn load_if(wanted: bool, address: u64, bytes: usize) -> Self {
        Self(hardware::load_if::<false>(wanted, address, bytes))
    }

    /// See [`load_or_zero`].
    #[inline(always)]
    pub(crate) fn load_or_zero(wanted: bool, address: u64, bytes: usize) -> Self {
        Self(hardware::load_if::<true>(wanted, address, bytes))
    }

    /// Writes the first `bytes` bytes, a power of two that divides `address`.
    #[inline(always)]
    pub(crate) fn store(self, address: u64, bytes: usize) {
        match bytes {
            1 => hardware::store::<u8>(address, self.lane(0)),
            2 => hardware::store::<u16>(address, self.lane(0)),
            4 => hardware::store::<u32>(address, self.lane(0)),
            8 => hardware::store::<u64>(address, self.lane(0)),
            _ => hardware::store_packet(address, self.0),
        }
    }

    /// The packet that starts with `first`.
    #[inline(always)]
    pub(crate) fn of<W: Word>(first: W) -> Self {
        Self::from_lanes(1, |_| first)
    }

    /// The packet that starts with `count` elements.
    #[inline(always)]
    pub(crate) fn from_lanes<W: Word>(count: usize, mut element: impl FnMut(usize) -> W) -> Self {
        let mut words = [0; 4];
        for lane in 0..count {
            let (byte, code) = (lane * W::BYTES, element(lane).extend());
            words[byte / 4] |= (code as u32) << (8 * (byte % 4));
            if W::BITS == 64 {
                words[byte / 4 + 1] = (code >> 32) as u32;
            }
        }
        Self(words)
    }

    /// Element number `lane`.
    #[inline(always)]
    pub fn lane<W: Word>(self, lane: usize) -> W {
        let byte = lane * W::BYTES;
        let low = u64::from(self.0[byte / 4] >> (8 * (byte % 4)));
        W::truncate(if W::BITS == 64 { low | u64::from(self.0[byte / 4 + 1]) << 32 } else { low })
    }

    /// The packet's elements, in order.
    #[inline(always)]
    pub fn lanes<W: Word>(self) -> impl Iterator<Item = W> {
        (0..PACKET_BYTES / W::BYTES).map(
            #[inline(always)]
            move |lane| self.lane(lane),
        )
    }
}

/// Reads a word that is needed once and not written, or gives zero unless `wanted`. Unlike
/// [`Packet::load_if`], that frees its register between the turns of a loop.
#[inline(always)]
pub fn load_or_zero<W: Word>(wanted: bool, address: u64) -> W {
    Packet::load_or_zero(wanted, address, W::BYTES).lane(0)
}

/// Reads a word at any address.
#[inline(always)]
pub fn load_unaligned<W: Word>(address: u64) -> W {
    let byte = |index: u64| u64::from(hardware::load::<u8>(address + index)) << (8 * index);
    W::truncate((0..W::BYTES as u64).fold(0, |word, index| word | byte(index)))
}

/// Writes the low `size` bytes of `code` at any address.
#[inline(always)]
pub fn store_unaligned(address: u64, size: usize, code: u64) {
    for index in (0..8).filter(|&index| index < size as u64) {
        hardware::store(address + index, (code >> (8 * index)) as u8);
    }
}

/// Reads an element of `size` bytes at any address.
#[inline(always)]
pub fn load_element(address: u64, size: usize) -> u64 {
    if address & (size as u64 - 1) == 0 {
        return Packet::load(address, size.min(8)).lane(0);
    }
    (0..size as u64).fold(0, |code, index| {
        code | u64::from(hardware::load::<u8>(address + index)) << (8 * index)
    })
}

/// Like [`store_unaligned`], in one store where the address allows it.
#[inline(always)]
pub fn store_element(address: u64, size: usize, code: u64) {
    if address & (size as u64 - 1) == 0 {
        Packet::of(code).store(address, size.min(8));
    } else {
        store_unaligned(address, size, code);
    }
}

/// Limbs in global memory.
pub struct GlobalLimbs {
    pub address: u64,
    pub count: u32,
}

impl Limbs for GlobalLimbs {
    #[inline(always)]
    fn count(&self) -> u32 {
        self.count
    }

    #[inline(always)]
    fn get(&self, index: u32) -> i64 {
        hardware::load::<u64>(self.address + 8 * u64::from(index)).cast_signed()
    }

    #[inline(always)]
    fn set(&mut self, index: u32, limb: i64) {
        hardware::store(self.address + 8 * u64::from(index), limb.cast_unsigned());
    }
}

/// A thread's words in shared memory. A word's copies lie side by side.
#[derive(Clone, Copy)]
pub struct Column {
    pub first: Shared<u64>,
    pub stride: u32,
    pub count: u32,
}

impl Limbs for Column {
    #[inline(always)]
    fn count(&self) -> u32 {
        self.count
    }

    #[inline(always)]
    fn get(&self, index: u32) -> i64 {
        self.first.get(index * self.stride).cast_signed()
    }

    #[inline(always)]
    fn set(&mut self, index: u32, limb: i64) {
        self.first.set(index * self.stride, limb.cast_unsigned());
    }
}

/// An array of 32- or 64-bit words in the block's shared memory.
#[derive(Clone, Copy)]
pub struct Shared<W> {
    address: u32,
    word: PhantomData<W>,
}

impl<W: Word> Shared<W> {
    /// The array that starts `offset` bytes into shared memory.
    #[inline(always)]
    pub fn at(offset: u32) -> Self {
        Self { address: hardware::shared_start() + offset, word: PhantomData }
    }

    /// The array without its first `count` words.
    #[inline(always)]
    pub fn skip(self, count: u32) -> Self {
        Self { address: self.address + count * W::BYTES as u32, ..self }
    }

    /// How many words of shared memory come before the array.
    #[inline(always)]
    pub fn number(self) -> u32 {
        self.address / W::BYTES as u32
    }

    #[inline(always)]
    pub fn get(self, index: u32) -> W {
        hardware::load_shared(self.skip(index).address)
    }

    /// Adds 1 to a 32-bit word, atomically.
    #[inline(always)]
    pub fn count(self, index: u32) {
        hardware::count_shared(self.skip(index).address);
    }

    #[inline(always)]
    pub fn set(self, index: u32, value: W) {
        hardware::store_shared(self.skip(index).address, value);
    }

    #[inline(always)]
    pub fn set_if(self, wanted: bool, index: u32, value: W) {
        hardware::store_shared_if(wanted, self.skip(index).address, value);
    }
}

impl Shared<u32> {
    /// See [`hardware::add_shared`].
    #[inline(always)]
    pub fn add(self, index: u32, value: u32) -> u32 {
        hardware::add_shared(self.skip(index).address, value)
    }

    /// See [`hardware::claim_shared`].
    #[inline(always)]
    pub fn claim(self, index: u32, value: u32) -> u32 {
        hardware::claim_shared(self.skip(index).address, value)
    }
}
