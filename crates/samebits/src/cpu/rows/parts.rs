//! Cutting one long row into parts, which threads share. Each stage of the recipe runs on all at once.
//!
//! A row that is not worked on in its output needs a copy. If that would be large, the row is
//! *streamed*: each stage reads its parts again, into a thread's cache.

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

/// The elements in a part of a streamed row, roughly.
const STREAMED_PART: usize = 4096;
/// Fresh memory for a longer row takes more time than reading it again. With a result for each
/// element, that also means computing each term twice.
const LONGEST_COPY: [usize; 2] = [1 << 19, 1 << 22];

fn is_streamed<F: Working>(plan: &RowsPlan) -> bool {
    match plan.function {
        Function::LogSumExp => plan.len > LONGEST_COPY[0],
        _ => plan.len > LONGEST_COPY[1] && !lines::is_in_place::<F>(plan.lines.output, plan.len),
    }
}

/// Whether whole rows would leave most threads idle or be too long to copy, and the recipe allows parts.
pub fn are_worthwhile<F: Working>(cpu: Cpu, plan: &RowsPlan) -> bool {
    let threads = pieces::threads_for(cpu, plan.len.saturating_mul(BYTES_PER_ELEMENT));
    let is_adjacent = plan.lines.input.stride == plan.lines.input.storage.size() as i64;
    (2 * plan.rows.len() <= threads || (is_adjacent && is_streamed::<F>(plan)))
        && plan.function != Function::LayerNorm
        && plan.lines.to_sum == 0
}

/// Room for a part of a streamed row, which may have up to two more vectors, and for a spare one.
#[repr(align(64))]
struct Streamed<F>([F; STREAMED_PART + 3 * LANES]);

struct Part<F> {
    elements: Range<usize>,
    /// For when the input or the output is not used in place, unless the row is streamed.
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
    let mut for_each = |visit: &mut dyn FnMut(&mut T)| {
        for part in &mut *parts {
            let notes = &mut part.get_mut().expect("no thread panics").notes;
            // SAFETY: the survey writes the notes.
            visit(note(unsafe { notes.assume_init_mut() }));
        }
    };
    let mut merged = None;
    for_each(&mut |own| merged = Some(merged.map_or(*own, |earlier| merge(earlier, *own))));
    for_each(&mut |own| *own = merged.expect("there are parts"));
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
    let is_streamed = is_streamed::<F>(plan);
    let count =
        if is_streamed { plan.len.div_ceil(STREAMED_PART) } else { PARTS_PER_THREAD * threads };
    let start =
        |part| if part < count { plan.len / LANES * part / count * LANES } else { plan.len };
    let mut parts = with_room(count)?;
    for elements in (0..count).map(|part| start(part)..start(part + 1)) {
        let copy = match is_streamed || (reads_in_place && writes_in_place) {
            true => Values::NONE,
            false => Values::reserved(elements.len())?,
        };
        parts.push(Mutex::new(Part { elements, copy, notes: MaybeUninit::uninit() }));
    }

    for ([input, output], _) in (0..plan.rows.strips(1)).map(|row| plan.rows.strip(1, row)) {
        let run_part = |part: &mut Part<F>, buffer: Option<&mut Streamed<F>>, stage| {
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
                copy.fill_room(F::of(0.0));
                let copy = buffer.map_or(&mut copy[..], |buffer| &mut buffer.0);
                if (stage == SURVEY || is_streamed) && !reads_in_place {
                    lines::read(level, from, copy);
                }
                let copied = copy.as_mut_ptr();
                let rows =
                    [(reads_in_place, from), (writes_in_place, to)].map(|(in_place, own)| {
                        let first =
                            std::ptr::with_exposed_provenance_mut(own.first.address as usize);
                        Rows { first: if in_place { first } else { copied }, step: 0 }
                    });
                let run = |stage: u8, notes: &mut MaybeUninit<Notes<F>>| {
                    let work = (stage..stage + 1, std::slice::from_mut(notes));
                    (methods.staged)(level, &own, rows, 1, work)
                };
                if stage == REST && is_streamed {
                    // This brings back the terms that the first total left in the copy.
                    run(FIRST_TOTAL, &mut MaybeUninit::new(notes.assume_init_ref().clone()));
                }
                run(stage, notes);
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
                    let mut buffer = is_streamed.then(|| Streamed([F::of(0.0); _]));
                    for part in &parts[numbers] {
                        run_part(
                            &mut part.lock().expect("no thread panics"),
                            buffer.as_mut(),
                            stage,
                        );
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
