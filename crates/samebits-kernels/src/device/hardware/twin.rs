//! The hardware, as the emulator plays it. The functions are documented in `ptx.rs`.

use std::sync::LazyLock;
use std::sync::atomic::{Ordering, fence};
use std::time::Instant;

use samebits_core::{Encoding, Format, Narrower, Order, Overflow, Rule, Widener, Word};

use super::Merge;
use crate::emulator::thread::{Wait, current};

pub fn thread_index() -> u32 {
    current().index
}

pub fn block_index() -> u32 {
    current().block.index
}

pub fn block_count() -> u32 {
    current().block.count
}

pub fn limit_registers<const REGISTERS: u32>() {}

pub fn sync_block() {
    current().wait(Wait::Block);
}

pub fn all_in_block(vote: bool) -> bool {
    current().vote(vote)
}

pub fn sync_warp() {
    current().wait(Wait::Warp);
}

pub fn shuffle(value: u32, lane: u32) -> u32 {
    current().exchange(value)[lane as usize % 32].get()
}

pub fn ballot(vote: bool) -> u32 {
    current().exchange(vote.into()).iter().rev().fold(0, |votes, vote| votes << 1 | vote.get())
}

pub fn peers(byte: u32) -> u32 {
    current()
        .exchange(byte)
        .iter()
        .rev()
        .fold(0, |peers, other| peers << 1 | u32::from(other.get() as u8 == byte as u8))
}

pub fn is_first_with(_: u64) -> bool {
    true
}

pub fn least_in_warp(value: u32) -> u32 {
    assert!(is_ampere(), "sm_75 has no such instruction");
    current().exchange(value).iter().fold(value, |least, other| least.min(other.get()))
}

pub fn count_shared(address: u32) {
    add_shared(address, 1);
}

pub fn add_shared(address: u32, value: u32) -> u32 {
    let old: u32 = load_shared(address);
    store_shared(address, old.wrapping_add(value));
    old
}

pub fn claim_shared(address: u32, value: u32) -> u32 {
    let old = load_shared(address);
    store_shared_if(old == 0, address, value);
    old
}

pub fn shared_start() -> u32 {
    0
}

pub fn load_shared<W: Word>(address: u32) -> W {
    current().block.shared::<W>(address).get()
}

pub fn store_shared<W: Word>(address: u32, value: W) {
    current().block.shared::<W>(address).set(value);
}

pub fn store_shared_if<W: Word>(wanted: bool, address: u32, value: W) {
    if wanted {
        store_shared(address, value);
    }
}

pub fn load<W: Word>(address: u64) -> W {
    current().block.memory.read(address)
}

pub fn peek(address: u64) -> [u64; 2] {
    [address, address + 8].map(|address| {
        pause();
        load(address)
    })
}

pub fn post(address: u64, words: [u64; 2]) {
    atomically(address, |_| words[0]);
    atomically(address + 8, |_| words[1]);
}

pub fn pause() {
    current().wait(Wait::Turn);
}

pub fn peek_system(wanted: bool, address: u64) -> u64 {
    if !wanted {
        return 0;
    }
    pause();
    current().block.memory.atomic(address).load(Ordering::Relaxed)
}

pub fn post_system(address: u64, word: u64) {
    current().block.memory.atomic(address).store(word, Ordering::Relaxed);
}

pub fn fence_system() {
    fence(Ordering::AcqRel);
}

/// Only a long wait asks, and what it waits for is another thread of the host.
pub fn clock() -> u64 {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    std::thread::yield_now();
    START.elapsed().as_nanos() as u64
}

pub fn store<W: Word>(address: u64, value: W) {
    current().block.memory.write(address, value);
}

pub fn stream_packet(address: u64) -> [u32; 4] {
    current().block.memory.read(address)
}

pub use stream_packet as load_packet;

pub fn load_if<const ONCE: bool>(wanted: bool, address: u64, bytes: usize) -> [u32; 4] {
    let filler = if ONCE { 0 } else { 0x7FF1_7FF1 };
    if wanted { crate::device::memory::Packet::load(address, bytes).0 } else { [filler; 4] }
}

pub fn offset(address: u64, bytes: i64) -> u64 {
    address.wrapping_add_signed(bytes)
}

