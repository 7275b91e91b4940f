//! Sums the same numbers on every device of this machine, and shows the bits and the speed.

use std::hint::black_box;
use std::time::Instant;

use samebits::cuda::{Gpu, gpu_count};
use samebits::{Cpu, Result};

const LEN: usize = 1 << 26;

/// Prints the result and the best time of several runs.
fn show(name: &str, mut sum: impl FnMut() -> Result<f32>) -> Result<()> {
    let (mut total, mut seconds) = (0.0, f64::INFINITY);
    for _ in 0..7 {
        let start = Instant::now();
        total = black_box(sum()?);
        seconds = seconds.min(start.elapsed().as_secs_f64());
    }
    let speed = (LEN * size_of::<f32>()) as f64 / seconds / 1e9;
    println!("{name:<36} {total:>12} {:#010x} {speed:>8.1} GB/s", total.to_bits());
    Ok(())
}

fn main() -> Result<()> {
    let scramble = |index: u64| (index * index).wrapping_mul(0x9E37_79B9_7F4A_7C15).cast_signed();
    let values: Vec<f32> =
        (0..LEN as u64).map(|index| (scramble(index) >> 40) as f32 / 8_388_608.0).collect();
    let reversed: Vec<f32> = values.iter().rev().copied().collect();
    println!("The sum of {LEN} float32 values:\n");

    show("a plain loop", || Ok(black_box(&values).iter().sum()))?;
    show("a plain loop, reversed", || Ok(black_box(&reversed).iter().sum()))?;
    let cpu = Cpu::default();
    cpu.with_threads(1)?.make_current();
    show(&format!("samebits, {}, 1 thread", cpu.simd().name()), || Ok(samebits::sum(&values)))?;
    cpu.make_current();
    show(&format!("samebits, {} threads", cpu.threads()), || Ok(samebits::sum(&values)))?;
    show("samebits, reversed", || Ok(samebits::sum(&reversed)))?;

    for ordinal in 0..gpu_count() {
        let gpu = Gpu::new(ordinal)?;
        let on_gpu = gpu.upload(&values)?;
        show(&format!("samebits, {}", gpu.stream().context().name()?), || {
            gpu.sum(&on_gpu)?.to_scalar()
        })?;
    }
    if let Err(error) = Gpu::new(0) {
        println!("\n({error})");
    }
    Ok(())
}
