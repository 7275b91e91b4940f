//! Checkpoints of several files: a folder, or the shards that an index names.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::{fmt, fs};

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;

use super::keyed::Keyed;
use super::{
    Bounded, Kind, MAX_LISTING_BYTES, Mapped, Tensor, UNPICKLING, check_count, has_extension, npy,
    npz, safetensors,
};
use crate::arguments::Selection;
use crate::output::tell;

const TENSOR_FILES: &[&str] = &["safetensors", "npz", "npy"];
const PICKLES: &[&str] = &["pt", "pth", "bin", "ckpt", "pkl"];
/// A note names at most this many entries.
const NAMES_SHOWN: usize = 5;

/// The tensors of a folder and of its subfolders, whose paths start their tensors' names.
pub fn tensors(folder: &Path, selection: &Selection) -> Result<Vec<Tensor>> {
    let (mut tensors, mut unread, mut has_files) = (Bounded::default(), Vec::new(), false);
    let mut waiting = vec![PathBuf::new()];
    while let Some(path) = waiting.pop() {
        let mut selection = selection.clone();
        selection.filter.prefix = path.iter().map(|part| part.to_string_lossy() + "/").collect();
        let read = read_files(&folder.join(&path), &selection, &mut tensors);
        let (has_own, others) = read.map_err(|error| match path.as_os_str().is_empty() {
            true => error,
            false => error.context(path.display().to_string()),
        })?;
        has_files |= has_own;
        for other in others.into_iter().map(|name| path.join(name)) {
            let whole = folder.join(&other);
            // A link could lead in a circle.
            if whole.is_dir() && !whole.is_symlink() {
                waiting.push(other);
            } else if whole.is_dir() || has_any(&other, TENSOR_FILES) || has_any(&other, PICKLES) {
                unread.push(other);
            }
        }
    }
    if !has_files {
        if let Some(pickle) = unread.iter().find(|name| has_any(name, PICKLES)) {
            bail!("{}: {UNPICKLING}", pickle.display());
        }
        bail!("the folder has no .safetensors, .npz or .npy file");
    }
    note_unread(folder, &unread);
    Ok(tensors.sorted_by_name())
}

/// Adds the tensors of the folder's index, or without one of all its tensor files. Returns whether
/// there were such, and the names of its other entries.
fn read_files(
    folder: &Path,
    selection: &Selection,
    tensors: &mut Bounded,
) -> Result<(bool, Vec<PathBuf>)> {
    let mut add = |own: Vec<Tensor>| {
        own.into_iter().try_for_each(|tensor| {
            tensors.push(Tensor { name: selection.filter.full_name(&tensor.name).into(), ..tensor })
        })
    };
    let mut names: Vec<PathBuf> = Vec::new();
    for entry in fs::read_dir(folder)? {
        let name = entry?.file_name();
        // Such as the `._` companions that macOS leaves.
        if !name.as_encoded_bytes().starts_with(b".") {
            names.push(name.into());
        }
    }
    names.sort();
    let having = |extensions| Vec::from_iter(names.iter().filter(|name| has_any(name, extensions)));
    let is_index = |name: &&PathBuf| name.to_string_lossy().contains(".safetensors.index.");
    match Vec::from_iter(having(&["json"]).into_iter().filter(is_index))[..] {
        [] => {}
        [index] => {
            let (own, shards) = Mapped::open(&folder.join(index))
                .and_then(|file| indexed_tensors(&file, selection))
                .with_context(|| index.display().to_string())?;
            add(own)?;
            names.retain(|name| !shards.contains(&folder.join(name)));
            return Ok((true, names));
        }
        [one, other, ..] => {
            bail!("it has the indexes {} and {}: name one", one.display(), other.display())
        }
    }

    let (files, others): (Vec<_>, _) =
        names.into_iter().partition(|name| has_any(name, TENSOR_FILES));
    for name in &files {
        add(of_part(&folder.join(name), selection).with_context(|| name.display().to_string())?)?;
    }
    Ok((!files.is_empty(), others))
}

fn has_any(name: &Path, extensions: &[&str]) -> bool {
    extensions.iter().any(|own| has_extension(name, own))
}

/// Names what else may hold tensors, so that a result does not pass for the whole folder's.
fn note_unread(folder: &Path, names: &[PathBuf]) {
    let mut unread = names.iter();
    let shown =
        Vec::from_iter(unread.by_ref().take(NAMES_SHOWN).map(|name| name.to_string_lossy()));
    let more = match unread.count() {
        0 => String::new(),
        count => format!(" and {count} more"),
    };
    if !shown.is_empty() {
        tell(&format!("{}: not read: {}{more}", folder.display(), shown.join(", ")));
    }
}

/// The tensors of one file among several. An `.npy` file's array takes the file's name.
fn of_part(path: &Path, selection: &Selection) -> Result<Vec<Tensor>> {
    let (file, stem) =
        (Mapped::open(path)?, path.file_stem().unwrap_or_default().to_string_lossy());
    match Kind::of(&file)? {
        Kind::Npy if !selection.filter.takes(&stem) => Ok(Vec::new()),
        Kind::Npy => Ok(vec![npy::of_file(&file, &stem, selection)?]),
        Kind::Npz => npz::tensors(&file, selection),
        Kind::Safetensors => safetensors::tensors(&file, selection),
        Kind::Index => bail!("it is not a tensor file"),
    }
}

/// Text that stays in the index's own bytes unless it has escapes.
#[derive(Deserialize, PartialEq, Eq, PartialOrd, Ord)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

impl fmt::Display for Text<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[derive(Deserialize)]
struct Index<'a> {
    #[serde(borrow)]
    weight_map: Keyed<Text<'a>, Text<'a>>,
}

/// The tensors of each shard that `index` names, which must have those that it says, and the
/// shards' paths.
pub fn indexed_tensors(
    index: &Mapped,
    selection: &Selection,
) -> Result<(Vec<Tensor>, HashSet<PathBuf>)> {
    let size = index.bytes().len();
    ensure!(
        size <= MAX_LISTING_BYTES,
        "it has {size} bytes, and the limit for an index is {MAX_LISTING_BYTES}"
    );
    let (text, ..) = encoding_rs::UTF_8.decode(index.bytes());
    let Index { weight_map } =
        serde_json::from_str(&text).context("it is not a checkpoint's index")?;
    let weight_map = weight_map.distinct()?;
    check_count(weight_map.len())?;
    let mut shards = BTreeMap::<&str, Vec<&str>>::new();
    weight_map.iter().for_each(|(name, shard)| shards.entry(&shard.0).or_default().push(&name.0));

    let (mut tensors, mut paths) = (Bounded::default(), HashSet::new());
    for (shard, names) in shards {
        let path = index.path.with_file_name(shard);
        let own = of_part(&path, selection).with_context(|| format!("shard {shard}"))?;
        let present: HashSet<&str> = own.iter().map(|tensor| &*tensor.name).collect();
        if let Some(name) =
            names.iter().find(|name| selection.filter.takes(name) && !present.contains(*name))
        {
            bail!("it puts tensor {name} in shard {shard}, which does not have it");
        }
        tensors.extend(own)?;
        paths.insert(path);
    }
    Ok((tensors.sorted_by_name(), paths))
}
