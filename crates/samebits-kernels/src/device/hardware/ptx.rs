//! The hardware, as PTX instructions.

use samebits_core::{Rule, Word};

use super::Merge;

core::arch::global_asm!(".extern .shared .align 16 .b8 shared[];");

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    // SAFETY: the instruction ends the kernel with an error.
    unsafe { core::arch::asm!("trap;", options(noreturn)) }
}

/// An instruction that only computes a `$result` in a register of `$class`.
macro_rules! compute {
    ($template:expr, $class:ident $result:ty $(, $input_class:ident $input:expr)*) => {{
        let result: $result;
        // SAFETY: it reads and writes nothing but the named registers.
        unsafe {
            core::arch::asm!($template, out($class) result, $(in($input_class) $input,)* options(pure, nomem, nostack));
        }
        result
    }};
}

/// An instruction that touches memory or other threads.
macro_rules! effect {
    ($($arguments:tt)*) => {
        // SAFETY: the launch vouches for the address, and no Rust reference points there.
        unsafe { core::arch::asm!($($arguments)*, options(nostack)) }
    };
}

#[inline(always)]
pub fn thread_index() -> u32 {
    compute!("mov.u32 {}, %tid.x;", reg32 u32)
}

#[inline(always)]
pub fn block_index() -> u32 {
    compute!("mov.u32 {}, %ctaid.x;", reg32 u32)
}

#[inline(always)]
pub fn block_count() -> u32 {
    compute!("mov.u32 {}, %nctaid.x;", reg32 u32)
}

/// Has the driver's compiler fit each thread into `REGISTERS`, so that more run at once. A kernel
/// may call this once. `cargo xtask kernels` moves the directive to the kernel's header.
#[inline(always)]
pub fn limit_registers<const REGISTERS: u32>() {
    effect!(".maxnreg {}", const REGISTERS);
}

/// Waits for the block's other threads, and sees what they wrote.
#[inline(always)]
pub fn sync_block() {
    effect!("barrier.sync 0;");
}

/// Like [`sync_block`], and returns whether all threads voted true.
#[inline(always)]
pub fn all_in_block(vote: bool) -> bool {
    let all: u32;
    effect!(
        "{{ .reg .pred p; setp.ne.u32 p, {1}, 0; barrier.red.and.pred p, 0, p; selp.u32 {0}, 1, 0, p; }}",
        out(reg32) all, in(reg32) u32::from(vote)
    );
    all != 0
}

/// Waits for the warp's other threads, and sees what they wrote.
#[inline(always)]
pub fn sync_warp() {
    effect!("bar.warp.sync -1;");
}

/// The `value` of lane `lane`. The whole warp must call this.
#[inline(always)]
pub fn shuffle(value: u32, lane: u32) -> u32 {
    let result;
    effect!("shfl.sync.idx.b32 {}, {}, {}, 31, -1;", out(reg32) result, in(reg32) value, in(reg32) lane);
    result
}

/// One bit for each lane's `vote`. The whole warp must call this.
#[inline(always)]
pub fn ballot(vote: bool) -> u32 {
    let result;
    effect!(
        "{{ .reg .pred p; setp.ne.u32 p, {1}, 0; vote.sync.ballot.b32 {0}, p, -1; }}",
        out(reg32) result, in(reg32) u32::from(vote)
    );
    result
}

/// One bit for each lane whose low `byte` is this one's. The whole warp must call this.
#[inline(always)]
pub fn peers(byte: u32) -> u32 {
    // `match.any` takes a step for each distinct value, which is slower than eight votes.
    let agreeing = |bit: u32| {
        let lanes: u32;
        effect!(
            "{{ .reg .pred p; and.b32 {0}, {1}, {2}; setp.ne.u32 p, {0}, 0; vote.sync.ballot.b32 {0}, p, -1; @!p not.b32 {0}, {0}; }}",
            out(reg32) lanes, in(reg32) byte, in(reg32) 1_u32 << bit
        );
        lanes
    };
    let all = |a: u32, b: u32, c: u32| compute!("lop3.b32 {}, {}, {}, {}, 0x80;", reg32 u32, reg32 a, reg32 b, reg32 c);
    let low = all(all(agreeing(0), agreeing(1), agreeing(2)), agreeing(3), agreeing(4));
    all(low, agreeing(5), agreeing(6)) & agreeing(7)
}

