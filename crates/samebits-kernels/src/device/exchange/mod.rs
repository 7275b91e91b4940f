//! A block as a member of the all-reduce protocol.

mod combine;

use core::marker::PhantomData;
use core::ops::Range;

use combine::{combine, lanes, pack};
use samebits_core::Word;
use samebits_core::collective::{MAX_RANKS, Member};

use super::hardware;
use super::memory::Shared;
use crate::launch::PACKET_BYTES;
use crate::launch::exchange::{AllReduce, TERMS, THREADS};

/// The packets that a thread loads before it stores the first.
const PACKETS_AT_ONCE: usize = 4;
/// Likewise of the ranks' words.
const WORDS_AT_ONCE: usize = 8;

#[inline(always)]
pub fn all_reduce<W: Word, const ONE_SHOT: bool>(
    parameter: &AllReduce,
    workspaces: &[u64; MAX_RANKS],
) {
    hardware::limit_registers::<128>();
    let (mut exchange, channel) = (parameter.exchange, hardware::block_index());
    exchange.schedule.is_one_shot = ONE_SHOT;
    let part = exchange.schedule.part(channel);
    let own = part.start + 8 * u64::from(hardware::thread_index());
    // This load overlaps those that start the call.
    let first_word = if ONE_SHOT { read::<W>(parameter.input, own..part.end) } else { 0 };
    let mut block = Block::<W> { parameter, workspaces, first_word, element: PhantomData };
    if !exchange.run(&mut block, channel) {
        let poison = pack(|_| W::truncate(parameter.order.nan().unwrap_or(u64::MAX)));
        let mut start = own;
        while start < part.end {
            write::<W>(parameter.output, start..part.end, poison);
            start += 8 * u64::from(THREADS);
        }
    }
}

/// The word at the start of `bytes` in the array at `address`, with zeros past their end.
#[inline(always)]
fn read<W: Word>(address: u64, bytes: Range<u64>) -> u64 {
    if address.is_multiple_of(8) && bytes.start + 8 <= bytes.end {
        return hardware::load(address + bytes.start);
    }
    pack(|lane| {
        let offset = bytes.start + (lane * W::BYTES) as u64;
        if offset < bytes.end { hardware::load(address + offset) } else { W::ZERO }
    })
}

/// Writes what [`read`] reads.
#[inline(always)]
fn write<W: Word>(address: u64, bytes: Range<u64>, word: u64) {
    if address.is_multiple_of(8) && bytes.start + 8 <= bytes.end {
        return hardware::store(address + bytes.start, word);
    }
    for lane in 0..lanes::<W>() {
        let offset = bytes.start + (lane * W::BYTES) as u64;
        if offset < bytes.end {
            hardware::store(address + offset, W::truncate(word >> (lane as u32 * W::BITS)));
        }
    }
}

/// Copies the `piece` of an `array` from `source` to `target`, which give addresses for offsets in the
/// piece. Whole packets go as such if the array is aligned, and `rest` copies each word after those.
#[inline(always)]
fn copy(
    array: u64,
    piece: &Range<u64>,
    source: impl Fn(u32) -> u64,
    target: u64,
    rest: impl Fn(u32),
) {
    const PACKET: u32 = PACKET_BYTES as u32;
    let bytes = (piece.end - piece.start) as u32;
    let whole = if array.is_multiple_of(PACKET.into()) { bytes / PACKET * PACKET } else { 0 };
    let mut first = PACKET * hardware::thread_index();
    while first < whole {
        let offset = |packet: usize| first + packet as u32 * PACKET * THREADS;
        let mut packets = [[0; 4]; PACKETS_AT_ONCE];
        for (index, packet) in packets.iter_mut().enumerate() {
            if offset(index) < whole {
                *packet = hardware::load_packet(source(offset(index)));
            }
        }
        for (index, &packet) in packets.iter().enumerate() {
            if offset(index) < whole {
                hardware::store_packet(target + u64::from(offset(index)), packet);
            }
        }
        first = offset(PACKETS_AT_ONCE);
    }
    let mut offset = whole + 8 * hardware::thread_index();
    while offset < bytes {
        rest(offset);
        offset += 8 * THREADS;
    }
}

struct Block<'a, W> {
    parameter: &'a AllReduce,
    workspaces: &'a [u64; MAX_RANKS],
    /// The thread's word of a part that fits a slot.
    first_word: u64,
    element: PhantomData<W>,
}

/// The thread's words in shared memory, from number `first` on.
#[inline(always)]
fn terms(first: u32) -> Shared<u64> {
    Shared::at(TERMS).skip(first * THREADS + hardware::thread_index())
}

