//! Running a recipe on several rows in stages.
//!
//! Each step of a recipe waits for the last, so one short row would leave the CPU mostly idle. Here
//! all rows of a batch are surveyed, then all make their first total, and then all are finished.
//! Each stage runs the recipe from its start, and answers the earlier passes from notes.

use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::ops::Range;

use fearless_simd::{Level, Simd, dispatch};
use samebits_core::rows::{Digits, Findings, Float, Recipe, Row, Settings, Survey, Total, Unit};

use super::unit::{Host, Working};
use super::vectors::{self, Cut, LANES, load, store};

/// The most rows in a batch, and the bytes beyond which they would leave the first cache.
pub const BATCH: usize = 32;
const BATCH_BYTES: usize = 8 << 10;

pub const SURVEY: u8 = 0;
pub const FIRST_TOTAL: u8 = 1;
pub const REST: u8 = 2;

/// What all rows of a call share.
pub struct Shared<'a, F> {
    pub settings: Settings,
    pub cut: Cut<F>,
    /// Each is a row and at least a vector, unless the recipe does not take it.
    pub weight: &'a [F],
    pub bias: &'a [F],
}

/// Evenly spaced rows of adjacent values.
#[derive(Clone, Copy)]
pub struct Rows<F> {
    pub first: *mut F,
    /// The bytes from one to the next.
    pub step: isize,
}

impl<F> Rows<F> {
    #[inline(always)]
    fn at(self, row: usize) -> *mut F {
        self.first.wrapping_byte_offset(self.step * row as isize)
    }
}

/// What is known of a row between its stages.
#[derive(Clone)]
pub struct Notes<F> {
    /// Kept apart, since the next row's may overlap it.
    tail: [F; LANES],
    pub findings: Findings<F>,
    pub first_total: Total,
}

struct Staged<'a, S, R, F, const STAGE: u8> {
    simd: S,
    shared: &'a Shared<'a, F>,
    notes: &'a mut Notes<F>,
    source: *const F,
    /// Has the body from the first total on, and in the end the results.
    target: *mut F,
    /// Where the one result of a row goes.
    single: *mut F,
    has_totalled: bool,
    recipe: PhantomData<R>,
}

impl<S: Simd, R: Recipe, F: Working, const STAGE: u8> Staged<'_, S, R, F, STAGE> {
    #[inline(always)]
    fn total_with(
        &mut self,
        image: Option<impl Fn(F) -> F>,
        term: impl Fn(F, F) -> (F, Digits<F>),
    ) -> Option<Total> {
        let (simd, cut, tail) = (self.simd, &self.shared.cut, &mut self.notes.tail);
        // SAFETY: both have a body, and the first total has filled the target's before the rest.
        unsafe {
            if STAGE == SURVEY {
                None
            } else if STAGE == FIRST_TOTAL {
                self.notes.first_total =
                    vectors::total(simd, cut, (self.source, self.target), tail, image, term);
                None
            } else if R::HAS_FIXED_PASSES || !std::mem::replace(&mut self.has_totalled, true) {
                Some(self.notes.first_total)
            } else {
                Some(vectors::total(simd, cut, (self.target, self.target), tail, image, term))
            }
        }
    }

    /// Writes the results for `values`, which are the elements from `start` on.
    ///
    /// # Safety
    ///
    /// That must be where a vector of the row's [`Cut`] starts.
    #[inline(always)]
    unsafe fn write_vector(
        &self,
        mut values: [F; LANES],
        start: usize,
        result: &impl Fn(F, F, F) -> F,
    ) {
        let Shared { weight, bias, .. } = *self.shared;
        // SAFETY: the target has that vector, and so have the weight and the bias if they are taken.
        unsafe {
            let weights =
                if R::HAS_WEIGHT { load(weight.as_ptr().add(start)) } else { [F::of(1.0); LANES] };
            let biases =
                if R::ADDS_BIAS { load(bias.as_ptr().add(start)) } else { [F::of(-0.0); LANES] };
            for lane in 0..LANES {
                values[lane] =
                    Float::from_bits(result(values[lane], weights[lane], biases[lane]).code());
            }
            store(self.target.add(start), values);
        }
    }
}

