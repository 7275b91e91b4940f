//! Assembling kernels as the driver would, to see their machine code.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Context, Result, ensure};
use regex_lite::Regex;
use xshell::{Shell, cmd};

use crate::kernels::stored;
use crate::python;

/// Each GPU generation that is looked at, and the PTX target that it runs.
pub const GENERATIONS: [(&str, &str); 4] =
    [("sm_75", "sm_75"), ("sm_80", "sm_80"), ("sm_90", "sm_80"), ("sm_120", "sm_80")];

/// NVIDIA's assembler and disassembler, from PyPI.
pub struct Tools(PathBuf);

/// One kernel, assembled for one generation.
#[derive(PartialEq, Eq)]
pub struct Sass {
    pub instructions: Vec<String>,
    pub registers: u32,
    /// Bytes of stack, spills included.
    pub stack: u32,
}

impl Tools {
    pub fn install(shell: &Shell) -> Result<Self> {
        let python = python::environment(shell, &["sass"])?;
        let program = "import sysconfig; print(sysconfig.get_path('platlib'))";
        Ok(Self(Path::new(&cmd!(shell, "{python} -c {program}").read()?).join("nvidia/cu13/bin")))
    }

    /// The instructions are listed only if `disassemble` is set.
    pub fn assemble(&self, ptx: &str, generation: &str, disassemble: bool) -> Result<Sass> {
        let (shell, tools) = (Shell::new()?, &self.0);
        let folder = shell.create_temp_dir()?;
        shell.change_dir(folder.path());
        shell.write_file("kernel.ptx", ptx)?;
        let report =
            cmd!(shell, "{tools}/ptxas --verbose -arch={generation} kernel.ptx -o kernel.cubin")
                .read_stderr()?;
        let number = |pattern| -> Result<u32> {
            Ok(Regex::new(pattern)?.captures(&report).context("ptxas's report")?[1].parse()?)
        };
        let listing = if disassemble {
            cmd!(shell, "{tools}/nvdisasm --print-code kernel.cubin").read()?
        } else {
            String::new()
        };
        let instructions = Regex::new(r"/\*[0-9a-f]{4,}\*/\s+(.*?)\s*;")?
            .captures_iter(&listing)
            .map(|found| found[1].to_owned())
            .filter(|text| text != "NOP")
            .collect();
        Ok(Sass {
            instructions,
            registers: number(r"Used (\d+) registers")?,
            stack: number(r"(\d+) bytes stack frame")?,
        })
    }
}

/// `work` for each of `items`, on all cores, in order.
pub fn in_parallel<T: Sync, R: Send>(
    items: &[T],
    work: impl Fn(&T) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    let next = AtomicUsize::new(0);
    let take = || {
        let indices = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed))
            .take_while(|&index| index < items.len());
        indices.map(|index| (index, work(&items[index]))).collect::<Vec<_>>()
    };
    let mut results: Vec<_> = std::thread::scope(|scope| {
        let threads: Vec<_> = (0..std::thread::available_parallelism().map_or(1, usize::from))
            .map(|_| scope.spawn(take))
            .collect();
        threads.into_iter().flat_map(|thread| thread.join().expect("no worker panics")).collect()
    });
    results.sort_by_key(|&(index, _)| index);
    results.into_iter().map(|(_, result)| result).collect()
}

/// A kernel that limits its registers trades up to this many bytes of them for more threads.
const SPILLED_BY_CHOICE: u32 = 192;

/// Fails if any kernel spills registers on the oldest generation or on the one that is timed.
pub fn check_spills(shell: &Shell) -> Result<()> {
    let tools = Tools::install(shell)?;
    for (generation, target) in [GENERATIONS[0], GENERATIONS[2]] {
        let modules = Vec::from_iter(stored(target)?);
        in_parallel(&modules, |(name, ptx)| {
            let stack = tools.assemble(ptx, generation, false)?.stack;
            let allowed = if ptx.contains(".maxnreg") { SPILLED_BY_CHOICE } else { 0 };
            ensure!(stack <= allowed, "{name} spills {stack} bytes on {generation}");
            Ok(())
        })?;
        println!("{generation}: none of {} kernels spills more than it may", modules.len());
    }
    Ok(())
}
