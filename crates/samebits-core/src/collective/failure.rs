//! What ranks tell each other, and their hosts, of a call that failed.

/// Why a rank gave up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Cause {
    /// Some ranks' words did not come in time.
    Stalled = 1,
    /// They never will, as those ranks have gone.
    Gone,
    /// A rank's header differs from its own.
    Disagreement,
    /// Its host told it to.
    Interrupted,
    /// Another of its calls was running.
    Overlap,
}

/// A failure in one word, which is not zero. So whoever reads one of several has it whole.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Report(pub u64);

impl Report {
    /// The longest timeout that it holds, in milliseconds: over 30 years.
    pub const MAX_TIMEOUT: u64 = (1 << 40) - 1;

    /// What `reporter`, with that `timeout`, says of the ranks whose bits are set in `culprits`.
    #[inline(always)]
    pub const fn new(cause: Cause, reporter: u32, culprits: u32, timeout: u64) -> Self {
        Self(timeout << 24 | ((cause as u32) << 20 | reporter << 16 | culprits) as u64)
    }

    /// The reporter's timeout.
    pub const fn timeout(self) -> u64 {
        self.0 >> 24
    }

    /// Why the reporter gave up.
    #[inline(always)]
    pub const fn cause(self) -> Cause {
        match self.0 >> 20 & 0xF {
            1 => Cause::Stalled,
            2 => Cause::Gone,
            3 => Cause::Disagreement,
            4 => Cause::Interrupted,
            _ => Cause::Overlap,
        }
    }

    /// The rank that gave up first.
    #[inline(always)]
    pub const fn reporter(self) -> u32 {
        self.0 as u32 >> 16 & 0xF
    }

    /// One bit for each rank that it was waiting for, or that differs.
    #[inline(always)]
    pub const fn culprits(self) -> u32 {
        self.0 as u16 as u32
    }
}

/// The 64-bit words that a rank shares with its host, by their index. They start as zeros.
pub struct Status;

impl Status {
    /// From the host: one bit for each rank that has gone.
    pub const GONE: usize = 0;
    /// To the host: the first [`Report`].
    pub const REPORT: usize = 1;
    /// To the host, before the report of a disagreement: the rank's own header and the other.
    pub const HEADERS: [usize; 2] = [2, 3];
    /// How many words there are.
    pub const WORDS: usize = 4;
}
