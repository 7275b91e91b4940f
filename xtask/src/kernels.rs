//! Compiling the kernels crate to the embedded PTX.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use sha2::{Digest, Sha256};
use walkdir::WalkDir;
use xshell::{Shell, cmd};

use crate::ptx::{self, Modules};
use crate::root;

/// Another compiler would give other PTX.
const RUSTC_VERSION: &str = "1.95.0";
pub const TARGETS: [&str; 2] = ["sm_75", "sm_80"];
const PTX_FOLDER: &str = "crates/samebits/ptx";
/// The example of a kernel in another crate.
const EXAMPLE: [&str; 2] = ["--package", "gpu-transform"];
const EXAMPLE_PTX: &str = "examples/gpu-transform/kernels.ptx";
/// What the PTX is made from, less the code that only the emulator uses.
const SOURCES: [&str; 5] = [
    "examples/gpu-transform/src",
    "crates/samebits-core/src",
    "crates/samebits-kernels/src",
    "xtask/src/kernels.rs",
    "xtask/src/ptx.rs",
];

/// The archives of `target`, relative to the root: the library's kernels, and the probes.
pub fn archive_paths(target: &str) -> [String; 2] {
    [PTX_FOLDER, "xtask/probes"].map(|folder| format!("{folder}/{target}.zip"))
}

fn digest_path() -> PathBuf {
    root().join(PTX_FOLDER).join("sources.sha256")
}

/// The modules of `target`, given how to read what each target's archives hold.
pub fn inherited(target: &str, own: impl Fn(&str) -> Result<Modules>) -> Result<Modules> {
    let mut modules = Modules::new();
    for earlier in TARGETS {
        modules.values_mut().for_each(|text| *text = ptx::retarget(text, earlier));
        modules.append(&mut own(earlier)?);
        if earlier == target {
            break;
        }
    }
    Ok(modules)
}

/// The kernels and probes that are stored for `target`.
pub fn stored(target: &str) -> Result<Modules> {
    inherited(target, |target| {
        let mut modules = Modules::new();
        for path in archive_paths(target) {
            modules.append(&mut ptx::unpack(&fs::read(root().join(path))?)?);
        }
        Ok(modules)
    })
}

fn source_digest() -> Result<String> {
    let mut digest = Sha256::new();
    for source in SOURCES {
        let entries = WalkDir::new(root().join(source)).sort_by_file_name().into_iter();
        for entry in entries
            .filter_entry(|entry| entry.file_name() != "emulator" && entry.file_name() != "twin.rs")
        {
            let path = entry?.into_path();
            if path.extension().is_some_and(|extension| extension == "rs") {
                digest.update(fs::read(path)?);
            }
        }
    }
    Ok(digest.finalize().iter().map(|byte| format!("{byte:02x}")).chain(["\n".into()]).collect())
}

/// The PTX of the package that `selection` names.
fn compile(target: &str, selection: &[&str]) -> Result<String> {
    let shell = Shell::new()?;
    shell.change_dir(root());
    let version = cmd!(shell, "rustc --version").read()?;
    ensure!(
        version.split(' ').nth(1) == Some(RUSTC_VERSION),
        "the kernels are built with rustc {RUSTC_VERSION} and its rust-src, but this is {version}; \
         try `rustup toolchain install {RUSTC_VERSION} -c rust-src` and `cargo +{RUSTC_VERSION} xtask kernels`"
    );
    let folder = root().join("target/kernels").join(format!("{}-{target}", selection[1]));
    let output = folder.join("kernels.ptx");
    // Without the threshold, loops over register arrays stay rolled and the arrays go to the stack.
    // Other loops stay rolled: most run a few times, and then fetching more code is what costs.
    let flags = format!(
        "-Ctarget-cpu={target} -Ctarget-feature=+ptx78 -Cllvm-args=-unroll-threshold=8000 \
         -Cllvm-args=-unroll-runtime=false -Cllvm-args=-unroll-allow-partial=false \
         -Cllvm-args=-inline-threshold=100000 -Zunstable-options -Cpanic=immediate-abort -Awarnings"
    );
    cmd!(
        shell,
        "cargo rustc --quiet --lib {selection...} --profile kernels --crate-type staticlib"
    )
    .args(["--target", "nvptx64-nvidia-cuda", "-Zbuild-std=core", "--target-dir"])
    .arg(&folder)
    .args(["--", &format!("--emit=asm={}", output.display())])
    .env("RUSTC_BOOTSTRAP", "1")
    .env("RUSTFLAGS", flags)
    .env_remove("CARGO_ENCODED_RUSTFLAGS")
    .quiet()
    .run()
    .with_context(|| {
        format!("compiling the kernels for {target} (this needs `rustup component add rust-src`)")
    })?;
    Ok(fs::read_to_string(output)?)
}

/// It runs on every target, so it is built for the oldest.
fn compile_example() -> Result<String> {
    Ok(ptx::join(&ptx::split(&compile(TARGETS[0], &EXAMPLE)?)?))
}

pub fn compile_all() -> Result<Vec<Modules>> {
    std::thread::scope(|scope| {
        let library = ["--package", "samebits-kernels", "--features", "entries"];
        let builds =
            TARGETS.map(|target| scope.spawn(move || ptx::split(&compile(target, &library)?)));
        builds.into_iter().map(|build| build.join().expect("a build does not panic")).collect()
    })
}

pub fn write() -> Result<()> {
    let digest = source_digest()?;
    let mut earlier = Modules::new();
    for (target, modules) in TARGETS.into_iter().zip(compile_all()?) {
        let before = std::mem::replace(&mut earlier, modules.clone());
        let is_new = |(name, text): &(String, String)| {
            before.get(name).is_none_or(|old| ptx::retarget(old, target) != *text)
        };
        let (kernels, probes): (Modules, Modules) =
            modules.into_iter().filter(is_new).partition(|(name, _)| !ptx::is_probe(name));
        for (path, modules) in archive_paths(target).into_iter().zip([kernels, probes]) {
            let archive = ptx::pack(&modules)?;
            println!("{path}: {} kernels, {} KiB", modules.len(), archive.len() >> 10);
            fs::write(root().join(path), archive)?;
        }
    }
    fs::write(root().join(EXAMPLE_PTX), compile_example()?)?;
    Ok(fs::write(digest_path(), digest)?)
}

pub fn check() -> Result<()> {
    for (target, modules) in TARGETS.into_iter().zip(compile_all()?) {
        ensure!(
            modules == stored(target)?,
            "the embedded PTX for {target} differs from a new build: run `cargo xtask kernels`"
        );
    }
    ensure!(
        compile_example()? == fs::read_to_string(root().join(EXAMPLE_PTX))?,
        "{EXAMPLE_PTX} differs from a new build: run `cargo xtask kernels`"
    );
    println!("the embedded PTX equals a new build");
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_embedded_ptx_is_as_new_as_its_sources() {
        assert_eq!(
            fs::read_to_string(digest_path()).unwrap(),
            source_digest().unwrap(),
            "run `cargo xtask kernels`"
        );
    }

    #[test]
    fn the_embedded_ptx_is_small_enough_to_ship_and_to_load() {
        let archives: u64 = TARGETS
            .iter()
            .map(|target| fs::metadata(root().join(&archive_paths(target)[0])).unwrap().len())
            .sum();
        assert!(archives <= 4_000_000, "{archives} bytes");
        for (name, text) in TARGETS.iter().flat_map(|target| stored(target).unwrap()) {
            assert!(text.len() <= 200_000, "{name} has {} bytes", text.len());
        }
    }
}
