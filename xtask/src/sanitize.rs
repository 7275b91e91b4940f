//! The suite under memory checkers: AddressSanitizer on the host, and compute-sanitizer on a GPU.

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

use crate::root;
use crate::test::has_gpu;

/// Each SIMD level is one more copy of the same loops, so the narrowest and the widest serve.
const HOST_FLAGS: &str =
    "-Zsanitizer=address --cfg disable_dispatch_sse4_2 --cfg disable_dispatch_avx2";
/// Some tests ask for more memory than there is, and expect an error.
const HOST_OPTIONS: &str = "allocator_may_return_null=1";
/// The driver's refusals are expected likewise.
const MEMCHECK: &str =
    "compute-sanitizer --tool memcheck --error-exitcode 1 --report-api-errors no";

/// Runs the tests whose names have one of `filters`, or all.
pub fn run(shell: &Shell, filters: &[String]) -> Result<()> {
    let about = cmd!(shell, "rustc -vV").read()?;
    let host = about.lines().find_map(|line| line.strip_prefix("host: "));
    let host = host.context("rustc does not name its host")?;
    let suite = ["test", "--package", "samebits", "--test", "suite"];

    // Naming the target keeps the flags from build scripts.
    // The emulator switches stacks without telling the sanitizer, and checks its own accesses.
    cmd!(shell, "cargo {suite...} --target {host} -- --skip emulator {filters...}")
        .envs([("RUSTC_BOOTSTRAP", "1"), ("RUSTFLAGS", HOST_FLAGS), ("ASAN_OPTIONS", HOST_OPTIONS)])
        .env("CARGO_TARGET_DIR", root().join("target/sanitize"))
        .run()?;

    if !has_gpu(shell) {
        println!("No GPU was found, so compute-sanitizer was not run.");
        return Ok(());
    }
    cmd!(shell, "compute-sanitizer --version")
        .run()
        .context("compute-sanitizer, from the CUDA toolkit, must be on the PATH")?;
    let runner = format!("target.{host}.runner = {MEMCHECK:?}");
    cmd!(shell, "cargo --config {runner} {suite...} -- --ignored --skip 2_to_the_32 {filters...}")
        .run()?;
    Ok(())
}