impl<S: Simd, R: Recipe, F: Working, const STAGE: u8> Row<F> for Staged<'_, S, R, F, STAGE>
where
    Host: Unit<F>,
{
    type Unit = Host;
    const KEEPS: bool = true;

    #[inline(always)]
    fn survey<Y: Survey>(&mut self) -> Option<Findings<F>> {
        if STAGE > SURVEY {
            return Some(self.notes.findings);
        }
        let cut = &self.shared.cut;
        // SAFETY: the source has a body, which nothing writes in this stage.
        let body = unsafe { std::slice::from_raw_parts(self.source, cut.body * LANES) };
        self.notes.findings =
            vectors::survey::<Y, S, F::Native<S>>(self.simd, cut, body, &self.notes.tail);
        None
    }

    #[inline(always)]
    fn total(&mut self, term: impl Fn(F) -> (F, Digits<F>)) -> Option<Total> {
        self.total_with(
            None::<fn(F) -> F>,
            #[inline(always)]
            |x, _| term(x),
        )
    }

    #[inline(always)]
    fn total_of_images(
        &mut self,
        image: impl Fn(F) -> F,
        term: impl Fn(F, F) -> (F, Digits<F>),
    ) -> Option<Total> {
        self.total_with(Some(image), term)
    }

    #[inline(always)]
    fn any(&self, wanted: bool) -> bool {
        wanted
    }

    #[inline(always)]
    fn write(&mut self, result: impl Fn(F, F, F) -> F) {
        if STAGE < REST {
            return;
        }
        let cut = &self.shared.cut;
        // SAFETY: these are the vectors of the cut, and the first total has filled the body. The
        // instruction is empty.
        unsafe {
            for vector in 0..cut.body {
                // Else the compiler may give each lane a whole vector, and gather those.
                std::arch::asm!("", options(nomem, nostack, preserves_flags));
                self.write_vector(load(self.target.add(vector * LANES)), vector * LANES, &result);
            }
            self.write_vector(self.notes.tail, cut.tail, &result);
        }
    }

    #[inline(always)]
    fn write_one(&mut self, result: F) {
        // SAFETY: the caller of `run` has room for it.
        unsafe { self.single.write(result) };
    }
}

/// Some stages, and the notes of a batch.
pub type Work<'a, F> = (Range<u8>, &'a mut [MaybeUninit<Notes<F>>]);

/// Takes `count` rows through some stages, from `source` into `target`. Results that stand for a whole row lie side
/// by side at the start of that.
///
/// # Safety
///
/// The rows of `source` must be readable, and those of `target` writable and the same or apart.
/// Rows that are shorter than a vector must follow one another without gaps, and be followed by one.
/// Stages after the first need the notes of the earlier ones, and so at most one batch.
#[inline(never)]
pub unsafe fn run<R: Recipe, F: Working>(
    level: Level,
    shared: &Shared<F>,
    [source, target]: [Rows<F>; 2],
    count: usize,
    (stages, notes): Work<F>,
) where
    Host: Unit<F>,
{
    let batch =
        (BATCH_BYTES / ((shared.cut.body + 1) * LANES * size_of::<F>())).clamp(1, notes.len());
    dispatch!(level, simd => {
        // Copies are known not to change as results are written.
        let (shared, source, target) = (&Shared { ..*shared }, source, target);
        for first in (0..count).step_by(batch) {
            let notes = &mut notes[..batch.min(count - first)];
            macro_rules! stage {
                ($stage:ident, |$place:ident, $row:ident| $notes:expr) => {
                    let rows = if stages.contains(&$stage) { notes.len() } else { 0 };
                    for ($place, $row) in notes[..rows].iter_mut().zip(first..) {
                        let mut row = Staged::<_, R, F, $stage> {
                            simd,
                            shared,
                            notes: $notes,
                            source: source.at($row),
                            target: target.at($row),
                            single: target.first.wrapping_add($row),
                            has_totalled: false,
                            recipe: PhantomData,
                        };
                        R::run(&mut row, &shared.settings);
                    }
                };
            }
            // SAFETY: each row has a tail, and the first stage writes the notes that the others read.
            unsafe {
                stage!(SURVEY, |place, row| place.write(Notes {
                    tail: load(source.at(row).add(shared.cut.tail)),
                    findings: Findings::none(),
                    first_total: Total::default(),
                }));
                stage!(FIRST_TOTAL, |place, row| place.assume_init_mut());
                stage!(REST, |place, row| place.assume_init_mut());
            }
        }
    });
}