/// True in at least one of the lanes that call this with the same `value`, and in few more.
#[inline(always)]
pub fn is_first_with(value: u64) -> bool {
    let lanes: u32;
    effect!("activemask.b32 {0}; match.any.sync.b64 {0}, {1}, {0};", out(reg32) lanes, in(reg64) value);
    lanes.trailing_zeros() == thread_index() % super::WARP
}

/// The least of the lanes' values. The whole warp must call this, and only from sm_80 on.
#[inline(always)]
pub fn least_in_warp(value: u32) -> u32 {
    let result;
    effect!("redux.sync.min.u32 {}, {}, -1;", out(reg32) result, in(reg32) value);
    result
}

/// Adds 1 to a 32-bit word of shared memory, atomically.
#[inline(always)]
pub fn count_shared(address: u32) {
    effect!("red.shared.add.u32 [{}], 1;", in(reg32) address);
}

/// Adds `value` to such a word, atomically, and returns what that was.
#[inline(always)]
pub fn add_shared(address: u32, value: u32) -> u32 {
    let old;
    effect!("atom.shared.add.u32 {}, [{}], {};", out(reg32) old, in(reg32) address, in(reg32) value);
    old
}

/// Writes `value` to such a word if that is zero, atomically, and returns what it was.
#[inline(always)]
pub fn claim_shared(address: u32, value: u32) -> u32 {
    let old;
    effect!("atom.shared.cas.b32 {}, [{}], 0, {};", out(reg32) old, in(reg32) address, in(reg32) value);
    old
}

/// The address at which the block's shared memory starts.
#[inline(always)]
pub fn shared_start() -> u32 {
    compute!("mov.u32 {}, shared;", reg32 u32)
}

/// Reads a 32- or 64-bit word of shared memory.
#[inline(always)]
pub fn load_shared<W: Word>(address: u32) -> W {
    if W::BITS == 32 {
        let value: u32;
        effect!("ld.shared.u32 {}, [{}];", out(reg32) value, in(reg32) address);
        W::truncate(value.into())
    } else {
        let value;
        effect!("ld.shared.u64 {}, [{}];", out(reg64) value, in(reg32) address);
        W::truncate(value)
    }
}

/// Writes a 32- or 64-bit word of shared memory.
#[inline(always)]
pub fn store_shared<W: Word>(address: u32, value: W) {
    if W::BITS == 32 {
        effect!("st.shared.u32 [{}], {};", in(reg32) address, in(reg32) value.extend() as u32);
    } else {
        effect!("st.shared.u64 [{}], {};", in(reg32) address, in(reg64) value.extend());
    }
}

/// Like [`store_shared`] if that is `wanted`, with no branch that could split the warp.
#[inline(always)]
pub fn store_shared_if<W: Word>(wanted: bool, address: u32, value: W) {
    macro_rules! store {
        ($type:literal, $class:ident $value:expr) => {
            effect!(
                concat!("{{ .reg .pred p; setp.ne.u32 p, {}, 0; @p st.shared.", $type, " [{}], {}; }}"),
                in(reg32) u32::from(wanted), in(reg32) address, in($class) $value
            )
        };
    }
    if W::BITS == 32 {
        store!("u32", reg32 value.extend() as u32);
    } else {
        store!("u64", reg64 value.extend());
    }
}

/// Reads an aligned word of global memory.
#[inline(always)]
pub fn load<W: Word>(address: u64) -> W {
    if W::BITS == 64 {
        let value;
        effect!("ld.global.u64 {}, [{}];", out(reg64) value, in(reg64) address);
        return W::truncate(value);
    }
    let value: u32;
    match W::BITS {
        8 => effect!("ld.global.u8 {}, [{}];", out(reg32) value, in(reg64) address),
        16 => effect!("ld.global.u16 {}, [{}];", out(reg32) value, in(reg64) address),
        _ => effect!("ld.global.u32 {}, [{}];", out(reg32) value, in(reg64) address),
    }
    W::truncate(value.into())
}

