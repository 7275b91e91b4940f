//! Why an all-reduce failed.

use std::fmt;
use std::time::Duration;

use samebits_core::collective::{Cause, Report};

use super::Collective;

/// Why an all-reduce failed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message explains its variant")]
pub enum Failure {
    #[error("rank {waiter} waited {timeout:?} for {}", Ranks(ranks))]
    Stalled { waiter: usize, ranks: Vec<usize>, timeout: Duration },
    #[error("{} exited, or closed the communicator", Ranks(ranks))]
    Gone { ranks: Vec<usize> },
    #[error("rank {} asked for {}, but rank {} for {}", ranks[0], calls[0], ranks[1], calls[1])]
    Disagreement { ranks: [usize; 2], calls: [String; 2] },
    #[error("the ranks' accumulators differ in their {what}")]
    Accumulators { what: &'static str },
    #[error("rank {rank} was interrupted")]
    Interrupted { rank: usize },
    #[error("two calls of rank {rank} ran at once: order its graphs' replays and its other calls")]
    Overlap { rank: usize },
}

impl Failure {
    /// `headers` are those in the reporter's status.
    pub(crate) fn of_report(report: Report, headers: [u64; 2]) -> Self {
        let (rank, ranks) = (report.reporter() as usize, Ranks::in_mask(report.culprits()));
        match report.cause() {
            Cause::Stalled => Self::Stalled {
                waiter: rank,
                ranks,
                timeout: Duration::from_millis(report.timeout()),
            },
            Cause::Gone => Self::Gone { ranks },
            Cause::Disagreement => {
                let other = report.culprits().trailing_zeros() as usize;
                Self::of_headers([(rank, headers[0]), (other, headers[1])])
            }
            Cause::Interrupted => Self::Interrupted { rank },
            Cause::Overlap => Self::Overlap { rank },
        }
    }

    /// Of two ranks, each with its header.
    pub(super) fn of_headers(mut two: [(usize, u64); 2]) -> Self {
        two.sort_unstable();
        let describe = |header| {
            Collective::of_header(header).map_or("something else".into(), |call| call.to_string())
        };
        Self::Disagreement { ranks: two.map(|one| one.0), calls: two.map(|one| describe(one.1)) }
    }
}

/// Prints as "rank 1" or "ranks 1, 2".
pub(crate) struct Ranks<'a>(pub &'a [usize]);

impl Ranks<'_> {
    /// The ranks whose bits are set.
    pub fn in_mask(mask: u32) -> Vec<usize> {
        (0..u32::BITS as usize).filter(|rank| mask >> rank & 1 != 0).collect()
    }
}

impl fmt::Display for Ranks<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let numbers: Vec<_> = self.0.iter().map(usize::to_string).collect();
        write!(f, "rank{} {}", if self.0.len() == 1 { "" } else { "s" }, numbers.join(", "))
    }
}
