//! Running an operation where its arrays are.

use pyo3::prelude::*;
use samebits::cuda::{Allocator, Queue, Scratch};
use samebits::{Cpu, Device, Error, Place};

use crate::array::Array;
use crate::errors::OrRaise;
use crate::frameworks::Framework;

/// Less work than this takes less time than getting the GIL back can.
pub const ELEMENTS_TO_RELEASE_THE_GIL: usize = 1 << 14;

/// The stream of a GPU array.
pub fn queue(ordinal: usize, stream: usize) -> PyResult<Queue<'static>> {
    // SAFETY: streams in a `Place` are the default one or a framework's current one.
    unsafe { Queue::from_raw(ordinal, stream as _) }.or_raise()
}

/// Runs `work`, which covers about `elements` elements, on the device and stream of `x`.
pub fn run(
    x: &Array,
    elements: usize,
    work: impl FnOnce(&dyn Device) -> samebits::Result<()> + Send,
) -> PyResult<()> {
    let py = x.object.py();
    match x.memory.place {
        Place::Host if elements < ELEMENTS_TO_RELEASE_THE_GIL => work(&Cpu::current()),
        Place::Host => py.detach(|| work(&Cpu::current())),
        Place::Cuda { ordinal, stream } => {
            let allocator = FrameworkAllocator {
                framework: x.framework,
                like: x.object.as_unbound(),
                place: x.memory.place,
            };
            let queue = queue(ordinal, stream)?.with_allocator(&allocator);
            py.detach(|| work(&queue))
        }
    }
    .or_raise()
}

struct FrameworkAllocator<'a> {
    framework: &'static dyn Framework,
    like: &'a Py<PyAny>,
    place: Place,
}

// SAFETY: `Framework::scratch` promises the same.
unsafe impl Allocator for FrameworkAllocator<'_> {
    fn allocate(&self, bytes: usize, capturing: bool) -> samebits::Result<Option<Scratch>> {
        let scratch = Python::attach(|py| {
            let array = self.framework.scratch(self.like.bind(py), self.place, bytes, capturing)?;
            PyResult::Ok(array.map(|array| {
                Scratch::new(array.memory.address as u64, Released(Some(array.object.unbind())))
            }))
        });
        scratch.map_err(|error| Error::Allocator(Box::new(error)))
    }
}

/// Gives an object up at once, where a bare `Py` dropped without the GIL waits for the next call.
struct Released(Option<Py<PyAny>>);

impl Drop for Released {
    fn drop(&mut self) {
        Python::attach(|_| self.0.take());
    }
}