/// Reads 16 aligned bytes that other blocks may be writing. Each word is whole.
#[inline(always)]
pub fn peek(address: u64) -> [u64; 2] {
    let (a, b);
    effect!("ld.relaxed.gpu.global.v2.u64 {{{}, {}}}, [{}];", out(reg64) a, out(reg64) b, in(reg64) address);
    [a, b]
}

/// Writes 16 aligned bytes that other blocks may [`peek`] at.
#[inline(always)]
pub fn post(address: u64, [a, b]: [u64; 2]) {
    effect!("st.relaxed.gpu.global.v2.u64 [{}], {{{}, {}}};", in(reg64) address, in(reg64) a, in(reg64) b);
}

/// Waits a little, so that a loop of [`peek`] leaves the cache to others.
#[inline(always)]
pub fn pause() {
    effect!("nanosleep.u32 250;");
}

/// Reads a word that other GPUs or the host may be writing, or gives zero unless it is `wanted`.
#[inline(always)]
pub fn peek_system(wanted: bool, address: u64) -> u64 {
    let mut word = 0;
    effect!(
        "{{ .reg .pred p; setp.ne.u32 p, {1}, 0; @p ld.relaxed.sys.global.u64 {0}, [{2}]; }}",
        inout(reg64) word, in(reg32) u32::from(wanted), in(reg64) address
    );
    word
}

/// Writes a word that other GPUs or the host may be reading.
#[inline(always)]
pub fn post_system(address: u64, word: u64) {
    effect!("st.relaxed.sys.global.u64 [{}], {};", in(reg64) address, in(reg64) word);
}

/// Acquires and releases, among all GPUs and the host.
#[inline(always)]
pub fn fence_system() {
    effect!("fence.acq_rel.sys;");
}

/// The time in nanoseconds.
#[inline(always)]
pub fn clock() -> u64 {
    let time;
    effect!("mov.u64 {}, %globaltimer;", out(reg64) time);
    time
}

/// Writes an aligned word of global memory.
#[inline(always)]
pub fn store<W: Word>(address: u64, value: W) {
    let (wide, narrow) = (value.extend(), value.extend() as u32);
    match W::BITS {
        8 => effect!("st.global.u8 [{}], {};", in(reg64) address, in(reg32) narrow),
        16 => effect!("st.global.u16 [{}], {};", in(reg64) address, in(reg32) narrow),
        32 => effect!("st.global.u32 [{}], {};", in(reg64) address, in(reg32) narrow),
        _ => effect!("st.global.u64 [{}], {};", in(reg64) address, in(reg64) wide),
    }
}

/// Reads 16 aligned bytes of global memory that the kernel does not write and reads only once.
#[inline(always)]
pub fn stream_packet(address: u64) -> [u32; 4] {
    let (a, b, c, d);
    effect!(
        "ld.global.nc.L1::no_allocate.v4.u32 {{{}, {}, {}, {}}}, [{}];",
        out(reg32) a, out(reg32) b, out(reg32) c, out(reg32) d, in(reg64) address
    );
    [a, b, c, d]
}

/// Reads 16 aligned bytes of global memory.
#[inline(always)]
pub fn load_packet(address: u64) -> [u32; 4] {
    let (a, b, c, d);
    effect!(
        "ld.global.v4.u32 {{{}, {}, {}, {}}}, [{}];",
        out(reg32) a, out(reg32) b, out(reg32) c, out(reg32) d, in(reg64) address
    );
    [a, b, c, d]
}

/// Reads `bytes` aligned bytes, a power of two up to 16, of global memory that the kernel does not
/// write. Unless `wanted`, it reads nothing and gives anything. With `ONCE` it gives zero, and the
/// cache drops what it read first.
#[inline(always)]
pub fn load_if<const ONCE: bool>(wanted: bool, address: u64, bytes: usize) -> [u32; 4] {
    let mut words = [0; 4];
    macro_rules! load {
        ($($operands:literal),*) => {
            if ONCE { load!(inout, "cs.", $($operands),*) } else { load!(out, "", $($operands),*) }
        };
        ($direction:ident, $cache:literal, $instruction:literal $(, $word:literal)*) => {
            effect!(
                concat!("{{ .reg .pred p; setp.ne.u32 p, {wanted}, 0; @p ld.global.", $cache, "nc.", $instruction, ", [{address}]; }}"),
                $($direction(reg32) words[$word],)* wanted = in(reg32) u32::from(wanted), address = in(reg64) address
            )
        };
    }
    match bytes {
        1 => load!("u8 {}", 0),
        2 => load!("u16 {}", 0),
        4 => load!("u32 {}", 0),
        8 => load!("v2.u32 {{{}, {}}}", 0, 1),
        _ => load!("v4.u32 {{{}, {}, {}, {}}}", 0, 1, 2, 3),
    }
    words
}

