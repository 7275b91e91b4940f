//! Which kernels differ from those of an earlier revision.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

use crate::kernels::{TARGETS, archive_paths, compile_all, inherited};
use crate::ptx::{self, Modules};
use crate::sass::{GENERATIONS, Sass, Tools, in_parallel};

/// The kernels in the archive of `target` at `revision`, of which there are none before it was added.
fn kernels_at(shell: &Shell, revision: &str, target: &str) -> Result<Modules> {
    let [path, _] = archive_paths(target);
    if cmd!(shell, "git ls-tree --name-only {revision} -- {path}").read()?.is_empty() {
        return Ok(Modules::new());
    }
    ptx::unpack(&cmd!(shell, "git show {revision}:{path}").quiet().output()?.stdout)
}

fn describe(old: Option<&Sass>, new: Option<&Sass>) -> String {
    let counts = |sass: Option<&Sass>| {
        sass.map_or("none".into(), |sass| {
            format!("{} instructions, {} registers", sass.instructions.len(), sass.registers)
        })
    };
    if old == new {
        format!("same SASS ({})", counts(new))
    } else {
        format!("{} -> {}", counts(old), counts(new))
    }
}

/// Lists each kernel whose PTX, as the sources now compile, is not that of `revision`. One
/// assembler serves both sides, so the SASS of no other kernel can have changed.
pub fn run(shell: &Shell, revision: &str) -> Result<()> {
    let commit =
        cmd!(shell, "git rev-parse --quiet --verify --end-of-options {revision}'^{commit}'").read();
    let commit = commit.ok().with_context(|| format!("{revision} is not a revision"))?;
    let (tools, mut rows) = (Tools::install(shell)?, Vec::new());
    for (target, mut new) in TARGETS.into_iter().zip(compile_all()?) {
        new.retain(|name, _| !ptx::is_probe(name));
        let old = inherited(target, |target| kernels_at(shell, &commit, target))?;
        let changed: BTreeSet<_> =
            old.keys().chain(new.keys()).filter(|&name| old.get(name) != new.get(name)).collect();
        let generations =
            GENERATIONS.iter().enumerate().filter(|(_, generation)| generation.1 == target);
        let jobs: Vec<_> = generations
            .flat_map(|(order, generation)| {
                changed.iter().map(move |&name| (name, order, generation.0))
            })
            .collect();
        rows.extend(in_parallel(&jobs, |&(name, order, generation)| {
            let [old, new] = [&old, &new].map(|modules| {
                modules.get(name).map(|ptx| tools.assemble(ptx, generation, true)).transpose()
            });
            Ok((
                name.clone(),
                order,
                format!("{generation:<7} {}", describe(old?.as_ref(), new?.as_ref())),
            ))
        })?);
    }
    rows.sort();
    let kernels: Vec<_> = rows.chunk_by(|a, b| a.0 == b.0).collect();
    for rows in &kernels {
        println!("{}", rows[0].0);
        rows.iter().for_each(|(_, _, row)| println!("  {row}"));
    }
    println!("The PTX of {} kernels has changed since {revision}.", kernels.len());
    Ok(())
}
