//! NumPy's `.npz` archives.

use std::io::Cursor;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use flate2::bufread::DeflateDecoder;
use zip::read::ZipFile;
use zip::{CompressionMethod, ZipArchive};

use super::npy::Header;
use super::tensor::{Member, Storage, Tensor};
use super::{Mapped, UNPICKLING, check_count};
use crate::arguments::Selection;

/// The tensors in the order in which they were saved.
pub fn tensors(file: &Arc<Mapped>, selection: &Selection) -> Result<Vec<Tensor>> {
    const DAMAGED: &str = "the archive is cut short or damaged";
    let mut archive = ZipArchive::new(Cursor::new(file.bytes())).context(DAMAGED)?;
    ensure!(!archive.file_names_raw().any(|name| name.ends_with(b"data.pkl")), UNPICKLING);
    ensure!(!archive.has_duplicate_names(), "the archive has two members of one name");
    check_count(archive.len())?;
    let mut tensors = Vec::new();
    for index in 0..archive.len() {
        let member = archive.by_index_raw(index).context(DAMAGED)?;
        let path = member.name().context(DAMAGED)?;
        let name = path.strip_suffix(".npy").unwrap_or(&path);
        // macOS adds that folder to the archives that it makes.
        if !member.is_dir() && !name.starts_with("__MACOSX/") && selection.filter.takes(name) {
            let tensor = of_member(file, &member, name, selection);
            tensors.push(tensor.with_context(|| format!("tensor {name}"))?);
        }
    }
    Ok(tensors)
}

fn of_member(
    file: &Arc<Mapped>,
    member: &ZipFile<Cursor<&[u8]>>,
    name: &str,
    selection: &Selection,
) -> Result<Tensor> {
    ensure!(!member.encrypted(), "it is encrypted");
    let start = member.data_start().context("it has no data")? as usize;
    let range = start..start.saturating_add(member.compressed_size() as usize);
    let stored =
        file.bytes().get(range.clone()).context("it reaches past the end of the archive")?;
    let (is_deflated, header) = match member.compression() {
        CompressionMethod::STORE => {
            (false, Header::read(stored, stored.len() as u64, name, selection)?)
        }
        CompressionMethod::DEFLATE => {
            (true, Header::read(DeflateDecoder::new(stored), member.size(), name, selection)?)
        }
        _ => bail!("it is compressed by another method than NumPy's, deflate"),
    };
    let Header { dtype, shape, storage, bytes } = header;
    let member = Some(Member { is_deflated, crc32: member.crc32(), header_bytes: bytes as u32 });
    let storage = Storage { member, ..storage };
    Ok(Tensor { name: name.into(), dtype, shape, storage, file: file.clone(), range })
}