/// `address + bytes`. The compiler cannot see that, so a chain of these stays one, and does not
/// become a register for each multiple of `bytes`.
#[inline(always)]
pub fn offset(address: u64, bytes: i64) -> u64 {
    compute!("add.s64 {}, {}, {};", reg64 u64, reg64 address, reg64 bytes)
}

/// `value`, of which the compiler then knows nothing.
#[inline(always)]
pub fn opaque(value: u32) -> u32 {
    compute!("mov.u32 {}, {};", reg32 u32, reg32 value)
}

/// Keeps the compiler from computing both sides of the branch that this is in.
#[inline(always)]
pub fn keep_branch() {
    effect!("// branch");
}

/// Starts to bring the global memory at `address` into the cache.
#[inline(always)]
pub fn prefetch(address: u64) {
    effect!("prefetch.global.L2 [{}];", in(reg64) address);
}

/// Writes 16 aligned bytes of global memory.
#[inline(always)]
pub fn store_packet(address: u64, [a, b, c, d]: [u32; 4]) {
    effect!(
        "st.global.v4.u32 [{}], {{{}, {}, {}, {}}};",
        in(reg64) address, in(reg32) a, in(reg32) b, in(reg32) c, in(reg32) d
    );
}

/// Merges `value` into a word of global memory, atomically.
#[inline(always)]
pub fn atomic_merge(address: u64, merge: Merge, value: u64) {
    match merge {
        Merge::Add => effect!("red.global.add.u64 [{}], {};", in(reg64) address, in(reg64) value),
        Merge::Max => effect!("red.global.max.u64 [{}], {};", in(reg64) address, in(reg64) value),
    }
}

/// Sets `bits` in a word of global memory, atomically.
#[inline(always)]
pub fn atomic_or(address: u64, bits: u32) {
    effect!("red.global.or.b32 [{}], {};", in(reg64) address, in(reg32) bits);
}

/// Returns a word of global memory and leaves zero there, atomically.
#[inline(always)]
pub fn atomic_take(address: u64) -> u64 {
    let value;
    effect!("atom.global.exch.b64 {}, [{}], 0;", out(reg64) value, in(reg64) address);
    value
}

/// Returns a counter and steps it, from `last` back to 0. The caller then sees every write that
/// earlier callers had seen.
#[inline(always)]
pub fn take_ticket(address: u64, last: u32) -> u32 {
    let ticket;
    effect!("atom.acq_rel.gpu.global.inc.u32 {}, [{}], {};", out(reg32) ticket, in(reg64) address, in(reg32) last);
    ticket
}

/// Returns a counter and steps it. Unlike [`take_ticket`], it orders no other access.
#[inline(always)]
pub fn take_number(address: u64) -> u32 {
    let number;
    effect!("atom.relaxed.gpu.global.add.u32 {}, [{}], 1;", out(reg32) number, in(reg64) address);
    number
}

/// `a + b`, rounded toward +infinity.
#[inline(always)]
pub fn add_up(a: f32, b: f32) -> f32 {
    compute!("add.rp.f32 {}, {}, {};", reg32 f32, reg32 a, reg32 b)
}

/// `a + b`, rounded toward -infinity.
#[inline(always)]
pub fn add_down(a: f32, b: f32) -> f32 {
    compute!("add.rm.f32 {}, {}, {};", reg32 f32, reg32 a, reg32 b)
}

/// `a * b + c`, rounded once.
#[inline(always)]
pub fn fma(a: f32, b: f32, c: f32) -> f32 {
    compute!("fma.rn.f32 {}, {}, {}, {};", reg32 f32, reg32 a, reg32 b, reg32 c)
}

