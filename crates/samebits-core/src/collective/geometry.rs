//! Where things lie in a workspace, and how a message is cut up.

/// The most bytes that a channel sends in one round.
pub const SLOT_BYTES: u32 = 2048;
/// Words that different ranks write are a cache line apart.
pub(super) const LINE: u32 = 128;
/// What one sender has in a buffer: a line for its header, a slot, and a twin for each of its words.
pub(super) const SENDER_BYTES: u32 = LINE + 2 * SLOT_BYTES;

/// The shape of every rank's workspace, which starts as zeros.
///
/// Its first line holds a failure. Each channel then has a line for its counter, and two buffers. A
/// buffer has room for each sender, and then for a piece.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub struct Geometry {
    /// The number of ranks.
    pub ranks: u32,
    /// The number of channels.
    pub channels: u32,
    /// The most bytes in a piece, a multiple of 128.
    pub piece_bytes: u32,
}

/// How the channels share a message. Ranks that agree on its length agree on this.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Schedule {
    /// The bytes of the message.
    pub bytes: u64,
    /// Those of each channel but the last.
    pub part_bytes: u64,
    /// The channels that take part. The first always does.
    pub channels: u32,
    /// Whether one round is enough.
    pub is_one_shot: bool,
}

impl Geometry {
    #[inline(always)]
    const fn buffer_bytes(self) -> u64 {
        (self.ranks * SENDER_BYTES + self.piece_bytes) as u64
    }

    /// The offset of a channel's counter: twice its rounds so far, plus 1 during a call.
    #[inline(always)]
    pub const fn counter(self, channel: u32) -> u64 {
        LINE as u64 + channel as u64 * (LINE as u64 + 2 * self.buffer_bytes())
    }

    /// The offset of the buffer that a channel uses in `round`.
    #[inline(always)]
    pub const fn buffer(self, channel: u32, round: u32) -> u64 {
        self.counter(channel) + LINE as u64 + (round % 2) as u64 * self.buffer_bytes()
    }

    /// The offset of that buffer's piece.
    #[inline(always)]
    pub const fn piece(self, channel: u32, round: u32) -> u64 {
        self.buffer(channel, round) + (self.ranks * SENDER_BYTES) as u64
    }

    /// The bytes of a workspace.
    pub const fn workspace_bytes(self) -> u64 {
        self.counter(self.channels)
    }

    /// The schedule of a message of `bytes`.
    pub fn schedule(self, bytes: u64) -> Schedule {
        let share = bytes.div_ceil(self.channels.into());
        let is_one_shot = share <= SLOT_BYTES.into();
        let part_bytes =
            if is_one_shot { SLOT_BYTES.into() } else { share.next_multiple_of(LINE.into()) };
        let channels = bytes.div_ceil(part_bytes).max(1) as u32;
        Schedule { bytes, part_bytes, channels, is_one_shot }
    }
}

impl Schedule {
    /// The bytes of the message that go through `channel`.
    #[inline(always)]
    pub fn part(&self, channel: u32) -> core::ops::Range<u64> {
        let start = u64::from(channel) * self.part_bytes;
        start..self.bytes.min(start + self.part_bytes)
    }
}
