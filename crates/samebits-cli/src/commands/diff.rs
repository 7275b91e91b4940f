//! `samebits diff`.

use std::path::Path;

use anyhow::{Result, bail};
use samebits::inspect::Diff;
use samebits::{Cpu, DType};

use crate::arguments::Selection;
use crate::files::{Checkpoint, PIECE_BYTES, Reader, Tensor};
use crate::output::counted;
use crate::report::{Outcome, Report, pair_names};
use crate::workers::{self, Progress, Share, Worker};

/// Decoding a smaller piece takes less time than starting a thread.
const BYTES_TO_DECODE_APART: usize = 1 << 20;

pub fn run(
    cpu: Cpu,
    paths: [&Path; 2],
    selection: &Selection,
    ulps: Option<u64>,
) -> Result<Report> {
    let mut sides =
        [Checkpoint::open(paths[0], selection)?, Checkpoint::open(paths[1], selection)?];
    selection.filter.check_any(sides[0].tensors.len() + sides[1].tensors.len(), "tensor")?;
    for (own, other) in [(0, 1), (1, 0)] {
        if sides[own].is_lone_array && !sides[other].is_lone_array {
            let [only] = &sides[other].tensors[..] else {
                bail!(
                    "{} is one array without a name, and {} gives {}: choose one with --include",
                    paths[own].display(),
                    paths[other].display(),
                    counted(sides[other].tensors.len(), "tensor")
                );
            };
            sides[own].tensors[0].name = only.name.clone();
        }
    }

    let [a, b] = sides.each_ref().map(|side| &side.tensors);
    let pairs = pair_names([a, b].map(|side| side.iter().map(|tensor| &*tensor.name)));
    let shared = pairs.iter().filter_map(|&(_, [own, other])| other.and(own));
    let progress = Progress::of_bytes(shared.map(|own| a[own].bytes() as u64).sum());
    let outcomes = workers::map(cpu, &pairs, |worker, &(_, places)| match places {
        [Some(own), Some(other)] => compare(worker, &progress, [&a[own], &b[other]], ulps),
        [own, _] => Ok(Outcome::OnlyIn(own.is_none().into())),
    })?;
    let mut report = Report::new(["A", "B"], ulps);
    pairs.iter().zip(outcomes).for_each(|((name, _), outcome)| report.push(name, outcome));
    Ok(report)
}

fn compare(
    worker: &mut Worker,
    progress: &Progress,
    [a, b]: [&Tensor; 2],
    ulps: Option<u64>,
) -> Result<Outcome> {
    let mut diff = Diff::new([a.dtype, b.dtype], [&a.shape, &b.shape], ulps)?;
    if !diff.is_comparable() {
        progress.advance(a.bytes());
        return Ok(diff.into());
    }
    if !a.is_plain() && are_stored_alike(worker.share, progress, [a, b])? {
        return Ok(Outcome::Identical);
    }
    let ([own_buffer, other_buffer], share) = (&mut worker.buffers, worker.share);
    let (mut own, mut other) = (Reader::new(a)?, Reader::new(b)?);
    for positions in a.pieces() {
        let (cpu, bytes) = (share.cpu(), positions.len() * a.dtype.size());
        let are_slow = !a.is_plain() && !b.is_plain() && bytes >= BYTES_TO_DECODE_APART;
        let [own, other] = workers::both(
            are_slow && cpu.threads() > 1,
            || own.read(cpu, positions.clone(), own_buffer),
            || other.read(cpu, positions.clone(), other_buffer),
        );
        diff.update(cpu, [own?, other?])?;
        progress.advance(bytes);
    }
    Ok(diff.into())
}

/// Whether the files hold the same bytes with the same meaning, which need no decoding then.
fn are_stored_alike(share: Share, progress: &Progress, [a, b]: [&Tensor; 2]) -> Result<bool> {
    let (own, other) = (a.stored_bytes(), b.stored_bytes());
    if a.storage != b.storage || own.len() != other.len() {
        return Ok(false);
    }
    let (mut diff, mut shown) = (Diff::new([DType::U8; 2], [&[own.len()]; 2], None)?, 0);
    for (own, other) in own.chunks(PIECE_BYTES).zip(other.chunks(PIECE_BYTES)) {
        diff.update(share.cpu(), [own, other])?;
        if !diff.is_same() {
            progress.lengthen(shown);
            return Ok(false);
        }
        let step = own.len().min(a.bytes() - shown);
        progress.advance(step);
        shown += step;
    }
    progress.advance(a.bytes() - shown);
    Ok(true)
}
