//! The first few of long rows.
//!
//! A row is cut into groups. Its first k elements lie in the k groups whose own first come earliest,
//! so one reduction at memory speed leaves few candidates, whatever the data. Rounds of selections
//! then keep k of each tile of those, until k are left to be put in order.

use samebits_core::{Ranking, Rule};
use samebits_kernels::launch::axes::FastAxes;
use samebits_kernels::launch::sort::{Candidates, List, Rows, SELECT, Selection};

use super::{grid, network};
use crate::gpu::{Launcher, axes};
use crate::layout::PerAxis;
use crate::reduce::{AxesPlan, Task};
use crate::sort::SortPlan;
use crate::walk::{Axis, Walk};
use crate::{Error, Result};

/// Smaller groups leave too many candidates to be worth finding.
const SMALLEST_GROUP: u64 = 8;
/// A selection takes less time than a launch for fewer elements than this.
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
    let tile = Selection::tile(plan.sizes[0]);
    let winners_of = |count: u64| count / tile * kept + (count % tile).min(kept);
    let rounds_for = |count: u64| {
        std::iter::successors(Some(count), |&count| (count > tile).then(|| winners_of(count)))
            .count()
    };
    let candidates = |group: u64| (len / group, kept * group + len % group);
    // The first makes as many groups as there are elements in k of them.
    let balanced = 1 << (len / kept).ilog2().div_ceil(2);
    let group = [balanced, 2 * balanced]
        .into_iter()
        .min_by_key(|&group| rounds_for(candidates(group).0) + rounds_for(candidates(group).1))
        .filter(|_| balanced >= SMALLEST_GROUP && len > tile && row_count * len >= FEW_ELEMENTS);
    let (has_groups, group) = (group.is_some(), group.unwrap_or(1));
    let (groups, members) = candidates(group);
    let list_bytes = 8 * row_count * winners_of(if has_groups { groups.max(members) } else { len });
    let firsts_bytes = if has_groups { 8 * row_count * groups } else { 0 };
    let memory = launcher.room((4 * list_bytes + firsts_bytes) as usize)?;
    let address = |list: u64| memory.address() + list * list_bytes;
    let mut lists = [0, 2].map(|list| List { indices: address(list), keys: address(list + 1) });

    let mut rounds = |mut candidates, mut count: u64, mut list, sorts: bool| loop {
        lists.reverse();
        let (tiles, winner_count) = (count.div_ceil(tile), winners_of(count));
        let winners = if sorts && tiles == 1 { List::default() } else { lists[0] };
        let parameter = Selection {
            rows,
            candidates,
            group_bits: group.ilog2(),
            tiles: grid(tiles),
            count,
            list,
            winner_count,
            winners,
            fast: *fast,
        };
        let kernel = &SELECT[usize::from(plan.sizes[0] == 8)];
        // SAFETY: as the caller promises, and the lists have room for every round.
        unsafe { launcher.launch(kernel, grid(row_count * tiles), &parameter) }?;
        if tiles == 1 {
            return Ok::<_, Error>(winners);
        }
        (candidates, count, list) = (Candidates::Listed, winner_count, winners);
    };
    let sorts = kept <= Selection::MAX_SORTED.into();
    let winners = if has_groups {
        let firsts = List { indices: address(4), keys: 0 };
        let finding = first_of_groups(plan, group as usize, firsts.indices as usize);
        // SAFETY: as the caller promises, and that list has an entry for each group.
        unsafe { axes::run(launcher, &finding) }?;
        let of_groups = rounds(Candidates::OfEachGroup, groups, firsts, false)?;
        rounds(Candidates::GroupsOfListed, members, of_groups, sorts)?
    } else {
        rounds(Candidates::All, len, List::default(), sorts)?
    };
    if sorts {
        return Ok(());
    }
    // SAFETY: as the caller promises, and the last round listed that many.
    unsafe { network::run(launcher, rows, fast, kept, winners.indices) }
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
