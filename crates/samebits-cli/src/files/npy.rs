//! NumPy's `.npy` headers.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::io::Read;
use std::str::FromStr;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use ndarray_npy::npy::header::{self, Header as Literal};
use samebits::inspect::Shape;
use samebits::{DType, Encoding};
use wildmatch::WildMatch;

use super::Mapped;
use super::tensor::{Storage, Tensor, checked_len};
use crate::arguments::Selection;

/// NumPy refuses longer headers too.
const MAX_HEADER_BYTES: usize = 10_000;
/// The magic string, the version and the longest form of the header's length.
const PREAMBLE_BYTES: usize = 12;
const REMEMBERED_HEADERS: usize = 32;

/// The value of a `--dtype`: what void elements of its size are, in tensors with a matching name.
#[derive(Clone)]
pub struct VoidType {
    names: WildMatch,
    dtype: DType,
}

impl FromStr for VoidType {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (pattern, name) = text.rsplit_once('=').unwrap_or(("*", text));
        let all = || Vec::from_iter(DType::ALL.iter().map(|dtype| dtype.name())).join(", ");
        let dtype = DType::from_name(name).ok_or_else(|| format!("the types are {}", all()))?;
        if dtype == DType::Bool {
            return Err("NumPy never saves bool as a void type: uint8 shows the bytes".into());
        }
        Ok(Self { names: WildMatch::new(pattern), dtype })
    }
}

pub struct Header {
    pub dtype: DType,
    pub shape: Box<[usize]>,
    pub storage: Storage,
    /// Where the elements start.
    pub bytes: usize,
}

pub fn of_file(file: &Arc<Mapped>, name: &str, selection: &Selection) -> Result<Tensor> {
    let size = file.bytes().len();
    let Header { dtype, shape, storage, bytes } =
        Header::read(file.bytes(), size as u64, name, selection)?;
    Ok(Tensor { name: name.into(), dtype, shape, storage, file: file.clone(), range: bytes..size })
}

impl Header {
    /// Reads the header of an `.npy` file of `size` bytes, and checks that it accounts for them all.
    pub fn read(input: impl Read, size: u64, name: &str, selection: &Selection) -> Result<Self> {
        let text = header_text(input)?;
        let literal = parse(&text)?;
        let descr = literal.type_descriptor.as_string().context(STRUCTURED)?;
        let (dtype, shape) = (
            dtype_of(descr, &selection.filter.full_name(name), &selection.void_types)?,
            literal.shape,
        );

        let len = checked_len(dtype, &shape)?;
        let (needed, present) =
            ((len * dtype.size()) as u64, size.saturating_sub(text.len() as u64));
        let sizes = || {
            format!(
                "{dtype} {} takes {needed} bytes, and {present} follow the header",
                Shape(&shape)
            )
        };
        ensure!(present >= needed && size >= text.len() as u64, "it is cut short: {}", sizes());
        ensure!(present == needed, "it holds more than one array: {}", sizes());

        let has_two_axes = len > 0 && shape.iter().filter(|&&len| len > 1).count() > 1;
        let storage = Storage {
            is_column_major: literal.layout == header::Layout::Fortran && has_two_axes,
            is_big_endian: descr.starts_with('>') && dtype.size() > 1,
            ..Storage::default()
        };
        Ok(Self { dtype, shape: shape.into(), storage, bytes: text.len() })
    }
}

/// Parsing takes longer than reading a small tensor, and a checkpoint repeats a few headers.
fn parse(text: &[u8]) -> Result<Literal> {
    thread_local!(static RECENT: RefCell<VecDeque<(Vec<u8>, Literal)>> = RefCell::default());
    RECENT.with_borrow_mut(|recent| {
        if let Some((_, literal)) = recent.iter().find(|(own, _)| own == text) {
            return Ok(literal.clone());
        }
        let literal = Literal::from_reader(&mut &text[..]).map_err(|error| {
            // A syntax error goes on with a picture of its place.
            let error = error.to_string();
            let (cause, _) = error.split_once("-->").unwrap_or((&error, ""));
            anyhow!("its header is not valid: {}", cause.trim_end_matches([' ', ':']))
        })?;
        recent.push_front((text.into(), literal.clone()));
        recent.truncate(REMEMBERED_HEADERS);
        Ok(literal)
    })
}

