//! The settings of a communicator.

use std::time::Duration;

/// How a rank joins a [`Communicator`](super::Communicator).
#[derive(Clone, Copy, Debug)]
pub struct Options {
    pub(super) timeout: Duration,
    pub(super) gpu: Option<usize>,
    pub(super) is_interrupted: fn() -> bool,
    /// The channels, and the bytes of a piece.
    pub(super) geometry: Option<(u32, u32)>,
}

impl Default for Options {
    /// For host memory alone, with a timeout of ten minutes.
    fn default() -> Self {
        let timeout = Duration::from_secs(600);
        Self { timeout, gpu: None, is_interrupted: || false, geometry: None }
    }
}

impl Options {
    /// The longest that the rank waits for another, in joining and at each step of a call.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Also reduces arrays on GPU `ordinal`. All ranks must name a GPU, or none.
    pub fn gpu(self, ordinal: usize) -> Self {
        Self { gpu: Some(ordinal), ..self }
    }

    /// A CPU that waits calls `is_interrupted` every 50 ms or so, and gives up if it returns true.
    pub fn interrupted_by(self, is_interrupted: fn() -> bool) -> Self {
        Self { is_interrupted, ..self }
    }

    /// Sets what is otherwise tuned, so that tests reach every path with little data.
    #[cfg(feature = "emulator")]
    #[doc(hidden)]
    pub fn geometry(self, channels: u8, piece_lines: u8) -> Self {
        Self {
            geometry: Some((channels.max(1).into(), 128 * u32::from(piece_lines.max(1)))),
            ..self
        }
    }
}
