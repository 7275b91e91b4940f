//! `samebits stats`.

use std::fmt;
use std::path::PathBuf;

use anyhow::Result;
use samebits::inspect::{Census, Digest, Digester, Shape};
use samebits::{Accumulator, Cpu, Element, View, ViewMut};
use serde::ser::{Serialize, SerializeMap, Serializer};
use serde_json::json;

use crate::arguments::Selection;
use crate::files::{Checkpoint, Reader, Tensor};
use crate::output::{Streamed, counted, escaped, heading};
use crate::workers::{self, Progress, Worker};

#[derive(serde::Serialize)]
pub struct Stats {
    files: Vec<FileStats>,
}

struct FileStats {
    path: String,
    digest: Digest,
    tensors: Vec<(Tensor, TensorStats)>,
}

struct TensorStats {
    /// An integer in full, or a `float64`.
    sum: String,
    mean: f64,
    census: Census,
    digest: Digest,
}

pub fn run(cpu: Cpu, paths: &[PathBuf], selection: &Selection) -> Result<Stats> {
    let checkpoints = paths.iter().map(|path| Checkpoint::open(path, selection));
    let checkpoints = checkpoints.collect::<Result<Vec<_>>>()?;
    let tensors: Vec<_> = checkpoints.iter().flat_map(|own| &own.tensors).collect();
    selection.filter.check_any(tensors.len(), "tensor")?;
    let progress = Progress::of_bytes(tensors.iter().map(|tensor| tensor.bytes() as u64).sum());
    let measured =
        workers::map(cpu, &tensors, |worker, tensor| measure(worker, &progress, tensor))?;

    let mut measured = measured.into_iter();
    let files = paths.iter().zip(checkpoints).map(|(path, checkpoint)| {
        let tensors: Vec<_> = checkpoint.tensors.into_iter().zip(&mut measured).collect();
        let digest = match checkpoint.is_lone_array {
            true => tensors[0].1.digest,
            false => {
                Digest::of_named(tensors.iter().map(|(own, stats)| (&*own.name, stats.digest)))
            }
        };
        FileStats { path: path.display().to_string(), digest, tensors }
    });
    Ok(Stats { files: files.collect() })
}

fn measure(worker: &mut Worker, progress: &Progress, tensor: &Tensor) -> Result<TensorStats> {
    let (dtype, mut reader) = (tensor.dtype, Reader::new(tensor)?);
    let (mut total, mut census) = (Accumulator::new(dtype, &[])?, Census::new(dtype));
    let mut digester = Digester::new(dtype, &tensor.shape)?;
    for positions in tensor.pieces() {
        let cpu = worker.share.cpu();
        let piece = reader.read(cpu, positions, &mut worker.buffers[0])?;
        census.update(cpu, piece)?;
        total.add(&cpu, &View::from_bytes(piece, dtype)?, None)?;
        digester.update(cpu, piece)?;
        progress.advance(piece.len());
    }
    let cpu = worker.share.cpu();
    let rounded: f64 = scalar(|out| total.sum(&cpu, out))?;
    let sum = match dtype.format() {
        Some(_) => format!("{rounded:?}"),
        None => unwrapped(scalar(|out| total.sum(&cpu, out))?, rounded).to_string(),
    };
    Ok(TensorStats {
        sum,
        mean: scalar(|out| total.mean(&cpu, out))?,
        census,
        digest: digester.finish()?,
    })
}

fn scalar<T: Element + Default>(
    write: impl FnOnce(&mut ViewMut) -> samebits::Result<()>,
) -> Result<T> {
    let mut value = [T::default()];
    write(&mut ViewMut::from(&mut value[..]).reshape(&[])?)?;
    Ok(value[0])
}

/// The integer with these `low_bits` that is nearest to `rounded`, which errs by far less than 2^63.
fn unwrapped(low_bits: i64, rounded: f64) -> i128 {
    let near = rounded as i128;
    near + i128::from(low_bits.wrapping_sub(near as i64))
}

impl fmt::Display for Stats {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (number, FileStats { path, digest, tensors }) in self.files.iter().enumerate() {
            if number > 0 {
                f.write_str("\n\n")?;
            }
            for (Tensor { name, dtype, shape, .. }, TensorStats { sum, mean, census, digest }) in
                tensors
            {
                writeln!(f, "{}{dtype} {} {digest}", heading(name), Shape(shape))?;
                write!(f, "  sum {sum}, mean {mean:?}")?;
                if let Some([min, max]) = census.range() {
                    write!(f, ", min {min}, max {max}")?;
                }
                if dtype.format().is_some() {
                    let Census { nans, infinities, negative_zeros, subnormals, .. } = census;
                    write!(
                        f,
                        "\n  NaN: {nans}, infinite: {infinities}, -0: {negative_zeros}, subnormal: {subnormals}"
                    )?;
                }
                writeln!(f)?;
            }
            write!(f, "{}: {} {digest}", escaped(path), counted(tensors.len(), "tensor"))?;
        }
        Ok(())
    }
}

impl Serialize for FileStats {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let tensors =
            self.tensors.iter().map(|(tensor, TensorStats { sum, mean, census, digest })| {
                let [min, max] =
                    [0, 1].map(|end| census.range().map(|range| range[end].to_string()));
                json!({
                    "name": tensor.name,
                    "dtype": tensor.dtype.name(),
                    "shape": tensor.shape,
                    "sum": sum,
                    "mean": format!("{mean:?}"),
                    "min": min,
                    "max": max,
                    "nan": census.nans,
                    "infinite": census.infinities,
                    "negative_zero": census.negative_zeros,
                    "subnormal": census.subnormals,
                    "digest": digest.to_string(),
                })
            });
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("path", &self.path)?;
        map.serialize_entry("digest", &self.digest.to_string())?;
        map.serialize_entry("tensors", &Streamed(tensors))?;
        map.end()
    }
}