/// `a * b + c`, rounded once.
#[inline(always)]
pub fn fma_f64(a: f64, b: f64, c: f64) -> f64 {
    compute!("fma.rn.f64 {}, {}, {}, {};", reg64 f64, reg64 a, reg64 b, reg64 c)
}

/// `a * b + c`, rounded toward +infinity. `a * b` must be an `f64`, and nothing may overflow.
#[inline(always)]
pub fn fma_up(a: f64, b: f64, c: f64) -> f64 {
    compute!("fma.rp.f64 {}, {}, {}, {};", reg64 f64, reg64 a, reg64 b, reg64 c)
}

/// Like [`fma_up`], toward -infinity.
#[inline(always)]
pub fn fma_down(a: f64, b: f64, c: f64) -> f64 {
    compute!("fma.rm.f64 {}, {}, {}, {};", reg64 f64, reg64 a, reg64 b, reg64 c)
}

/// The `f32` on either side of the range from `lower` to `upper`.
#[inline(always)]
pub fn enclose(lower: f64, upper: f64) -> [f32; 2] {
    [
        compute!("cvt.rm.f32.f64 {}, {};", reg32 f32, reg64 lower),
        compute!("cvt.rp.f32.f64 {}, {};", reg32 f32, reg64 upper),
    ]
}

/// The square root, rounded to nearest.
#[inline(always)]
pub fn sqrt(a: f64) -> f64 {
    compute!("sqrt.rn.f64 {}, {};", reg64 f64, reg64 a)
}

/// Likewise of an `f32`.
#[inline(always)]
pub fn sqrt_f32(a: f32) -> f32 {
    compute!("sqrt.rn.f32 {}, {};", reg32 f32, reg32 a)
}

/// The `bf16` codes nearest to two values, from sm_80 on. NaN gives the one NaN.
#[inline(always)]
pub fn narrow_bf16x2(low: f32, high: f32) -> u32 {
    compute!("cvt.rn.bf16x2.f32 {}, {}, {};", reg32 u32, reg32 high, reg32 low)
}

/// `value` without its fraction. The result is unspecified if that is not an `i64`.
#[inline(always)]
pub fn truncate(value: f32) -> i64 {
    compute!("cvt.rzi.s64.f32 {}, {};", reg64 i64, reg32 value)
}

/// The value of an `f16` code.
#[inline(always)]
pub fn widen_f16(code: u16) -> f32 {
    compute!("cvt.f32.f16 {}, {};", reg32 f32, reg16 code)
}

/// The `f16` code nearest to `value`. NaN gives the one NaN.
#[inline(always)]
pub fn narrow_f16(value: f32) -> u16 {
    compute!("cvt.rn.f16.f32 {}, {};", reg16 u16, reg32 value)
}

/// Whether the target is sm_80 or later.
#[inline(always)]
pub fn is_ampere() -> bool {
    cfg!(target_feature = "sm_80")
}

macro_rules! choose {
    ($(#[$doc:meta])* $name:ident $type:literal) => {
        $(#[$doc])*
        #[inline(always)]
        pub fn $name(rule: Rule, a: u32, b: u32) -> u32 {
            match (rule.greatest, rule.nan_wins) {
                (false, false) => compute!(concat!("min.", $type, " {}, {}, {};"), reg32 u32, reg32 a, reg32 b),
                (true, false) => compute!(concat!("max.", $type, " {}, {}, {};"), reg32 u32, reg32 a, reg32 b),
                (false, true) => compute!(concat!("min.NaN.", $type, " {}, {}, {};"), reg32 u32, reg32 a, reg32 b),
                (true, true) => compute!(concat!("max.NaN.", $type, " {}, {}, {};"), reg32 u32, reg32 a, reg32 b),
            }
        }
    };
}

choose! {
    /// Chooses between `f32` codes. Before sm_80, NaN must not win.
    choose_f32 "f32"
}
choose! {
    /// Chooses between pairs of `f16` codes, from sm_80 on.
    choose_f16x2 "f16x2"
}
choose! {
    /// Chooses between pairs of `bf16` codes, from sm_80 on.
    choose_bf16x2 "bf16x2"
}
