//! Result bits are API. `golden.txt` holds a digest of the results of each operation and type on
//! seeded inputs. `samebits verify` and the test suite compare backends with it, and the suite
//! proves that the oracle has the same digests.
//!
//! To add an operation, give it a [`Call`] and a row in `cases.rs`, and say in `calls.rs` how a
//! device runs it. The suite then needs the oracle's results, and prints the lines to add. Changing
//! an old line is a breaking release.

mod calls;
mod cases;
mod machine;
#[cfg(target_os = "linux")]
mod ranks;

use std::collections::HashMap;
use std::sync::LazyLock;

pub use calls::{Call, EPS, indices, offsets, thirds};
pub use cases::cases;
pub use machine::Machine;
use samebits::{DType, Result};
use samebits_oracle::{Kind, Random, Type};
use sha2::{Digest, Sha256};

/// A line for each case: its name, its type and its digest.
pub const GOLDEN: &str = include_str!("../golden.txt");

/// One operation on one type.
#[derive(Clone, Debug)]
pub struct Case {
    /// The operation's name.
    pub name: String,
    /// What is called.
    pub call: Call,
    /// The inputs' type.
    pub dtype: DType,
    /// Each kind of data comes in 3 elements, and in this many.
    longer: usize,
}

impl Case {
    /// The digest that ships with this release.
    pub fn golden(&self) -> Option<&'static str> {
        static DIGESTS: LazyLock<HashMap<&str, &str>> =
            LazyLock::new(|| GOLDEN.lines().filter_map(|line| line.rsplit_once(' ')).collect());
        DIGESTS.get(format!("{} {}", self.name, self.dtype).as_str()).copied()
    }

    /// The digest of what `machine` computes.
    pub fn digest_on(&self, machine: Machine) -> Result<String> {
        match self.call {
            #[cfg(target_os = "linux")]
            Call::AllReduce => {
                let mut ranks = ranks::Ranks::new(machine)?;
                self.digest(|codes| ranks.sums(self.dtype, codes))
            }
            call => self.digest(|codes| call.results(machine, self.dtype, codes)),
        }
    }

    /// The digest of the codes that `results` gives for the codes of each input.
    pub fn digest(&self, mut results: impl FnMut(&[u64]) -> Result<Vec<u64>>) -> Result<String> {
        let (mut digest, random) = (Sha256::new(), &mut Random(2027));
        for kind in Kind::ALL {
            for len in [3, self.longer] {
                let codes = results(&kind.generate(Type::named(self.dtype.name()), len, random))?;
                digest.update((codes.len() as u64).to_le_bytes());
                digest.update(machine::to_bytes(DType::U64, &codes));
            }
        }
        Ok(digest.finalize()[..16].iter().map(|byte| format!("{byte:02x}")).collect())
    }
}
