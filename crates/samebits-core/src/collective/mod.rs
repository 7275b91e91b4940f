//! How the ranks of an all-reduce pass their arrays around. CPUs and GPUs run this one protocol.
//!
//! Each rank has a *workspace* that all can reach. A message is cut into parts, each of which goes
//! through its own *channel* in *rounds*. In a round every rank sends every other a header, which
//! says what call it is in, and waits for theirs.
//!
//! - A small message takes one round. Its words go to every rank, and announce themselves by not
//!   being zero (Lamport's method). No value of the data is reserved for that; see `protocol.rs`.
//! - A large one takes two rounds for each *piece*. After the first, each rank reduces one *shard* of
//!   all ranks' pieces. After the second, it fetches the other shards' results.
//!
//! Rounds take turns at two buffers, and a rank clears each word as it reads it. So a rank that has
//! a peer's header of one round knows that the peer is done with the buffer of the next.

mod failure;
mod geometry;
mod protocol;

pub use failure::{Cause, Report, Status};
pub use geometry::{Geometry, SLOT_BYTES, Schedule};
pub use protocol::{Exchange, Member};

/// The most ranks in a communicator.
pub const MAX_RANKS: usize = 16;
