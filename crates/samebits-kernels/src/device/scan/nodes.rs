//! How a tile learns the total of those before it.
//!
//! Each posts its own total as a *node*, and the last of each group of nodes posts theirs as one of
//! the next level. A tile reads the earlier nodes of its group in each level, so it never waits for
//! a chain of others.

use super::{Operation, Prefixes};
use crate::device::axes::{SliceFold, State, merge_lanes};
use crate::device::{hardware, warp};
use crate::launch::scan::{NODE_BYTES, Scan};

#[inline(always)]
fn post<P: Prefixes>(address: u64, state: State) {
    let [a, b, c, d] = P::pack(state);
    hardware::post(address, [a, b]);
    hardware::post(address + 16, [c, d]);
}

/// Waits for the node at `address`.
#[inline(always)]
fn read<P: Prefixes>(address: u64) -> State {
    loop {
        let ([a, b], [c, d]) = (hardware::peek(address), hardware::peek(address + 16));
        if (a != 0) & (b != 0) & (c != 0) & (d != 0) {
            return P::unpack([a, b, c, d]);
        }
        hardware::pause();
    }
}

/// Posts the `total` of `line` in tile `number`, and returns that of the earlier tiles. A whole warp
/// calls this, with the first lanes of one team or with several teams.
#[inline(always)]
pub fn look_back<P: Prefixes>(
    parameter: &Scan<Operation<P>>,
    line: Option<u64>,
    number: u32,
    total: State,
) -> State {
    let (tiling, mut earlier) = (&parameter.tiling, P::Fold::start());
    if tiling.along == 1 {
        return earlier;
    }
    let (fan_bits, lines) = (tiling.fan_bits(), parameter.sheets.count * parameter.across.len);
    let (last, exists) = ((1 << fan_bits) - 1, line.is_some());
    let member = warp::lane() & last;
    let mut level = parameter.nodes + NODE_BYTES * (1 + line.unwrap_or(0));
    let (mut node, mut count, mut ends_node) = (number, tiling.along, true);
    let address = |level: u64, node: u32| level + NODE_BYTES * lines * u64::from(node);
    let (own, posts) = (address(level, node), exists && member == 0);
    if posts {
        post::<P>(own, total);
    }
    loop {
        if exists && member < node & last {
            earlier = P::Fold::merge(earlier, read::<P>(address(level, node & !last | member)));
        }
        (level, ends_node) = (address(level, count), ends_node && node & last == last);
        (node, count) = (node >> fan_bits, count >> fan_bits);
        if ends_node || node == 0 {
            let [of_all] = merge_lanes::<P::Fold, 1>([earlier], (0, fan_bits));
            if !ends_node {
                return of_all;
            }
            // Reading the total back spares the registers that would hold it.
            if posts {
                post::<P>(address(level, node), P::Fold::merge(of_all, read::<P>(own)));
            }
        }
    }
}
