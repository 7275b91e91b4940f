//! The program that `cargo install` builds. `python/tests` has the tests of what it does.

use std::process::Command;

#[test]
fn the_program_passes_on_its_arguments_and_status() {
    let run = |words: &[&str]| Command::new(env!("CARGO_BIN_EXE_samebits")).args(words).output();
    let verified = run(&["verify", "--device=cpu", "--include=sum.float32"]).unwrap();
    assert!(verified.status.success());
    assert!(verified.stdout.starts_with(b"cpu baseline: 1 of 1 digests match\n"));
    assert_eq!(run(&["stats", "missing.npy"]).unwrap().status.code(), Some(2));
}
