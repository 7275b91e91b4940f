//! Short rows, and the first few of long ones, by sorting networks.
//!
//! A long row is cut into groups. Its first k elements lie in the k groups whose own first come
//! earliest, so one reduction at memory speed leaves few candidates, whatever the data. Rounds of
//! networks then keep the first k of each chunk of those, until one chunk is left.

use samebits_core::{Ranking, Rule};
use samebits_kernels::launch::axes::FastAxes;
use samebits_kernels::launch::sort::{
    Candidates, NETWORK, NETWORK_ITEMS, NETWORK_TILE, Network, Rows, WIDE_NETWORK,
};

use super::grid;
use crate::Result;
use crate::gpu::{Launcher, axes};
use crate::layout::PerAxis;
use crate::reduce::{AxesPlan, Task};
use crate::sort::SortPlan;
use crate::walk::{Axis, Walk};

/// Smaller groups leave too many candidates to be worth finding.
const SMALLEST_GROUP: u64 = 8;
/// A network takes less time than a launch for fewer elements than this.
const FEW_ELEMENTS: u64 = 1 << 19;

/// # Safety
///
/// The plan's arrays must be in the launcher's memory, and `rows` must be made from it.
pub unsafe fn run(
    launcher: &impl Launcher,
    plan: &SortPlan,
    rows: Rows,
    fast: &FastAxes,
) -> Result<()> {
    let (len, kept, row_count) = (rows.len, rows.kept, rows.starts.count);
    // This makes as many groups as there are elements in k of them.
    let group = 1 << ((len / kept).ilog2().div_ceil(2));
    let has_groups =
        len > NETWORK_TILE && group >= SMALLEST_GROUP && row_count * len >= FEW_ELEMENTS;
    let (groups, members) = (len / group, kept * group + len % group);
    let most = if has_groups { groups.max(members) } else { len };
    let winners = if most > NETWORK_TILE { most.div_ceil(NETWORK_TILE) * kept } else { 0 };
    let bytes = [winners, winners, u64::from(has_groups) * groups, u64::from(has_groups) * kept]
        .map(|list| 8 * list * row_count);
    let memory = (len > NETWORK_TILE)
        .then(|| launcher.room(bytes.iter().sum::<u64>() as usize))
        .transpose()?;
    let address = |list: usize| {
        memory.as_ref().map_or(0, |memory| memory.address() + bytes[..list].iter().sum::<u64>())
    };

    let kernel = if plan.sizes[0] < 8 && len < u32::MAX.into() { &NETWORK } else { &WIDE_NETWORK };
    let rounds = |mut candidates, mut count: u64, mut list, last_winners| {
        for round in 0.. {
            let chunk = count.next_power_of_two().clamp(NETWORK_ITEMS as u64, NETWORK_TILE);
            let (chunks, sorted) =
                (count.div_ceil(chunk), kept.next_power_of_two().max(NETWORK_ITEMS as u64));
            let winners = if chunks == 1 { last_winners } else { address(round % 2) };
            let (group_bits, chunk_bits, sorted_bits) =
                (group.ilog2(), chunk.ilog2(), sorted.ilog2());
            let parameter = Network {
                rows,
                candidates,
                count,
                list,
                group_bits,
                chunk_bits,
                chunks,
                sorted_bits,
                winners,
                fast: *fast,
            };
            // SAFETY: as the caller promises, and the lists have room for every round.
            unsafe {
                launcher.launch(
                    kernel,
                    grid((row_count * chunks * chunk).div_ceil(NETWORK_TILE)),
                    &parameter,
                )
            }?;
            if chunks == 1 {
                break;
            }
            (candidates, count, list) = (Candidates::Listed, chunks * kept, winners);
        }
        Ok(())
    };
    if !has_groups {
        return rounds(Candidates::All, len, 0, 0);
    }
    // SAFETY: as the caller promises, and that list has an entry for each group.
    unsafe { axes::run(launcher, &first_of_groups(plan, group as usize, address(2) as usize)) }?;
    rounds(Candidates::OfEachGroup, groups, address(2), address(3))?;
    rounds(Candidates::GroupsOfListed, members, address(3), 0)
}

/// Writes the place of the first element of each whole group to `list`. Of NaNs it may be any.
fn first_of_groups(plan: &SortPlan, group: usize, list: usize) -> AxesPlan {
    let (groups, stride, size) = (plan.len / group, plan.strides[0], plan.sizes[0]);
    let members = Axis { size: group, strides: [stride, 1] };
    let mut reduced = Walk::new([plan.rows.start[0], 0], [size; 2], [members].into_iter());
    let [first, index] = std::mem::take(&mut reduced.start);
    let mut axes =
        PerAxis::from_slice(&[Axis { size: groups, strides: [stride * group as isize, 0, 8] }]);
    for row in plan.rows.axes() {
        let before = axes[axes.len() - 1];
        axes.push(Axis {
            size: row.size,
            strides: [row.strides[0], 0, before.strides[2] * before.size as isize],
        });
    }
    let rule = if plan.key.is_descending() { Rule::MAXIMUM } else { Rule::FMIN };
    AxesPlan {
        task: Task::BestIndex { ranking: Ranking::new(plan.dtype.encoding(), rule) },
        input: plan.dtype,
        output_size: 8,
        kept: Walk::new([first, index, list], [size, size, 8], axes.into_iter()),
        reduced,
        may_split: false,
    }
}
