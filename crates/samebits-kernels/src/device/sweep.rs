//! See [`crate::launch::sweep`].

use samebits_core::minifloat::F8E4M3Fn;
use samebits_core::{Encoding, Format, Order};

use super::grid;
use super::hardware::{self, Merge};
use super::memory::Packet;
use crate::launch::sweep::{BLOCK, Sweep, Task};

#[inline(always)]
pub fn run(sweep: &Sweep) {
    for element in grid::share(sweep.len, BLOCK.threads) {
        let (index, address) = (sweep.first + element, sweep.address + element * sweep.size as u64);
        let code = match sweep.task {
            Task::Fill(shift) => index >> shift,
            Task::CheckCast(format, overflow) => format.encode(Format::F32.decode(index), overflow),
            Task::CheckPick(format, pick) => {
                let order = Order::new(Encoding::Float(format));
                pick.apply([index >> 16, index & 0xFFFF, 0], |rule, a, b| order.choose(rule, a, b))
            }
            Task::Calculate => {
                let (a, b) =
                    (F8E4M3Fn::from_bits((index >> 8) as u8), F8E4M3Fn::from_bits(index as u8));
                u32::from_le_bytes([
                    (a + b).to_bits(),
                    (a - b).to_bits(),
                    (a * b).to_bits(),
                    (a / b).to_bits(),
                ])
                .into()
            }
        };
        if matches!(sweep.task, Task::Fill(_) | Task::Calculate) {
            Packet::of(code).store(address, sweep.size);
        } else if Packet::load(address, sweep.size).lane::<u64>(0) != code {
            hardware::atomic_merge(sweep.differences, Merge::Add, 1);
            hardware::atomic_merge(sweep.differences + 8, Merge::Max, index);
        }
    }
}
