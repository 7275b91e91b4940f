//! `samebits verify`.

use std::fmt;

use anyhow::{Context, Result};
use samebits::Cpu;
use samebits::cpu::Simd;
use samebits::cuda::{Gpu, PtxTarget, gpu_count, limit_ptx_target};
use samebits_golden::{Case, Machine};
use serde::Serialize;

use crate::arguments::DeviceKind;
use crate::filter::Filter;
use crate::workers::{self, Progress};

#[derive(Serialize)]
pub struct Verdict {
    pub same: bool,
    version: &'static str,
    backends: Vec<BackendVerdict>,
    /// Why no GPU was checked, if one was looked for.
    no_gpu: Option<String>,
}

#[derive(Serialize)]
struct BackendVerdict {
    name: String,
    cases: usize,
    mismatches: Vec<Mismatch>,
}

#[derive(Serialize)]
struct Mismatch {
    case: String,
    digest: String,
    golden: Option<&'static str>,
}

enum Backend {
    Cpu(Cpu),
    Gpu(Gpu, PtxTarget),
}

fn case_name(case: &Case) -> String {
    format!("{}.{}", case.name, case.dtype)
}

/// Each GPU with each PTX target that it runs, and its name.
fn gpu_backends() -> Result<Vec<(String, Backend)>> {
    let mut backends = Vec::new();
    for ordinal in 0..gpu_count() {
        let gpu = Gpu::new(ordinal)?;
        let context = gpu.stream().context();
        let (model, (major, minor)) = (context.name()?, context.compute_capability()?);
        // A GPU that is too old for the first target is refused by its first call.
        let runs = |&&target: &&PtxTarget| {
            target == PtxTarget::ALL[0]
                || i64::from(target.capability()) <= i64::from(10 * major + minor)
        };
        for &target in PtxTarget::ALL.iter().filter(runs) {
            let name = format!("cuda:{ordinal} {} ({model})", target.name());
            backends.push((name, Backend::Gpu(gpu.clone(), target)));
        }
    }
    Ok(backends)
}

pub fn run(cpu: Cpu, device: Option<DeviceKind>, filter: &Filter) -> Result<Verdict> {
    let mut cases = samebits_golden::cases();
    cases.retain(|case| filter.takes(&case_name(case)));
    filter.check_any(cases.len(), "case")?;

    let (mut backends, mut no_gpu) = (Vec::new(), None);
    for simd in Simd::available().filter(|_| device != Some(DeviceKind::Gpu)) {
        backends.push((format!("cpu {}", simd.name()), Backend::Cpu(cpu.with_simd(simd)?)));
    }
    if device != Some(DeviceKind::Cpu) {
        match Gpu::new(0) {
            Err(samebits::Error::NoGpu { reason }) if device.is_none() => no_gpu = Some(reason),
            first => backends.extend(first.map(|_| gpu_backends())??),
        }
    }

    let progress = Progress::of_cases(backends.len() * cases.len());
    let check = |(name, backend): (String, Backend)| {
        let mismatches = mismatches(&backend, &cases, &progress).with_context(|| name.clone())?;
        Ok(BackendVerdict { name, cases: cases.len(), mismatches })
    };
    let backends = backends.into_iter().map(check).collect::<Result<Vec<_>>>()?;
    let same = backends.iter().all(|backend| backend.mismatches.is_empty());
    Ok(Verdict { same, version: env!("CARGO_PKG_VERSION"), backends, no_gpu })
}

fn mismatches(backend: &Backend, cases: &[Case], progress: &Progress) -> Result<Vec<Mismatch>> {
    let check = |machine: Machine, case: &Case| {
        let digest = case.digest_on(machine).with_context(|| case_name(case))?;
        progress.advance(1);
        let is_wrong = case.golden() != Some(&digest);
        Ok(is_wrong.then(|| Mismatch { case: case_name(case), digest, golden: case.golden() }))
    };
    let checked = match backend {
        Backend::Cpu(cpu) => workers::map(*cpu, cases, |_, case| check(Machine::Host(cpu), case)),
        Backend::Gpu(gpu, target) => {
            limit_ptx_target(*target);
            cases.iter().map(|case| check(Machine::Gpu(gpu), case)).collect()
        }
    };
    Ok(checked?.into_iter().flatten().collect())
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for BackendVerdict { name, cases, mismatches } in &self.backends {
            writeln!(f, "{name}: {} of {cases} digests match", cases - mismatches.len())?;
            for Mismatch { case, digest, golden } in mismatches {
                writeln!(f, "  {case}: {digest}, not {}", golden.unwrap_or("in golden.txt"))?;
            }
        }
        if let Some(reason) = &self.no_gpu {
            writeln!(f, "No GPU was checked: {reason}.")?;
        }
        let outcome = if self.same { "Every result has" } else { "Some results do NOT have" };
        write!(f, "{outcome} the bits of samebits {}.", self.version)
    }
}
