//! Finding the tensors in files. Only headers are read until a [`Reader`] asks for more.

mod folder;
mod keyed;
mod mapped;
mod npy;
mod npz;
mod reader;
mod safetensors;
mod tensor;

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use mapped::Mapped;
pub use npy::VoidType;
pub use reader::Reader;
pub use tensor::{PIECE_BYTES, Tensor};

use crate::arguments::Selection;

/// Each tensor takes a little memory, so their number is bounded.
const MAX_TENSORS: usize = 250_000;
/// So is the size of all their names and shapes. A report repeats an axis more often than a name.
const MAX_DESCRIPTION_BYTES: usize = 24 << 20;
const AXIS_BYTES: usize = 16;
/// This bounds the memory that parsing a header, an index or an archive's directory takes.
const MAX_LISTING_BYTES: usize = 32 << 20;

/// The selected tensors of a file or a folder, with distinct names.
pub struct Checkpoint {
    pub tensors: Vec<Tensor>,
    /// Whether it is an `.npy` file, whose one array has no name and passes every filter.
    pub is_lone_array: bool,
}

enum Kind {
    Npy,
    Npz,
    Safetensors,
    Index,
}

const UNPICKLING: &str = "it is a pickle, which can run code when it is loaded. If you trust it, convert it \
    in Python: safetensors.torch.save_file(torch.load(path, weights_only=True), 'model.safetensors')";

impl Kind {
    /// By the first bytes, or by the name where those are damaged.
    fn of(file: &Mapped) -> Result<Self> {
        let named = |extension| has_extension(&file.path, extension);
        Ok(match file.bytes() {
            [] => bail!("the file is empty"),
            [0x93, b'N', b'U', b'M', b'P', b'Y', ..] => Self::Npy,
            [_, _, _, _, 0, 0, 0, 0, b'{', ..] => Self::Safetensors,
            [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] => Self::Npz,
            bytes if bytes.starts_with(b"version https://git-lfs") => {
                bail!("it is a Git LFS pointer: fetch the data with `git lfs pull`")
            }
            [0x80, 2..=5, next, ..] if *next != 0 => bail!(UNPICKLING),
            _ if named("safetensors") => Self::Safetensors,
            _ if named("json") => Self::Index,
            _ => bail!("it does not start as an .npy, .npz or .safetensors file does"),
        })
    }
}

fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|own| own.eq_ignore_ascii_case(extension))
}

fn check_count(tensors: usize) -> Result<()> {
    ensure!(tensors <= MAX_TENSORS, "it has over {MAX_TENSORS} tensors, which is the limit");
    Ok(())
}

/// Tensors that stay within the limits.
#[derive(Default)]
struct Bounded {
    tensors: Vec<Tensor>,
    description_bytes: usize,
}

impl Bounded {
    fn push(&mut self, tensor: Tensor) -> Result<()> {
        self.description_bytes += tensor.name.len() + AXIS_BYTES * tensor.shape.len();
        ensure!(
            self.description_bytes <= MAX_DESCRIPTION_BYTES,
            "its names and shapes take over {MAX_DESCRIPTION_BYTES} bytes: choose fewer tensors with --include"
        );
        self.tensors.push(tensor);
        check_count(self.tensors.len())
    }

    fn extend(&mut self, tensors: Vec<Tensor>) -> Result<()> {
        tensors.into_iter().try_for_each(|tensor| self.push(tensor))
    }

    fn sorted_by_name(mut self) -> Vec<Tensor> {
        sort_by_name(&mut self.tensors);
        self.tensors
    }
}

/// Puts `layers.2` before `layers.10`.
fn sort_by_name(tensors: &mut [Tensor]) {
    tensors.sort_by_cached_key(|tensor| {
        let mut key = Vec::with_capacity(tensor.name.len() + 8);
        for run in tensor.name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit())
        {
            if run[0].is_ascii_digit() {
                // A number with more digits is greater.
                key.extend([b'0', run.len().try_into().unwrap_or(u8::MAX)]);
            }
            key.extend(run);
        }
        key
    });
}

impl Checkpoint {
    pub fn open(path: &Path, selection: &Selection) -> Result<Self> {
        let open = || {
            let checkpoint = match path.is_dir() {
                true => Self::named(folder::tensors(path, selection)?),
                false => Self::of_file(&Mapped::open(path)?, selection)?,
            };
            checkpoint.check_names().map(|()| checkpoint)
        };
        open().with_context(|| path.display().to_string())
    }

    fn named(tensors: Vec<Tensor>) -> Self {
        Self { tensors, is_lone_array: false }
    }

    fn of_file(file: &Arc<Mapped>, selection: &Selection) -> Result<Self> {
        Ok(Self::named(match Kind::of(file)? {
            Kind::Npy => {
                let tensors = vec![npy::of_file(file, "", selection)?];
                return Ok(Self { tensors, is_lone_array: true });
            }
            Kind::Npz => npz::tensors(file, selection)?,
            Kind::Safetensors => safetensors::tensors(file, selection)?,
            Kind::Index => folder::indexed_tensors(file, selection)?.0,
        }))
    }

    fn check_names(&self) -> Result<()> {
        let mut seen = HashMap::with_capacity(self.tensors.len());
        for tensor in &self.tensors {
            if let Some(earlier) = seen.insert(&tensor.name, tensor) {
                let [own, other] = [earlier, tensor].map(|tensor| tensor.file.path.display());
                bail!("tensor {} is both in {own} and in {other}", tensor.name);
            }
        }
        Ok(())
    }
}
