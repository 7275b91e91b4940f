//! Arrays in awkward layouts.

use samebits::{DType, Layout, Result, View, ViewMut};
use samebits_oracle::Random;

use crate::backend::{Backend, Memory, UNWRITTEN, to_codes};

/// Where an array's elements are in some bytes.
#[derive(Clone, Debug)]
pub struct Placed {
    pub dtype: DType,
    pub layout: Layout,
    /// The first byte of the element at index zero.
    pub start: usize,
}

impl Placed {
    /// `layout`, with its lowest element `margin` bytes in.
    pub fn new(dtype: DType, layout: Layout, margin: usize) -> Self {
        let start = margin + offsets(&layout).into_iter().min().map_or(0, isize::unsigned_abs);
        Self { dtype, layout, start }
    }

    pub fn contiguous(dtype: DType, shape: &[usize]) -> Self {
        Self::new(dtype, Layout::contiguous(shape, dtype.size()).unwrap(), 0)
    }

    /// Contiguous a third of the time. Otherwise sliced, stepped, reversed, transposed, misaligned
    /// and, unless it is to be `written`, broadcast.
    pub fn random(dtype: DType, shape: &[usize], written: bool, random: &mut Random) -> Self {
        let (size, mut order) = (dtype.size(), Vec::from_iter(0..shape.len()));
        if random.below(3) == 0 {
            return Self::contiguous(dtype, shape);
        }
        random.shuffle(&mut order);
        let (mut strides, mut step) =
            (vec![0; shape.len()], size as isize + isize::from(random.below(8) == 0));
        for axis in order {
            strides[axis] = step * random.pick(&[1, 1, 1, 1, -1, -1, 2, -3, isize::from(written)]);
            step = step
                .max(strides[axis].abs() * (shape[axis] + random.pick(&[0, 0, 1, 16])) as isize);
        }
        Self::new(dtype, Layout::new(shape, &strides).unwrap(), random.pick(&[0, 0, 0, size, 1]))
    }

    /// The bytes of each element, in row-major order.
    fn elements(&self) -> impl Iterator<Item = std::ops::Range<usize>> {
        offsets(&self.layout)
            .into_iter()
            .map(|offset| self.start.wrapping_add_signed(offset))
            .map(|first| first..first + self.dtype.size())
    }

    /// Enough bytes to hold the array, all `filler`.
    pub fn blank(&self, filler: u8) -> Vec<u8> {
        vec![
            filler;
            self.elements().map(|bytes| bytes.end).max().unwrap_or(self.start).next_multiple_of(8)
                + 16
        ]
    }

    pub fn store(&self, bytes: &mut [u8], codes: &[u64]) {
        self.elements().zip(codes).for_each(|(element, code)| {
            bytes[element].copy_from_slice(&code.to_le_bytes()[..self.dtype.size()])
        });
    }

    pub fn codes(&self, bytes: &[u8]) -> Vec<u64> {
        self.elements().map(|element| to_codes(self.dtype, &bytes[element])[0]).collect()
    }

    /// What the array holds after `codes` are stored, which differs where its elements overlap.
    pub fn stored(&self, codes: &[u64]) -> Vec<u64> {
        let mut bytes = self.blank(0);
        self.store(&mut bytes, codes);
        self.codes(&bytes)
    }

    /// Puts `codes` among bytes that are NaN as floats, and returns what the array then holds,
    /// which differs where its elements overlap.
    pub fn load(&self, backend: &Backend, codes: &[u64]) -> (Memory, Vec<u64>) {
        let mut bytes = self.blank(0xFF);
        self.store(&mut bytes, codes);
        (backend.load(&bytes), self.codes(&bytes))
    }

    pub fn view<'a>(&self, bytes: View<'a>) -> View<'a> {
        bytes.reinterpret(self.dtype).unwrap().with_layout(self.start, self.layout.clone()).unwrap()
    }

    pub fn view_mut<'a>(&self, bytes: ViewMut<'a>) -> ViewMut<'a> {
        bytes.reinterpret(self.dtype).unwrap().with_layout(self.start, self.layout.clone()).unwrap()
    }

    /// The codes that `call` writes. Checks that it writes nothing else, and nothing if it fails.
    pub fn output(
        &self,
        backend: &Backend,
        call: impl FnOnce(ViewMut) -> Result<()>,
    ) -> Result<Vec<u64>> {
        let mut expected = self.blank(UNWRITTEN);
        let mut memory = backend.load(&expected);
        let result = memory.write(|bytes| call(self.view_mut(bytes)));
        let bytes = memory.to_vec();
        let codes = self.codes(&bytes);
        if result.is_ok() {
            self.store(&mut expected, &codes);
        }
        assert!(
            bytes == expected,
            "{backend:?} wrote where it should not, in {self:?}: {result:?}"
        );
        result.map(|()| codes)
    }
}

/// The offset in bytes of each element, in row-major order.
pub fn offsets(layout: &Layout) -> Vec<isize> {
    layout.shape().iter().zip(layout.strides()).fold(vec![0], |offsets, (&len, &stride)| {
        offsets
            .iter()
            .flat_map(|offset| (0..len as isize).map(move |index| offset + index * stride))
            .collect()
    })
}

/// The row-major positions of each line along `axis` of an array of `shape`.
pub fn lines(shape: &[usize], axis: usize) -> impl Iterator<Item = Vec<usize>> {
    let [outer, inner] =
        [&shape[..axis], &shape[axis + 1..]].map(|lens| lens.iter().product::<usize>());
    let len = shape[axis];
    (0..outer * inner).map(move |line| {
        (0..len).map(|index| (line / inner * len + index) * inner + line % inner).collect()
    })
}

pub fn random_shape(random: &mut Random) -> Vec<usize> {
    let mut shape: Vec<usize> =
        (0..random.below(5)).map(|_| random.pick(&[1, 2, 2, 3, 3, 5])).collect();
    shape.extend((random.below(4) != 0).then(|| random.pick(&[0, 16, 32, 37, 700])));
    random.shuffle(&mut shape);
    shape
}