pub fn opaque(value: u32) -> u32 {
    value
}

pub fn keep_branch() {}

pub fn prefetch(address: u64) {
    load::<u8>(address);
}

pub fn store_packet(address: u64, packet: [u32; 4]) {
    current().block.memory.write(address, packet);
}

/// Lets other warps and blocks run, then replaces a word.
fn atomically<W: Word>(address: u64, update: impl FnOnce(W) -> W) -> W {
    current().wait(Wait::Turn);
    let old = load(address);
    store(address, update(old));
    old
}

pub fn atomic_merge(address: u64, merge: Merge, value: u64) {
    atomically(address, |old| merge.apply(old, value));
}

pub fn atomic_or(address: u64, bits: u32) {
    atomically(address, |old: u32| old | bits);
}

pub fn atomic_take(address: u64) -> u64 {
    atomically(address, |_| 0)
}

pub fn take_ticket(address: u64, last: u32) -> u32 {
    atomically(address, |old| if old >= last { 0 } else { old + 1 })
}

pub fn take_number(address: u64) -> u32 {
    take_ticket(address, u32::MAX)
}

pub fn add_up(a: f32, b: f32) -> f32 {
    let nearest = a + b;
    let (large, small) = if a.abs() >= b.abs() { (a, b) } else { (b, a) };
    let rounded_down = small - (nearest - large) > 0.0;
    if rounded_down { nearest.next_up() } else { nearest }
}

pub fn add_down(a: f32, b: f32) -> f32 {
    -add_up(-a, -b)
}

pub fn fma(a: f32, b: f32, c: f32) -> f32 {
    a.mul_add(b, c)
}

pub fn fma_f64(a: f64, b: f64, c: f64) -> f64 {
    a.mul_add(b, c)
}

pub fn fma_up(a: f64, b: f64, c: f64) -> f64 {
    let (product, nearest) = (a * b, a * b + c);
    let rounded_down =
        if product.abs() >= c.abs() { c > nearest - product } else { product > nearest - c };
    if rounded_down { nearest.next_up() } else { nearest }
}

pub fn fma_down(a: f64, b: f64, c: f64) -> f64 {
    -fma_up(-a, b, -c)
}

pub fn enclose(lower: f64, upper: f64) -> [f32; 2] {
    let (below, above) = (lower as f32, upper as f32);
    [
        if f64::from(below) > lower { below.next_down() } else { below },
        if f64::from(above) < upper { above.next_up() } else { above },
    ]
}

pub fn sqrt(a: f64) -> f64 {
    a.sqrt()
}

pub fn sqrt_f32(a: f32) -> f32 {
    a.sqrt()
}

pub fn narrow_bf16x2(low: f32, high: f32) -> u32 {
    assert!(is_ampere(), "sm_75 has no such instruction");
    let narrower = Narrower::new(Format::BF16, Overflow::NonFinite);
    narrower.narrow(low) | narrower.narrow(high) << 16
}

pub fn truncate(value: f32) -> i64 {
    value as i64
}

pub fn widen_f16(code: u16) -> f32 {
    Widener::new(Format::F16).widen(code.into())
}

pub fn narrow_f16(value: f32) -> u16 {
    Narrower::new(Format::F16, Overflow::NonFinite).narrow(value) as u16
}

pub fn is_ampere() -> bool {
    current().block.is_ampere
}

pub fn choose_f32(rule: Rule, a: u32, b: u32) -> u32 {
    assert!(is_ampere() || !rule.nan_wins, "sm_75 has no such instruction");
    Order::new(Encoding::Float(Format::F32)).choose(rule, a, b)
}

fn choose_pairs(format: Format, rule: Rule, a: u32, b: u32) -> u32 {
    assert!(is_ampere(), "sm_75 has no such instruction");
    let half = |shift: u32| {
        Order::new(Encoding::Float(format)).choose(rule, a >> shift, b >> shift) << shift
    };
    half(0) | half(16)
}

pub fn choose_f16x2(rule: Rule, a: u32, b: u32) -> u32 {
    choose_pairs(Format::F16, rule, a, b)
}

pub fn choose_bf16x2(rule: Rule, a: u32, b: u32) -> u32 {
    choose_pairs(Format::BF16, rule, a, b)
}
