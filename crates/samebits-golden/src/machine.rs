//! Moving vectors of codes to a device and back.

use samebits::cuda::Gpu;
use samebits::{DType, Device, Result, View, ViewMut};

/// A device, with a way to its memory.
#[derive(Clone, Copy)]
pub enum Machine<'a> {
    /// One that works on host memory.
    Host(&'a dyn Device),
    /// A GPU.
    Gpu(&'a Gpu),
}

/// What outputs hold before a call, so that one which writes nothing cannot pass.
const UNWRITTEN: u8 = 0xA5;

pub fn to_bytes(dtype: DType, codes: &[u64]) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(codes.len() * dtype.size());
    codes.iter().for_each(|code| bytes.extend_from_slice(&code.to_le_bytes()[..dtype.size()]));
    bytes
}

/// `make` of each item, unless one fails.
fn try_map<T, R, const N: usize>(
    items: [T; N],
    make: impl FnMut(T) -> Result<R>,
) -> Result<[R; N]> {
    let made = items.into_iter().map(make).collect::<Result<Vec<_>>>()?;
    Ok(made.try_into().ok().expect("one for each item"))
}

impl<'a> Machine<'a> {
    pub(crate) fn device(self) -> &'a dyn Device {
        match self {
            Self::Host(device) => device,
            Self::Gpu(gpu) => gpu,
        }
    }

    /// Gives `call` the `inputs`, and vectors with the types and lengths of `outputs`. Returns the
    /// codes of those, one vector after the other.
    pub(crate) fn run<const I: usize, const O: usize>(
        self,
        inputs: [(DType, &[u64]); I],
        outputs: [(DType, usize); O],
        call: impl FnOnce([View; I], [ViewMut; O]) -> Result<()>,
    ) -> Result<Vec<u64>> {
        let given = inputs.map(|(dtype, codes)| to_bytes(dtype, codes));
        let mut written = outputs.map(|(dtype, len)| vec![UNWRITTEN; len * dtype.size()]);
        let typed_call = |given: [View; I], written: [ViewMut; O]| {
            let mut dtypes =
                inputs.iter().map(|input| input.0).chain(outputs.map(|output| output.0));
            let mut next = || dtypes.next().expect("a type for each vector");
            let given = try_map(given, |bytes| bytes.reinterpret(next()))?;
            call(given, try_map(written, |bytes| bytes.reinterpret(next()))?)
        };
        match self {
            Self::Host(_) => typed_call(
                given.each_ref().map(|bytes| bytes[..].into()),
                written.each_mut().map(|bytes| (&mut bytes[..]).into()),
            )?,
            Self::Gpu(gpu) => {
                let given = try_map(given, |bytes| gpu.upload(&bytes))?;
                let mut buffers = try_map(written, |bytes| gpu.upload(&bytes))?;
                {
                    let given = try_map(given.each_ref(), |buffer| gpu.borrow(buffer))?;
                    let mut loans = try_map(buffers.each_mut(), |buffer| gpu.borrow_mut(buffer))?;
                    typed_call(
                        given.each_ref().map(|loan| loan.view()),
                        loans.each_mut().map(|loan| loan.view_mut()),
                    )?;
                }
                written = try_map(buffers, |buffer| buffer.to_vec())?;
            }
        }
        let elements =
            written.iter().zip(outputs).flat_map(|(bytes, (dtype, _))| bytes.chunks(dtype.size()));
        Ok(elements
            .map(|bytes| bytes.iter().rfold(0, |code, &byte| code << 8 | u64::from(byte)))
            .collect())
    }
}
