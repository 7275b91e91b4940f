//! The instruction sets that the CPU backend is compiled for.

use fearless_simd::Level;

use crate::Error;

/// A SIMD instruction set, chosen at run time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Simd {
    /// What the program was compiled for: SSE2 on x86-64, NEON on AArch64.
    Baseline,
    /// x86-64-v2.
    Sse42,
    /// x86-64-v3.
    Avx2,
    /// AVX-512 as on Ice Lake, Zen 4 and later.
    Avx512,
}

impl Simd {
    pub(super) const ALL: [Self; 4] = [Self::Baseline, Self::Sse42, Self::Avx2, Self::Avx512];

    /// The levels that this CPU has, narrowest first.
    pub fn available() -> impl Iterator<Item = Self> {
        Self::ALL.into_iter().filter(|simd| simd.detect().is_some())
    }

    /// The name that [`str::parse`] reads.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Baseline => "baseline",
            Self::Sse42 => "sse4.2",
            Self::Avx2 => "avx2",
            Self::Avx512 => "avx512",
        }
    }

    #[inline]
    fn detect(self) -> Option<Level> {
        match self {
            Self::Baseline => Some(Level::baseline()),
            #[cfg(target_arch = "x86_64")]
            Self::Sse42 => Level::new().as_sse4_2().map(Level::Sse4_2),
            #[cfg(target_arch = "x86_64")]
            Self::Avx2 => Level::new().as_avx2().map(Level::Avx2),
            #[cfg(target_arch = "x86_64")]
            Self::Avx512 => Level::new().as_avx512().map(Level::Avx512),
            #[cfg(not(target_arch = "x86_64"))]
            _ => None,
        }
    }

    #[inline]
    pub(super) fn level(self) -> Level {
        self.detect().expect("a Cpu holds only available levels")
    }
}

impl std::str::FromStr for Simd {
    type Err = Error;

    /// Reads the name of a level that this CPU has.
    fn from_str(name: &str) -> Result<Self, Error> {
        Self::available().find(|simd| simd.name() == name).ok_or_else(|| Error::Setting {
            setting: "the SIMD level",
            value: name.into(),
            allowed: format!(
                "one that this CPU has: {}",
                Self::available().map(Self::name).collect::<Vec<_>>().join(", ")
            ),
        })
    }
}
