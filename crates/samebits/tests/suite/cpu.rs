//! The CPU backend's settings and its floating-point mode.

use samebits::cpu::Simd;
use samebits::{Cpu, DType, Reduction};
use samebits_oracle::{Kind, Random, Summary};

use crate::backend::{Backend, oracle, to_bytes};

#[test]
fn bad_settings_say_what_is_allowed() {
    assert_eq!(
        Cpu::default().with_threads(0).unwrap_err().to_string(),
        r#"the thread count cannot be "0": it must be from 1 to 1024"#
    );
    let message = "mmx".parse::<Simd>().unwrap_err().to_string();
    assert!(
        message.starts_with(
            r#"the SIMD level cannot be "mmx": it must be one that this CPU has: baseline"#
        ),
        "{message}"
    );
}

#[cfg(target_arch = "x86_64")]
mod mode {
    pub const FLUSH_TO_ZERO: u32 = 0x9FC0;
    pub const ROUND_UP: u32 = 0x5F80;
    /// Every exception traps.
    pub const UNUSUAL: u32 = 0;

    /// Sets MXCSR, and returns its old modes.
    pub fn swap(mode: u32) -> u32 {
        let mut old = 0;
        // SAFETY: the test does no float arithmetic of its own.
        unsafe {
            std::arch::asm!("stmxcsr [{}]", "ldmxcsr [{}]", in(reg) &raw mut old, in(reg) &raw const mode)
        };
        old & 0xFFC0
    }
}

#[cfg(target_arch = "aarch64")]
mod mode {
    pub const FLUSH_TO_ZERO: u64 = 1 << 24;
    pub const ROUND_UP: u64 = 1 << 22;
    /// The default NaN, and the half precision without infinities. Most of these CPUs have no traps.
    pub const UNUSUAL: u64 = 1 << 25 | 1 << 26;

    /// Sets FPCR, and returns its old modes.
    pub fn swap(mode: u64) -> u64 {
        let old;
        // SAFETY: the test does no float arithmetic of its own.
        unsafe { std::arch::asm!("mrs {}, fpcr", "msr fpcr, {}", out(reg) old, in(reg) mode) };
        old
    }
}

#[test]
fn a_foreign_floating_point_mode_changes_nothing_and_is_kept() {
    use mode::{FLUSH_TO_ZERO, ROUND_UP, UNUSUAL};

    // Each larger count starts new workers, which inherit the mode.
    for (mode, threads) in [(FLUSH_TO_ZERO, 1), (FLUSH_TO_ZERO, 80), (ROUND_UP, 4), (UNUSUAL, 4)] {
        for dtype in [DType::F64, DType::F32, DType::BF16, DType::F16, DType::F8E8M0Fnu] {
            let codes =
                Kind::Subnormal.generate(oracle(dtype), (4 << 20) / dtype.size(), &mut Random(1));
            let expected =
                Summary::of(oracle(dtype), codes.iter().copied()).result("sum", oracle(DType::F64));
            let backend = &Backend::Cpu(Cpu::default().with_threads(threads).unwrap());
            let memory = backend.load(&to_bytes(dtype, &codes));
            let default = mode::swap(mode);
            let actual = memory.read(|bytes| {
                crate::reduce::reduce(
                    backend,
                    Reduction::Sum,
                    &bytes.reinterpret(dtype)?,
                    DType::F64,
                )
            });
            assert_eq!(mode::swap(default), mode);
            assert_eq!(actual.ok(), expected, "{dtype} in mode {mode:#x}");
        }
    }
}
