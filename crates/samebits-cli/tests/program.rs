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

#[test]
fn the_program_reads_the_variables_that_python_does() {
    for (name, valid) in [
        ("SAMEBITS_NUM_THREADS", "1"),
        ("SAMEBITS_SIMD", "baseline"),
        ("SAMEBITS_PTX_TARGET", "sm_75"),
    ] {
        let run = |value| {
            let mut command = Command::new(env!("CARGO_BIN_EXE_samebits"));
            command.args(["verify", "--device=cpu", "--include=sum.bool"]).env(name, value);
            command.output().unwrap()
        };
        assert!(run(valid).status.success() && run("").status.success());
        let refused = run("many");
        assert_eq!(refused.status.code(), Some(2));
        assert!(refused.stderr.starts_with(format!("samebits: {name} is 'many'").as_bytes()));
    }
}
