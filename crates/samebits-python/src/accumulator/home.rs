//! Where an accumulator's sums are, and moving them.

use pyo3::prelude::*;
use pyo3::types::PyType;
use samebits::{Accumulator, DType, Layout, Place, View, ViewMut, Words};

use crate::array::Array;
use crate::call::queue;
use crate::errors::OrRaise;

pub enum Home {
    Host(Vec<i64>),
    /// In an array of the framework that `owner` is from.
    Gpu {
        #[expect(dead_code, reason = "it only keeps the memory alive")]
        owner: Py<PyAny>,
        address: usize,
        len: usize,
        place: Place,
    },
}

impl Words for Home {
    fn read<R>(&self, work: impl FnOnce(View) -> R) -> R {
        match *self {
            Self::Host(ref words) => words.read(work),
            Self::Gpu { address, len, place, .. } => {
                let layout = Layout::contiguous(&[len], 8).expect("it was allocated");
                // SAFETY: `owner` keeps that many words alive, and only the accumulator has it.
                work(unsafe {
                    View::from_raw_parts(
                        std::ptr::with_exposed_provenance(address),
                        DType::I64,
                        layout,
                        place,
                    )
                })
            }
        }
    }

    fn write<R>(&mut self, work: impl FnOnce(ViewMut) -> R) -> R {
        match self {
            Self::Host(words) => words.write(work),
            Self::Gpu { .. } => self.read(|view| {
                // SAFETY: as in `read`, and `self` is borrowed exclusively.
                work(unsafe { ViewMut::new(view) }.expect("a vector does not overlap itself"))
            }),
        }
    }
}

pub struct Sums {
    sums: Accumulator<Home>,
    /// The type of the latest input, and a small array of its kind on its device.
    kind: Option<(Py<PyType>, Py<PyAny>)>,
    /// How often the sums may have changed.
    pub updates: u64,
}

fn gpu_of(place: Place) -> Option<usize> {
    if let Place::Cuda { ordinal, .. } = place { Some(ordinal) } else { None }
}

impl Sums {
    pub fn new(sums: Accumulator) -> Self {
        Self { sums: sums.map_words(Home::Host), kind: None, updates: 0 }
    }

    pub fn has_kind(&self) -> bool {
        self.kind.is_some()
    }

    pub fn bytes(&self) -> usize {
        8 * self.sums.words().read(|words| words.layout().len())
    }

    /// An array of the kind that results have, on the device of the sums and its current stream.
    pub fn like<'py>(&self, py: Python<'py>) -> PyResult<Array<'py>> {
        match &self.kind {
            Some((_, like)) => Array::read(like.bind(py), "the accumulator"),
            None => {
                Array::read(numpy::PyArray1::<u8>::zeros(py, 1, false).as_any(), "the accumulator")
            }
        }
    }

    /// Whether the sums are on the device of `like`.
    pub fn is_beside(&self, like: &Array) -> bool {
        gpu_of(self.sums.words().read(|words| words.place())) == gpu_of(like.memory.place)
    }

    /// A copy of the sums, once the work that is queued for them has run.
    pub fn on_host(&self, py: Python<'_>) -> PyResult<Accumulator> {
        let mut words = samebits::cpu::with_room::<i64>(self.bytes() / 8).or_raise()?;
        match (self.sums.words(), self.like(py)?.memory.place) {
            (&Home::Gpu { address, len: len @ 1.., .. }, Place::Cuda { ordinal, stream }) => {
                words.resize(len, 0);
                let (queue, bytes) =
                    (queue(ordinal, stream)?, bytemuck::cast_slice_mut(&mut words));
                // SAFETY: the home holds that many bytes on that GPU.
                py.detach(|| unsafe { queue.download(address as u64, bytes) }).or_raise()?;
            }
            (Home::Host(own), _) => words.extend(own),
            _ => {}
        }
        Ok(self.sums.with_words(words))
    }

    /// Takes `new` sums of the same shape. On a GPU they keep their address, which a graph may hold.
    pub fn replace(&mut self, py: Python<'_>, new: Accumulator) -> PyResult<()> {
        if let (&Home::Gpu { address, len: 1.., .. }, Place::Cuda { ordinal, stream }) =
            (self.sums.words(), self.like(py)?.memory.place)
        {
            let (queue, bytes) = (queue(ordinal, stream)?, bytemuck::cast_slice(new.words()));
            // SAFETY: the home holds that many bytes on that GPU.
            py.detach(|| unsafe { queue.upload(bytes, address as u64) }).or_raise()?;
        }
        self.updates += 1;
        self.sums = match std::mem::replace(self.sums.words_mut(), Home::Host(Vec::new())) {
            Home::Host(_) => new.map_words(Home::Host),
            on_gpu => new.with_words(on_gpu),
        };
        Ok(())
    }

    /// A copy of the sums on the device of `like`.
    fn moved(&self, like: &Array) -> PyResult<Accumulator<Home>> {
        let (py, bytes) = (like.object.py(), self.bytes());
        let place @ Place::Cuda { ordinal, stream } = like.memory.place else {
            return Ok(self.on_host(py)?.map_words(Home::Host));
        };
        let (array, queue) = (like.row_major(&[bytes.max(1)], DType::U8)?, queue(ordinal, stream)?);
        let (address, copy) = (
            array.memory.address,
            (!self.sums.has_no_terms()).then(|| self.on_host(py)).transpose()?,
        );
        py.detach(|| match &copy {
            // SAFETY: the new array holds that many bytes.
            Some(copy) if bytes > 0 => unsafe {
                queue.upload(bytemuck::cast_slice(copy.words()), address as u64)
            },
            // SAFETY: as above. Clearing, unlike a copy, can be part of a graph.
            _ => unsafe { queue.clear(address as u64, bytes) },
        })
        .or_raise()?;
        Ok(self.sums.with_words(Home::Gpu {
            owner: array.object.unbind(),
            address,
            len: bytes / 8,
            place,
        }))
    }

    /// The sums, moved if need be, for work on the device and stream of `like`.
    pub fn beside(&mut self, like: &Array) -> PyResult<&mut Accumulator<Home>> {
        if !self.is_beside(like) {
            self.sums = self.moved(like)?;
            self.kind = Some(kind_of(like)?);
        }
        if let Home::Gpu { place, .. } = self.sums.words_mut() {
            *place = like.memory.place;
        }
        Ok(&mut self.sums)
    }

    /// Lets `change` work on the sums beside `like`, whose kind they take unless that fails.
    pub fn update(
        &mut self,
        like: &Array,
        change: impl FnOnce(&mut Accumulator<Home>) -> PyResult<()>,
    ) -> PyResult<()> {
        self.updates += 1;
        if self.is_beside(like)
            && self.kind.as_ref().is_some_and(|(class, _)| like.object.get_type().is(class))
        {
            return change(self.beside(like)?);
        }
        let kind = kind_of(like)?;
        if self.is_beside(like) {
            change(self.beside(like)?)?;
        } else {
            let mut sums = self.moved(like)?;
            change(&mut sums)?;
            self.sums = sums;
        }
        self.kind = Some(kind);
        Ok(())
    }
}

fn kind_of(like: &Array) -> PyResult<(Py<PyType>, Py<PyAny>)> {
    Ok((
        like.object.get_type().unbind(),
        like.row_major(&[1], DType::U8)?.into_result(like)?.unbind(),
    ))
}
