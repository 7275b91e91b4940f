//! Sharing one long row among threads. Each stage of the recipe runs on all of its parts at once.

use std::mem::MaybeUninit;
use std::ops::Range;
use std::sync::Mutex;

use samebits_core::rows::Total;
use samebits_kernels::launch::rows::Line;

use super::lines::{self, Block};
use super::stages::{FIRST_TOTAL, Notes, REST, Rows, SURVEY, Shared};
use super::tiles::Methods;
use super::unit::Working;
use super::values::Values;
use super::vectors::{Cut, LANES};
use super::{BYTES_PER_ELEMENT, Cpu, pieces};
use crate::Result;
use crate::cpu::with_room;
use crate::rows::{Function, RowsPlan};

/// Several for each thread, so that a late one delays little.
const PARTS_PER_THREAD: usize = 4;

/// Whether whole rows would leave most threads idle, and the recipe allows parts.
pub fn are_worthwhile(cpu: Cpu, plan: &RowsPlan) -> bool {
    2 * plan.rows.len() <= pieces::threads_for(cpu, plan.len.saturating_mul(BYTES_PER_ELEMENT))
        && plan.function != Function::LayerNorm
        && plan.lines.to_sum == 0
}

struct Part<F> {
    elements: Range<usize>,
    /// For when the input or the output is not used in place.
    copy: Values<F>,
    notes: MaybeUninit<Notes<F>>,
}

/// Gives each part what `merge` makes of one `note` of them all.
///
/// # Safety
///
/// All parts must have been surveyed.
unsafe fn share<F, T: Copy>(
    parts: &mut [Mutex<Part<F>>],
    note: fn(&mut Notes<F>) -> &mut T,
    merge: fn(T, T) -> T,
) {
    let notes = parts.iter_mut().map(|part| &mut part.get_mut().expect("no thread panics").notes);
    // SAFETY: the survey writes the notes.
    let notes: Vec<_> = notes.map(|notes| note(unsafe { notes.assume_init_mut() })).collect();
    let merged = notes.iter().map(|own| **own).reduce(merge).expect("there are parts");
    notes.into_iter().for_each(|own| *own = merged);
}

/// # Safety
///
/// The plan's arrays must be host memory, and [`are_worthwhile`] must hold.
pub unsafe fn run<F: Working>(
    cpu: Cpu,
    plan: &RowsPlan,
    shared: &Shared<F>,
    methods: &Methods<F>,
) -> Result<()> {
    let (level, is_single) = (cpu.simd.level(), plan.function == Function::LogSumExp);
    let reads_in_place = lines::is_in_place::<F>(plan.lines.input, plan.len);
    let writes_in_place = lines::is_in_place::<F>(plan.lines.output, plan.len) && !is_single;
    let threads = pieces::threads_for(cpu, plan.len.saturating_mul(BYTES_PER_ELEMENT));
    let count = PARTS_PER_THREAD * threads;
    let start =
        |part| if part < count { plan.len / count / LANES * LANES * part } else { plan.len };
    let mut parts = with_room(count)?;
    for elements in (0..count).map(|part| start(part)..start(part + 1)) {
        let copy = match reads_in_place && writes_in_place {
            true => Values::NONE,
            false => Values::reserved(elements.len())?,
        };
        parts.push(Mutex::new(Part { elements, copy, notes: MaybeUninit::uninit() }));
    }

    for ([input, output], _) in (0..plan.rows.strips(1)).map(|row| plan.rows.strip(1, row)) {
        let run_part = |part: &mut Part<F>, stage| {
            let Part { elements, copy, notes } = part;
            let block = |line: Line, address: usize, len| {
                let offset = line.stride * elements.start as i64;
                let first = Line { address: (address as u64).wrapping_add_signed(offset), ..line };
                Block { first, len, step: 0, lines: 1 }
            };
            let from = block(plan.lines.input, input, elements.len());
            let to = block(plan.lines.output, output, if is_single { 1 } else { elements.len() });
            let own = Shared {
                settings: shared.settings,
                cut: Cut::new(elements.len()),
                weight: shared.weight.get(elements.clone()).unwrap_or_default(),
                bias: &[],
            };
            // SAFETY: as the caller promises. A part is longer than a vector, only this thread has
            // it, and its stages come in order.
            unsafe {
                if stage == SURVEY {
                    copy.fill_room(F::of(0.0));
                    if !reads_in_place {
                        lines::read(level, from, copy);
                    }
                }
                let copied = copy.as_mut_ptr();
                let rows =
                    [(reads_in_place, from), (writes_in_place, to)].map(|(in_place, own)| {
                        let first =
                            std::ptr::with_exposed_provenance_mut(own.first.address as usize);
                        Rows { first: if in_place { first } else { copied }, step: 0 }
                    });
                (methods.staged)(
                    level,
                    &own,
                    rows,
                    1,
                    (stage..stage + 1, std::slice::from_mut(notes)),
                );
                if stage == REST && !writes_in_place {
                    lines::write(level, to, copy);
                }
            }
        };
        let run_stage = |parts: &[Mutex<Part<F>>], stage| {
            pieces::for_each(
                cpu,
                parts.len(),
                plan.len.div_ceil(count) * BYTES_PER_ELEMENT,
                |numbers| {
                    for part in &parts[numbers] {
                        run_part(&mut part.lock().expect("no thread panics"), stage);
                    }
                },
            );
        };
        run_stage(&parts, SURVEY);
        // SAFETY: they have just been surveyed.
        unsafe {
            share(&mut parts, |notes| &mut notes.findings, methods.merge);
            run_stage(&parts, FIRST_TOTAL);
            share(&mut parts, |notes| &mut notes.first_total, Total::plus);
        }
        run_stage(&parts[..if is_single { 1 } else { count }], REST);
    }
    Ok(())
}
