//! The CPU backend's settings and its floating-point mode.

use samebits::Cpu;
use samebits::cpu::Simd;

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
#[test]
fn a_foreign_floating_point_mode_changes_nothing_and_is_kept() {
    use samebits::{DType, Reduction};
    use samebits_oracle::{Kind, Random, Summary};

    use crate::backend::{Backend, oracle, to_bytes};

    /// Sets MXCSR, and returns its old modes.
    fn swap_mode(mode: u32) -> u32 {
        let mut old = 0;
        // SAFETY: the test does no float arithmetic of its own.
        unsafe {
            std::arch::asm!("stmxcsr [{}]", "ldmxcsr [{}]", in(reg) &raw mut old, in(reg) &raw const mode)
        };
        old & 0xFFC0
    }

    let (flush_to_zero, round_up, trap_all) = (0x9FC0, 0x5F80, 0);
    // Each larger count starts new workers, which inherit the mode.
    for (mode, threads) in [(flush_to_zero, 1), (flush_to_zero, 80), (round_up, 4), (trap_all, 4)] {
        for dtype in [DType::F64, DType::F32, DType::BF16, DType::F16, DType::F8E8M0Fnu] {
            let codes =
                Kind::Subnormal.generate(oracle(dtype), (4 << 20) / dtype.size(), &mut Random(1));
            let expected =
                Summary::of(oracle(dtype), codes.iter().copied()).result("sum", oracle(DType::F64));
            let backend = &Backend::Cpu(Cpu::default().with_threads(threads).unwrap());
            let memory = backend.load(&to_bytes(dtype, &codes));
            let default = swap_mode(mode);
            let actual = memory.read(|bytes| {
                crate::reduce::reduce(
                    backend,
                    Reduction::Sum,
                    &bytes.reinterpret(dtype)?,
                    DType::F64,
                )
            });
            assert_eq!(swap_mode(default), mode);
            assert_eq!(actual.ok(), expected, "{dtype} in mode {mode:#x}");
        }
    }
}
