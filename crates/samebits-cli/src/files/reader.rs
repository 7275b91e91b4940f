//! Decoding a tensor a piece at a time.

use std::io::{Read, Write};
use std::ops::Range;

use anyhow::{Context, Result, ensure};
use flate2::bufread::DeflateDecoder;
use memmap2::Mmap;
use samebits::inspect::Source;
use samebits::{Cpu, DType, View};

use super::tensor::{Member, Tensor};

pub struct Reader<'a> {
    tensor: &'a Tensor,
    input: Input<'a>,
}

enum Input<'a> {
    Mapped(&'a [u8]),
    Deflated(Inflater<'a>),
    /// A deflated tensor in column-major order, which cannot be read as it comes, in a temporary file.
    Spilled(Mmap),
}

impl<'a> Reader<'a> {
    pub fn new(tensor: &'a Tensor) -> Result<Self> {
        Ok(Self { tensor, input: Input::open(tensor).with_context(|| origin(tensor))? })
    }

    /// The elements at `positions`, which must be the next of [`Tensor::pieces`].
    pub fn read<'b>(
        &'b mut self,
        cpu: Cpu,
        positions: Range<usize>,
        buffer: &'b mut Vec<u8>,
    ) -> Result<&'b [u8]> {
        let tensor = self.tensor;
        let piece = self.decode(cpu, positions, buffer)?;
        if !tensor.storage.is_packed {
            check_width(tensor.dtype, piece).with_context(|| origin(tensor))?;
        }
        Ok(piece)
    }

    fn decode<'b>(
        &'b mut self,
        cpu: Cpu,
        positions: Range<usize>,
        buffer: &'b mut Vec<u8>,
    ) -> Result<&'b [u8]> {
        let (tensor, size) = (self.tensor, self.tensor.dtype.size());
        let (storage, bytes) = (tensor.storage, positions.start * size..positions.end * size);
        let len = bytes.len();
        match &mut self.input {
            Input::Deflated(inflater) => {
                inflater.fill(room(buffer, len)).with_context(|| origin(tensor))?
            }
            Input::Spilled(all) => transpose(cpu, tensor, all, positions, buffer)?,
            Input::Mapped(all) if storage.is_column_major => {
                transpose(cpu, tensor, all, positions, buffer)?
            }
            Input::Mapped(all) if storage.is_packed => {
                let pairs = room(buffer, len).as_chunks_mut().0.iter_mut();
                for (pair, &byte) in pairs.zip(&all[bytes.start / 2..]) {
                    *pair = [byte & 0xF, byte >> 4];
                }
            }
            Input::Mapped(all) if storage.is_big_endian => {
                room(buffer, len).copy_from_slice(&all[bytes])
            }
            Input::Mapped(all) => return Ok(&all[bytes]),
        }
        let piece = &mut buffer[..len];
        if storage.is_big_endian {
            swap_bytes(size, piece);
        }
        Ok(piece)
    }
}

fn origin(tensor: &Tensor) -> String {
    format!("{}: tensor {}", tensor.file.path.display(), tensor.name)
}

/// Spare bits are never compared, so a `--dtype` that is too narrow would hide differences.
fn check_width(dtype: DType, piece: &[u8]) -> Result<()> {
    if let Some(bits) = dtype.format().map(|format| format.bits()).filter(|&bits| bits < 8) {
        ensure!(
            piece.iter().fold(0, |all, byte| all | byte) >> bits == 0,
            "its elements have more than the {bits} bits of {dtype}: name another type with --dtype"
        );
    }
    Ok(())
}

fn room(buffer: &mut Vec<u8>, len: usize) -> &mut [u8] {
    if buffer.len() < len {
        *buffer = vec![0; len];
    }
    &mut buffer[..len]
}

fn swap_bytes(size: usize, piece: &mut [u8]) {
    fn each<const N: usize>(piece: &mut [u8], swap: impl Fn([u8; N]) -> [u8; N]) {
        piece.as_chunks_mut().0.iter_mut().for_each(|element| *element = swap(*element));
    }
    match size {
        2 => each(piece, |bytes| u16::from_be_bytes(bytes).to_le_bytes()),
        4 => each(piece, |bytes| u32::from_be_bytes(bytes).to_le_bytes()),
        _ => each(piece, |bytes| u64::from_be_bytes(bytes).to_le_bytes()),
    }
}

/// Copies `positions` of the column-major elements in `all` to the start of `buffer`.
fn transpose(
    cpu: Cpu,
    tensor: &Tensor,
    all: &[u8],
    positions: Range<usize>,
    buffer: &mut Vec<u8>,
) -> Result<()> {
    let strides = tensor
        .shape
        .iter()
        .scan(1, |step, &len| Some(std::mem::replace(step, *step * len as isize)));
    let view =
        View::from_bytes(all, tensor.dtype)?.strided(0, &tensor.shape, &Vec::from_iter(strides))?;
    Source::from(view).read(cpu, positions, buffer)?;
    Ok(())
}

fn check_crc(member: Member, actual: u32) -> Result<()> {
    ensure!(actual == member.crc32, "its data is damaged: the archive has another checksum for it");
    Ok(())
}

impl<'a> Input<'a> {
    fn open(tensor: &'a Tensor) -> Result<Self> {
        let stored = tensor.stored_bytes();
        let Some(member) = tensor.storage.member else { return Ok(Self::Mapped(stored)) };
        if !member.is_deflated {
            check_crc(member, crc32fast::hash(stored))?;
            return Ok(Self::Mapped(&stored[member.header_bytes as usize..]));
        }
        let left = member.header_bytes as usize + tensor.bytes();
        let mut inflater = Inflater {
            stream: DeflateDecoder::new(stored),
            crc: crc32fast::Hasher::new(),
            member,
            left,
        };
        inflater.fill(&mut vec![0; member.header_bytes as usize])?;
        match tensor.storage.is_column_major {
            true => inflater.spill().map(Self::Spilled),
            false => Ok(Self::Deflated(inflater)),
        }
    }
}

struct Inflater<'a> {
    stream: DeflateDecoder<&'a [u8]>,
    crc: crc32fast::Hasher,
    member: Member,
    left: usize,
}

impl Inflater<'_> {
    /// Reads the next bytes, and with the last ones checks them all.
    fn fill(&mut self, bytes: &mut [u8]) -> Result<()> {
        const DAMAGED: &str = "its compressed data is damaged";
        self.stream.read_exact(bytes).context(DAMAGED)?;
        self.crc.update(bytes);
        self.left -= bytes.len();
        if self.left == 0 {
            ensure!(self.stream.read(&mut [0]).context(DAMAGED)? == 0, "{DAMAGED}: it is too long");
            check_crc(self.member, self.crc.clone().finalize())?;
        }
        Ok(())
    }

    fn spill(mut self) -> Result<Mmap> {
        let failure = || {
            format!("cannot unpack it in {}, which TMPDIR chooses", std::env::temp_dir().display())
        };
        let (mut file, mut buffer) =
            (tempfile::tempfile().with_context(failure)?, vec![0; self.left.min(1 << 18)]);
        while self.left > 0 {
            let len = self.left.min(buffer.len());
            self.fill(&mut buffer[..len])?;
            file.write_all(&buffer[..len]).with_context(failure)?;
        }
        // SAFETY: the file has no name, so nothing else can change it.
        unsafe { Mmap::map(&file) }.with_context(failure)
    }
}
