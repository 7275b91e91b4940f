//! Tiny kernels for the codegen tests and a benchmark. The library does not embed them.

use samebits_core::{Encoding, Order, Pick, Rule, Word};

use super::hardware::{self, WARP};
use super::map::{Choose, ChooseF32, ChooseF64, ChooseHalves, ChooseInteger};
use super::warp;

/// One pick between three registers, and nothing else but their loads and the store.
#[inline(always)]
fn pick_once<C: Choose>(pick: Pick, address: u64) {
    let inputs = core::array::from_fn(|input| {
        hardware::load::<C::Register>(address + (input * C::Register::BYTES) as u64)
    });
    hardware::store(
        address,
        pick.apply(inputs, |rule, a, b| C::choose(&Order::new(Encoding::Bool), rule, a, b)),
    );
}

macro_rules! probes {
    ($($name:literal $choose:ty;)*) => {$(
        probes!(@each $name $choose: "minimum" Minimum "maximum" Maximum "fmin" Fmin "fmax" Fmax "clamp" Clamp "fclamp" Fclamp);
    )*};
    (@each $name:literal $choose:ty: $($operation:literal $pick:ident)*) => {$(
        const _: () = {
            #[unsafe(export_name = concat!("probe_", $operation, "_", $name))]
            extern "ptx-kernel" fn entry(address: u64) {
                pick_once::<$choose>(Pick::$pick, address);
            }
        };
    )*};
}

probes! {
    "f64" ChooseF64;
    "f32" ChooseF32;
    "f16" ChooseHalves<false>;
    "bf16" ChooseHalves<true>;
    "s16" ChooseInteger<u16, true>;
    "u16" ChooseInteger<u16, false>;
    "s32" ChooseInteger<u32, true>;
    "u32" ChooseInteger<u32, false>;
    "s64" ChooseInteger<u64, true>;
    "u64" ChooseInteger<u64, false>;
}

/// Writes the minimum of each run of 32 `bf16` at `x`. Each warp takes `rows` such runs.
#[unsafe(no_mangle)]
extern "ptx-kernel" fn probe_warp_min_bf16(x: u64, out: u64, threads: u32, rows: u32) {
    let first =
        u64::from(hardware::block_index() * (threads / WARP) + warp::index()) * u64::from(rows);
    for row in first..first + u64::from(rows) {
        // A `bf16` is the top half of an `f32`, and stays there between the steps.
        let mut least = u32::from(hardware::load::<u16>(
            x + 2 * (row * u64::from(WARP) + u64::from(warp::lane())),
        )) << 16;
        for step in 0..WARP.ilog2() {
            let other = hardware::shuffle(least, warp::lane() ^ (1 << step));
            least = ChooseF32::choose(&Order::new(Encoding::Bool), Rule::MINIMUM, least, other);
        }
        if warp::lane() == 0 {
            hardware::store(out + 2 * row, (least >> 16) as u16);
        }
    }
}
