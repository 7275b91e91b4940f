//! The kernels' PTX, which `cargo xtask kernels` writes: an archive for each target, with a
//! module for each kernel that differs from the target before.

use std::ffi::CString;
use std::io::{Cursor, Read};
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::Error;

/// A GPU generation that the kernels are compiled for. Each also runs on all later GPUs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum PtxTarget {
    /// Turing.
    Sm75,
    /// Ampere.
    Sm80,
}

static LIMIT: AtomicUsize = AtomicUsize::new(PtxTarget::ALL.len() - 1);

/// Makes the whole process use no target later than `limit`, so that one GPU can test them all.
pub fn limit_ptx_target(limit: PtxTarget) {
    LIMIT.store(limit as usize, Ordering::Relaxed);
}

impl PtxTarget {
    /// Every target, oldest first.
    pub const ALL: &[Self] = &[Self::Sm75, Self::Sm80];

    /// The name that [`str::parse`] reads, such as `"sm_80"`.
    pub const fn name(self) -> &'static str {
        self.row().0
    }

    /// The least compute capability that runs it, times ten.
    pub const fn capability(self) -> u32 {
        self.row().1
    }

    /// The name, the compute capability times ten, and the archive.
    const fn row(self) -> (&'static str, u32, &'static [u8]) {
        static SM_75: &[u8] = include_bytes!("../../ptx/sm_75.zip");
        static SM_80: &[u8] = include_bytes!("../../ptx/sm_80.zip");
        match self {
            Self::Sm75 => ("sm_75", 75, SM_75),
            Self::Sm80 => ("sm_80", 80, SM_80),
        }
    }

    /// The latest target within the process's limit for a GPU of `capability`.
    pub(super) fn best_for(capability: u32) -> Option<Self> {
        Self::ALL[..=LIMIT.load(Ordering::Relaxed)]
            .iter()
            .copied()
            .rfind(|target| target.row().1 <= capability)
    }

    /// The module that holds `kernel`.
    pub(super) fn module(self, kernel: &str) -> CString {
        let read = || -> Result<_, Box<dyn std::error::Error>> {
            let (name, mut text) = (format!("{kernel}.ptx"), Vec::new());
            for target in Self::ALL[..=self as usize].iter().rev() {
                let mut archive = zip::ZipArchive::new(Cursor::new(target.row().2))?;
                if let Some(index) = archive.index_for_name(&name) {
                    archive.by_index(index)?.read_to_end(&mut text)?;
                    return Ok(CString::new(text)?);
                }
            }
            Err("no archive has it".into())
        };
        read().unwrap_or_else(|error| {
            panic!("the embedded PTX lacks {kernel} ({error}): run `cargo xtask kernels`")
        })
    }
}

impl std::str::FromStr for PtxTarget {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        Self::ALL.iter().copied().find(|target| target.name() == name).ok_or_else(|| {
            Error::Setting {
                setting: "the PTX target",
                value: name.into(),
                allowed: format!(
                    "one of {}",
                    Self::ALL.iter().map(|target| target.name()).collect::<Vec<_>>().join(", ")
                ),
            }
        })
    }
}
