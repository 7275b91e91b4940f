//! The first few of a short row, by one warp.
//!
//! The row is cut into heats of 32 elements, and each lane holds the least key that is left in one
//! heat. Taking the winner out needs only its own heat to be run again.

use super::{load_keys, store_sorted};
use crate::device::hardware::{self, WARP};
use crate::device::memory::Shared;
use crate::device::warp;
use crate::launch::axes::FastAxes;
use crate::launch::sort::Tournament;

const LOADS: usize = (Tournament::BATCH / WARP as u64) as usize;

#[inline(always)]
pub fn tournament(parameter: &Tournament, fast: &FastAxes<{ Tournament::FAST_AXES }>) {
    let (rows, lane) = (&parameter.rows, warp::lane());
    let row =
        u64::from(hardware::block_index()) * u64::from(Tournament::ROWS) + u64::from(warp::index());
    if row >= rows.starts.count {
        return;
    }
    let (starts, len) = (rows.starts.slice(fast, row), rows.len as u32);
    // A lane reads only the keys that it wrote.
    let keys = Shared::<u32>::at(warp::index() * Tournament::row_bytes(rows.len)).skip(lane);
    let (mut leader, mut first_heat) = (u32::MAX, 0);
    while first_heat * WARP < len {
        let index = |load: usize| (first_heat + load as u32) * WARP + lane;
        let loaded: [u32; LOADS] =
            load_keys(rows, starts[0], |load| index(load) < len, |load| index(load).into());
        for (load, &key) in loaded.iter().enumerate() {
            let heat = first_heat + load as u32;
            let key = if index(load) < len { key } else { u32::MAX };
            keys.set(heat * WARP, key);
            let least = warp::least(key);
            leader = if lane == heat { least } else { leader };
        }
        first_heat += LOADS as u32;
    }

    // Keys that were taken out become the greatest, so from there on they say nothing.
    let (mut own_index, mut place) = (0, 0);
    while place < rows.kept as u32 {
        let best = warp::least(leader);
        if best == u32::MAX {
            break;
        }
        let heat = warp::least(if leader == best { lane } else { WARP });
        let key = keys.get(heat * WARP);
        let winner = warp::least(if key == best { lane } else { WARP });
        keys.set_if(lane == winner, heat * WARP, u32::MAX);
        let next = warp::least(if lane == winner { u32::MAX } else { key });
        leader = if lane == heat { next } else { leader };
        own_index = if lane == place { heat * WARP + winner } else { own_index };
        place += 1;
    }
    // All that is left is equal, and comes in the order of its indices.
    let mut index = 0;
    while place < rows.kept as u32 {
        let was_taken = hardware::ballot(lane < place && own_index == index) != 0;
        own_index = if lane == place { index } else { own_index };
        (place, index) = (place + u32::from(!was_taken), index + 1);
    }
    if lane < place {
        store_sorted(rows, starts, own_index.into(), lane.into());
    }
}
