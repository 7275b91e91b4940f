//! Keeping flush-to-zero, rounding modes and traps that other code has set away from ours.

/// Runs `work` in IEEE 754's default mode, then restores the thread's own.
#[inline]
pub fn with_default<R>(work: impl FnOnce() -> R) -> R {
    /// The call keeps the compiler from moving arithmetic across a change of mode.
    #[inline(never)]
    fn isolated<R>(work: impl FnOnce() -> R) -> R {
        std::hint::black_box(work())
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

#[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
mod control {
    pub type Bits = u32;
    /// MXCSR's flush-to-zero, rounding, exception masks and denormals-are-zero.
    pub const MODES: Bits = 0xFFC0;
    pub const DEFAULT: Bits = 0x1F80;

    #[inline]
    pub fn read() -> Bits {
        let mut bits = 0;
        // SAFETY: it stores four bytes in `bits`.
        unsafe {
            std::arch::asm!("stmxcsr [{}]", in(reg) &raw mut bits, options(nostack, preserves_flags))
        };
        bits
    }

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

#[cfg(not(any(target_arch = "x86", target_arch = "x86_64", target_arch = "aarch64")))]
compile_error!("samebits controls the floating-point mode only on x86 and AArch64");
