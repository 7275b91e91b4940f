//! `.safetensors` headers.

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use safetensors::Dtype;
use safetensors::tensor::{Metadata, TensorInfo};
use samebits::DType;
use serde_json::value::RawValue;

use super::keyed::Keyed;
use super::tensor::{Storage, Tensor, checked_len};
use super::{Bounded, MAX_LISTING_BYTES, Mapped, check_count};
use crate::arguments::Selection;

/// This bounds the memory that parsing a shape takes.
const MAX_ENTRY_BYTES: usize = 4 << 10;

pub fn tensors(file: &Arc<Mapped>, selection: &Selection) -> Result<Vec<Tensor>> {
    let (len, rest) =
        file.bytes().split_first_chunk().context("it is cut short before its header")?;
    let (len, present) = (u64::from_le_bytes(*len), rest.len() as u64);
    ensure!(
        len <= present,
        "it is cut short or damaged: its header claims {len} bytes, and {present} follow"
    );
    ensure!(
        len <= MAX_LISTING_BYTES as u64,
        "its header has {len} bytes, and the limit is {MAX_LISTING_BYTES}"
    );
    let (header, data) = rest.split_at(len as usize);
    let entries = entries(header)?;

    let (first, mut tensors) = (file.bytes().len() - data.len(), Bounded::default());
    let needed = entries.last().map_or(0, |(_, info)| info.data_offsets.1);
    for (name, info) in entries.iter().filter(|(name, _)| selection.filter.takes(name)) {
        let dtype =
            dtype_of(info.dtype).and_then(|dtype| checked_len(dtype, &info.shape).map(|_| dtype));
        let [start, end] =
            <[_; 2]>::from(info.data_offsets).map(|offset| first.saturating_add(offset));
        tensors.push(Tensor {
            name: name.as_str().into(),
            dtype: dtype.with_context(|| format!("tensor {name}"))?,
            shape: info.shape.as_slice().into(),
            storage: Storage { is_packed: info.dtype == Dtype::F4, ..Storage::default() },
            file: file.clone(),
            range: start..end,
        })?;
    }
    // This proves that the tensors fill `needed` bytes without a gap, each as its shape says.
    Metadata::new(None, entries).context("its header is inconsistent")?;
    let sizes = || format!("its tensors take {needed} bytes, and {} follow the header", data.len());
    ensure!(needed <= data.len(), "it is cut short: {}", sizes());
    ensure!(needed == data.len(), "it is too long: {}", sizes());
    Ok(tensors.sorted_by_name())
}

/// In the order of their data. Parsing each alone takes far less memory than the library's way, and
/// names the one that is wrong.
fn entries(header: &[u8]) -> Result<Vec<(String, TensorInfo)>> {
    let texts: Keyed<String, &RawValue> =
        serde_json::from_slice(header).context("its header is not valid JSON")?;
    let mut texts = texts.distinct()?;
    texts.remove("__metadata__");
    check_count(texts.len())?;
    let mut entries = Vec::with_capacity(texts.len());
    for (name, text) in texts {
        ensure!(
            text.get().len() <= MAX_ENTRY_BYTES,
            "tensor {name}: its entry has over {MAX_ENTRY_BYTES} bytes"
        );
        let info: TensorInfo = serde_json::from_str(text.get())
            .with_context(|| format!("tensor {name}: its entry is not valid"))?;
        entries.push((name, info));
    }
    entries.sort_unstable_by_key(|(_, info)| info.data_offsets);
    Ok(entries)
}

fn dtype_of(dtype: Dtype) -> Result<DType> {
    Ok(match dtype {
        Dtype::BOOL => DType::Bool,
        Dtype::I8 => DType::I8,
        Dtype::I16 => DType::I16,
        Dtype::I32 => DType::I32,
        Dtype::I64 => DType::I64,
        Dtype::U8 => DType::U8,
        Dtype::U16 => DType::U16,
        Dtype::U32 => DType::U32,
        Dtype::U64 => DType::U64,
        Dtype::F64 => DType::F64,
        Dtype::F32 => DType::F32,
        Dtype::F16 => DType::F16,
        Dtype::BF16 => DType::BF16,
        Dtype::F8_E4M3 => DType::F8E4M3Fn,
        Dtype::F8_E5M2 => DType::F8E5M2,
        Dtype::F8_E4M3FNUZ => DType::F8E4M3Fnuz,
        Dtype::F8_E5M2FNUZ => DType::F8E5M2Fnuz,
        Dtype::F8_E8M0 => DType::F8E8M0Fnu,
        Dtype::F4 => DType::F4E2M1Fn,
        other => bail!(
            "it has the dtype {other}, which samebits does not read: leave it out with --exclude"
        ),
    })
}
