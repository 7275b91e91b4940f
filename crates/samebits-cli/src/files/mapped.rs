//! A file's bytes, without a copy on the heap.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use memmap2::Mmap;

const UNMAPPABLE: &str =
    "cannot map it into memory (on Linux, vm.max_map_count limits the number of files)";

pub struct Mapped {
    pub path: PathBuf,
    map: Mmap,
}

impl Mapped {
    pub fn open(path: &Path) -> Result<Arc<Self>> {
        // Opening a pipe could wait for ever.
        ensure!(
            fs::metadata(path)?.is_file(),
            "it is not a regular file: save the data to one first"
        );
        // SAFETY: the manual asks that no file change while it is read; no lock could ensure that.
        let map = unsafe { Mmap::map(&File::open(path)?) }.context(UNMAPPABLE)?;
        Ok(Arc::new(Self { path: path.into(), map }))
    }

    pub fn bytes(&self) -> &[u8] {
        &self.map
    }
}