const STRUCTURED: &str = "it has a structured dtype: save each field as an array of its own";

/// The bytes up to the elements, in a state that is safe to give to the parser.
fn header_text(mut input: impl Read) -> Result<Vec<u8>> {
    const UNREADABLE: &str = "its header is cut short or damaged";
    let mut text = vec![0; PREAMBLE_BYTES];
    input.read_exact(&mut text).context(UNREADABLE)?;
    ensure!(text.starts_with(b"\x93NUMPY"), "it is not an .npy array");
    let start = match text[6] {
        1 => PREAMBLE_BYTES - 2,
        2 | 3 => PREAMBLE_BYTES,
        major => bail!("it has the unknown .npy version {major}.{}", text[7]),
    };
    let len = text[8..start].iter().rfold(0, |len, &byte| len << 8 | usize::from(byte));
    ensure!(
        len <= MAX_HEADER_BYTES,
        "its header claims {len} bytes, and the limit is {MAX_HEADER_BYTES}"
    );
    text.resize(PREAMBLE_BYTES.max(start + len), 0);
    input.read_exact(&mut text[PREAMBLE_BYTES..]).context(UNREADABLE)?;

    // The parser's time doubles with each level of brackets. A plain type's header has two pairs.
    let brackets = text[start..].iter().filter(|byte| b"{([".contains(byte)).count();
    if brackets > 8 {
        bail!(if text[start..].contains(&b'[') { STRUCTURED } else { UNREADABLE });
    }
    // Python 2 wrote long integers as `3L`.
    for at in start + 1..text.len() {
        if text[at] == b'L' && text[at - 1].is_ascii_digit() {
            text[at] = b' ';
        }
    }
    Ok(text)
}

fn dtype_of(descr: &str, name: &str, void_types: &[VoidType]) -> Result<DType> {
    let code = descr.strip_prefix(['<', '>', '|', '=']).unwrap_or(descr);
    let (kind, size) = code.split_at_checked(1).unwrap_or_default();
    let encoded = |encoding| DType::ALL.iter().copied().find(|dtype| dtype.encoding() == encoding);
    let dtype = match (kind, size.parse::<u32>().unwrap_or(0)) {
        ("b", 1) => Some(DType::Bool),
        ("i", size) => encoded(Encoding::Signed(size)),
        ("u", size) => encoded(Encoding::Unsigned(size)),
        ("f", 8) => Some(DType::F64),
        ("f", 4) => Some(DType::F32),
        ("f", 2) => Some(DType::F16),
        // Of the types of ml_dtypes, only this one calls itself a float.
        ("f", 1) => Some(DType::F8E5M2),
        ("V", size @ (1 | 2)) => {
            let fits =
                |void: &&VoidType| void.dtype.size() == size as usize && void.names.matches(name);
            let example = if size == 2 { DType::BF16 } else { DType::F8E4M3Fn };
            Some(void_types.iter().find(fits).map(|void| void.dtype).with_context(|| {
                format!(
                    "it has the void dtype {descr}, as ml_dtypes saves its types: name the {size}-byte type that it is, as in --dtype {example}"
                )
            })?)
        }
        ("O", _) => bail!(
            "it holds pickled objects, which can run code when they are loaded. If you trust it, convert it in \
             Python: np.save(new_path, np.load(path, allow_pickle=True).astype('float64'))"
        ),
        ("c", _) => bail!("it has the complex dtype {descr}: save x.view(x.real.dtype) instead"),
        _ => None,
    };
    dtype.with_context(|| format!("it has the dtype {descr}, which samebits does not support"))
}
