//! The floating-point unit's modes and its inexact flag.

use std::hint::black_box;
use std::sync::LazyLock;

/// Runs `work` in IEEE 754's default mode, whatever flush-to-zero, rounding or traps other code
/// has set, then restores the thread's own.
#[inline]
pub fn with_default<R>(work: impl FnOnce() -> R) -> R {
    /// The call keeps the compiler from moving arithmetic across a change of mode.
    #[inline(never)]
    fn isolated<R>(work: impl FnOnce() -> R) -> R {
        black_box(work())
    }

    struct Restore(control::Bits);
    impl Drop for Restore {
        fn drop(&mut self) {
            control::write(self.0);
        }
    }

    let found = control::read();
    let _restore = (found & control::MODES != control::DEFAULT).then(|| {
        control::write(found & !control::MODES | control::DEFAULT);
        Restore(found)
    });
    isolated(work)
}

/// Clears the inexact flag. Arithmetic on the slice that is returned cannot start earlier.
#[inline(always)]
pub fn forget_rounding<T>(data: &[T]) -> &[T] {
    let status = control::read_status(0);
    if status & control::INEXACT != 0 {
        control::write_status(status & !control::INEXACT);
    }
    let mut start = data.as_ptr();
    // SAFETY: the empty instruction leaves the pointer as it is, though the compiler cannot know.
    unsafe {
        std::arch::asm!("/* {} */", inout(reg) start, options(nostack, preserves_flags));
        std::slice::from_raw_parts(start, data.len())
    }
}

/// Whether anything was rounded since [`forget_rounding`], up to and including `result`.
#[inline(always)]
pub fn has_rounded(result: f64) -> bool {
    control::read_status(result.to_bits() as usize) & control::INEXACT != 0
}

/// Whether the inexact flag works. Valgrind and some emulators never set it.
#[inline]
pub fn reports_rounding() -> bool {
    static WORKS: LazyLock<bool> = LazyLock::new(|| {
        let terms = forget_rounding(&[1.0, 1e-30]);
        has_rounded(terms[0] + terms[1])
    });
    *WORKS
}

/// `read_status` takes an operand so that the arithmetic behind that cannot move past it.
#[cfg(target_arch = "x86_64")]
mod control {
    pub type Bits = u32;
    /// MXCSR's flush-to-zero, rounding, exception masks and denormals-are-zero.
    pub const MODES: Bits = 0xFFC0;
    pub const DEFAULT: Bits = 0x1F80;
    pub const INEXACT: Bits = 0x20;

    pub use write as write_status;

    #[inline]
    pub fn read() -> Bits {
        read_status(0)
    }

    #[inline(always)]
    pub fn read_status(after: usize) -> Bits {
        let mut bits = 0;
        // SAFETY: it stores four bytes in `bits`.
        unsafe {
            std::arch::asm!("stmxcsr [{}] /* {} */", in(reg) &raw mut bits, in(reg) after, options(nostack, preserves_flags))
        };
        bits
    }

    #[inline(always)]
    pub fn write(bits: Bits) {
        // SAFETY: this sets the mode that Rust assumes, or the one that the thread came with.
        unsafe { std::arch::asm!("ldmxcsr [{}]", in(reg) &raw const bits, options(nostack)) };
    }
}

#[cfg(target_arch = "aarch64")]
mod control {
    pub type Bits = u64;
    /// FPCR holds nothing but modes.
    pub const MODES: Bits = !0;
    pub const DEFAULT: Bits = 0;
    pub const INEXACT: Bits = 0x10;

    #[inline(always)]
    pub fn read_status(after: usize) -> Bits {
        let bits;
        // SAFETY: it only reads a register.
        unsafe {
            std::arch::asm!("mrs {}, fpsr /* {} */", out(reg) bits, in(reg) after, options(nostack, preserves_flags))
        };
        bits
    }

    #[inline(always)]
    pub fn write_status(bits: Bits) {
        // SAFETY: Rust assumes nothing about these flags.
        unsafe { std::arch::asm!("msr fpsr, {}", in(reg) bits, options(nostack)) };
    }

    #[inline]
    pub fn read() -> Bits {
        let bits;
        // SAFETY: it only reads a register.
        unsafe {
            std::arch::asm!("mrs {}, fpcr", out(reg) bits, options(nostack, preserves_flags))
        };
        bits
    }

    pub fn write(bits: Bits) {
        // SAFETY: this sets the mode that Rust assumes, or the one that the thread came with.
        unsafe { std::arch::asm!("msr fpcr, {}", in(reg) bits, options(nostack)) };
    }
}

#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
compile_error!("samebits controls the floating-point mode only on x86-64 and AArch64");
