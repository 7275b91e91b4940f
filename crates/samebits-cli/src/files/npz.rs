//! NumPy's `.npz` archives.

use std::cell::Cell;
use std::io::{self, Cursor, Read, Seek, SeekFrom};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use flate2::bufread::DeflateDecoder;
use zip::read::ZipFile;
use zip::{CompressionMethod, ZipArchive};

use super::npy::Header;
use super::tensor::{Member, Storage, Tensor};
use super::{Bounded, MAX_LISTING_BYTES, Mapped, UNPICKLING, check_count};
use crate::arguments::Selection;

/// Ends a run of reads at [`MAX_LISTING_BYTES`], since the library keeps all of a directory that it
/// reads before it tells how large that is.
struct Rationed<'a> {
    bytes: Cursor<&'a [u8]>,
    /// The bytes read since the last jump.
    run: usize,
    is_spent: &'a Cell<bool>,
}

impl Read for Rationed<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.is_spent.get() {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        let len = self.bytes.read(buffer)?;
        self.run += len;
        self.is_spent.set(self.run > MAX_LISTING_BYTES);
        Ok(len)
    }
}

impl Seek for Rationed<'_> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        if self.bytes.position() != self.bytes.seek(to)? {
            self.run = 0;
        }
        Ok(self.bytes.position())
    }
}

/// The tensors in the order in which they were saved.
pub fn tensors(file: &Arc<Mapped>, selection: &Selection) -> Result<Vec<Tensor>> {
    const DAMAGED: &str = "the archive is cut short or damaged";
    let is_spent = Cell::new(false);
    let archive =
        ZipArchive::new(Rationed { bytes: Cursor::new(file.bytes()), run: 0, is_spent: &is_spent });
    ensure!(
        !is_spent.get(),
        "its directory has over {MAX_LISTING_BYTES} bytes, which is the limit"
    );
    let mut archive = archive.context(DAMAGED)?;
    ensure!(!archive.file_names_raw().any(|name| name.ends_with(b"data.pkl")), UNPICKLING);
    ensure!(!archive.has_duplicate_names(), "the archive has two members of one name");
    check_count(archive.len())?;
    archive.validate_header_consistency().context(DAMAGED)?;
    let mut tensors = Bounded::default();
    for index in 0..archive.len() {
        let member = archive.by_index_raw(index).context(DAMAGED)?;
        let path = member.name().context(DAMAGED)?;
        let name = path.strip_suffix(".npy").unwrap_or(&path);
        // macOS adds these to the archives that it makes.
        let is_companion = name.starts_with("__MACOSX/") && name.contains("/._");
        if !member.is_dir() && !is_companion && selection.filter.takes(name) {
            let tensor = of_member(file, &member, name, selection);
            tensors.push(tensor.with_context(|| format!("tensor {name}"))?)?;
        }
    }
    Ok(tensors.tensors)
}

fn of_member(
    file: &Arc<Mapped>,
    member: &ZipFile<Rationed>,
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