impl<W: Word> Member for Block<'_, W> {
    const THREADS: u32 = THREADS;
    const BATCH: usize = 8;
    const QUICK_POLLS: u32 = if cfg!(target_arch = "nvptx64") { 512 } else { 2 };

    #[inline(always)]
    fn thread(&self) -> u32 {
        hardware::thread_index()
    }

    #[inline(always)]
    fn workspace(&self, rank: u32) -> u64 {
        self.workspaces[rank as usize % MAX_RANKS]
    }

    #[inline(always)]
    fn peek(&self, wanted: bool, address: u64) -> u64 {
        hardware::peek_system(wanted, address)
    }

    #[inline(always)]
    fn post(&self, address: u64, word: u64) {
        hardware::post_system(address, word);
    }

    #[inline(always)]
    fn fence(&self) {
        hardware::fence_system();
    }

    #[inline(always)]
    fn all(&self, vote: bool) -> bool {
        hardware::all_in_block(vote)
    }

    /// The end of the last kernel is the fence.
    #[inline(always)]
    fn start_call(&self, counter: u64) -> u32 {
        let shared = Shared::<u32>::at(0);
        if self.thread() == 0 {
            shared.set(0, hardware::take_number(counter));
        }
        hardware::sync_block();
        shared.get(0)
    }

    #[inline(always)]
    fn clock(&self) -> u64 {
        hardware::clock()
    }

    #[inline(always)]
    fn rest(&self, _: u64) -> bool {
        hardware::pause();
        true
    }

    #[inline(always)]
    fn input(&self, _: &Range<u64>, _: u32) -> u64 {
        self.first_word
    }

    #[inline(always)]
    fn keep(&mut self, rank: u32, _: u32, word: u64) {
        terms(rank).set(0, word);
    }

    #[inline(always)]
    fn reduce_kept(&mut self, part: &Range<u64>) -> bool {
        let own = part.start + 8 * u64::from(self.thread());
        if own < part.end {
            let results = combine::<W>(self.parameter, terms(0));
            write::<W>(self.parameter.output, own..part.end, results);
        }
        true
    }

    #[inline(always)]
    fn export(&mut self, piece: &Range<u64>, address: u64) {
        let input = self.parameter.input;
        copy(
            input,
            piece,
            |offset| input + piece.start + u64::from(offset),
            address,
            #[inline(always)]
            |offset| {
                let word = read::<W>(input, piece.start + u64::from(offset)..piece.end);
                hardware::store(address + u64::from(offset), word);
            },
        );
    }

    /// A thread fills its shared memory: with few ranks, for several words of results.
    #[inline(always)]
    fn reduce(&mut self, offset: u64, bytes: u32, address: u64) -> bool {
        let ranks = self.parameter.exchange.geometry.ranks;
        let rank_bits = ranks.next_power_of_two().trailing_zeros();
        let mut first = 8 * self.thread();
        while first < bytes {
            let mut loaded = 0;
            while loaded < MAX_RANKS as u32 {
                let mut words = [0; WORDS_AT_ONCE];
                for (step, word) in words.iter_mut().enumerate() {
                    let index = loaded + step as u32;
                    let rank = index & ((1 << rank_bits) - 1);
                    let own = first + (index >> rank_bits) * 8 * THREADS;
                    let source = self.workspace(rank) + offset + u64::from(own);
                    *word = self.peek(rank < ranks && own < bytes, source);
                }
                for (step, &word) in words.iter().enumerate() {
                    terms(loaded + step as u32).set(0, word);
                }
                loaded = hardware::opaque(loaded) + WORDS_AT_ONCE as u32;
            }
            let mut index = 0;
            while index < MAX_RANKS as u32 && first < bytes {
                let results = combine::<W>(self.parameter, terms(index));
                hardware::store(address + u64::from(first), results);
                (index, first) = (index + (1 << rank_bits), first + 8 * THREADS);
            }
        }
        true
    }

    #[inline(always)]
    fn import(&mut self, piece: &Range<u64>, offset: u64, shard_bytes: u32) {
        let output = self.parameter.output;
        let source = |own: u32| self.workspace(own / shard_bytes.max(1)) + offset + u64::from(own);
        copy(
            output,
            piece,
            source,
            output + piece.start,
            #[inline(always)]
            |own| {
                let word = hardware::load(source(own));
                write::<W>(output, piece.start + u64::from(own)..piece.end, word);
            },
        );
    }
}
