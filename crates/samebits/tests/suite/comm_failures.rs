//! Ranks that stall, go, disagree or never meet.

use std::sync::Barrier;
use std::time::Duration;

use samebits::comm::{Communicator, Options};
use samebits::{Cpu, DType, Error, Failure, Reduction};

use crate::backend::{Backend, UNWRITTEN, to_codes};
use crate::comm::{on_ranks, options, reduced};

on_every_backend!(a_stalled_rank, a_rank_that_has_gone, ranks_that_disagree);

const BRIEF: Duration = Duration::from_millis(100);
/// Of `f32`: for one shot in two channels, and for two shots.
const LENS: [usize; 2] = [600, 3000];

/// Why a call fails. Checks that it leaves no result, and that the next is refused.
fn failure(
    rank: &mut Communicator,
    backend: &Backend,
    (operation, dtype, len): (Reduction, DType, usize),
) -> Failure {
    let x = backend.zeros(len * dtype.size());
    let mut out = backend.load(&vec![UNWRITTEN; len * dtype.size()]);
    let mut call = |rank: &mut Communicator| {
        x.read(|x| {
            out.write(|out| {
                rank.all_reduce_into(
                    backend.device(),
                    operation,
                    &x.reinterpret(dtype)?,
                    &mut out.reinterpret(dtype)?,
                )
            })
        })
    };
    let Err(Error::Collective(failure)) = call(rank).and_then(|()| rank.wait()) else {
        panic!("no failure")
    };
    assert!(matches!(call(rank), Err(Error::EarlierCollective(earlier)) if earlier == failure));
    let expected = match (backend, dtype.format()) {
        (Backend::Cpu(_), _) => to_codes(dtype, &[UNWRITTEN; 8])[0],
        (_, Some(format)) => format.nan().unwrap(),
        (_, None) => dtype.encoding().used_bits(),
    };
    assert_eq!(to_codes(dtype, &out.to_vec()), vec![expected; len]);
    failure
}

fn a_stalled_rank(backend: &Backend) {
    for len in LENS {
        let (patient, have_failed) = (options(backend).geometry(2, 8), Barrier::new(3));
        let failures =
            on_ranks(backend, &[patient, patient.timeout(10 * BRIEF), patient], |rank, backend| {
                let is_late = rank.rank() == 2;
                is_late.then(|| have_failed.wait());
                let failure = failure(rank, backend, (Reduction::Sum, DType::F32, len));
                (!is_late).then(|| have_failed.wait());
                failure
            });
        // The others hear of it long before their own time is up, and the late one gets no result.
        assert_eq!(
            failures,
            vec![Failure::Stalled { waiter: 1, ranks: vec![2], timeout: 10 * BRIEF }; 3]
        );
    }
}

fn a_rank_that_has_gone(backend: &Backend) {
    for len in LENS {
        let mut ranks = Communicator::group(&[options(backend).geometry(2, 8); 2]).unwrap();
        ranks.pop();
        let failure = failure(&mut ranks[0], backend, (Reduction::Max, DType::I32, len));
        assert_eq!(failure.to_string(), "rank 1 exited, or closed the communicator");
    }
}

fn ranks_that_disagree(backend: &Backend) {
    let usual = (Reduction::Sum, DType::F32, LENS[0]);
    for (odd, described) in [
        ((Reduction::Max, DType::F32, LENS[0]), "max of 600 float32"),
        ((Reduction::Sum, DType::I32, LENS[0]), "sum of 600 int32"),
        ((Reduction::Sum, DType::F32, LENS[1]), "sum of 3000 float32"),
        ((Reduction::Sum, DType::F32, 0), "sum of 0 float32"),
    ] {
        let messages = on_ranks(backend, &[options(backend).geometry(3, 8); 3], |rank, backend| {
            assert_eq!(reduced(rank, backend, Reduction::Sum, DType::U8, &[2]).unwrap(), [6]);
            failure(rank, backend, if rank.rank() == 1 { odd } else { usual }).to_string()
        });
        let first =
            format!("rank 0 asked for the sum of 600 float32, but rank 1 for the {described}");
        let last =
            format!("rank 1 asked for the {described}, but rank 2 for the sum of 600 float32");
        assert_eq!(messages, [first.clone(), first, last]);
    }
}

#[test]
fn an_interrupted_rank_tells_the_others() {
    let (backend, patient) = (Backend::Cpu(Cpu::default()), Options::default());
    thread_local!(static IS_INTERRUPTED: std::cell::Cell<bool> = const { std::cell::Cell::new(false) });
    let mut ranks =
        Communicator::group(&[patient.interrupted_by(|| IS_INTERRUPTED.get()), patient]).unwrap();
    IS_INTERRUPTED.set(true);
    for rank in &mut ranks {
        assert_eq!(
            failure(rank, &backend, (Reduction::Sum, DType::F32, 1)),
            Failure::Interrupted { rank: 0 }
        );
    }
}

#[test]
fn bad_arguments_leave_the_communicator_usable() {
    let rank = &mut Communicator::group(&[Options::default()]).unwrap()[0];
    let mut message =
        |operation| rank.all_reduce_slice(operation, &mut [1_i32]).unwrap_err().to_string();
    assert_eq!(message(Reduction::Mean), "an all-reduce's mean takes floats, not int32");
    assert_eq!(
        message(Reduction::Var),
        "op cannot be \"var\": it must be one of sum, mean, min, max"
    );
    let (x, cpu) = ([1.0_f32, 2.0], Cpu::default());
    let mut into = |mut out| rank.all_reduce_into(&cpu, Reduction::Sum, &x[..].into(), &mut out);
    let (mut wide, mut short, mut out) = ([0.0_f64; 2], [0.0_f32; 1], [0.0_f32; 2]);
    assert!(matches!(into((&mut wide[..]).into()), Err(Error::OutputType { .. })));
    assert!(matches!(into((&mut short[..]).into()), Err(Error::OutputShape { .. })));
    into((&mut out[..]).into()).unwrap();
    assert_eq!(out, x);
}

/// What goes wrong for each `(rank, size)` that joins at once.
fn problems(test: &str, timeout: Duration, ranks: &[(usize, usize)]) -> Vec<String> {
    let name = &format!("{test}-{}", std::process::id());
    let join = |rank, size| match Communicator::join(
        name,
        rank,
        size,
        &Options::default().timeout(timeout),
    ) {
        Err(Error::Join { problem, .. }) => problem,
        other => format!("{other:?}"),
    };
    std::thread::scope(|scope| {
        let threads: Vec<_> =
            ranks.iter().map(|&(rank, size)| scope.spawn(move || join(rank, size))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

#[test]
fn joining_names_what_is_wrong() {
    let long = Duration::from_secs(20);
    assert_eq!(problems("alone", BRIEF, &[(1, 2)]), ["rank 1 waited 100ms for rank 0"]);
    assert_eq!(problems("leader", BRIEF, &[(0, 3)]), ["rank 0 waited 100ms for ranks 1, 2"]);
    assert!(
        problems("missing", 10 * BRIEF, &[(0, 3), (1, 3)])
            .iter()
            .all(|problem| problem.ends_with("1s for rank 2"))
    );
    assert_eq!(problems("twice", long, &[(0, 3), (1, 3), (1, 3)]), ["two claim to be rank 1"; 3]);
    for problem in problems("sizes", long, &[(0, 2), (1, 3)]) {
        assert!(
            problem.starts_with("rank 0 has size 2") && problem.contains("but rank 1 has size 3"),
            "{problem}"
        );
    }
    assert!(
        problems("leaders", 10 * BRIEF, &[(0, 2); 2])
            .contains(&"another rank 0 is waiting under that name".into())
    );

    let refusal = |name: &str, rank, size| {
        Communicator::join(name, rank, size, &Options::default()).unwrap_err().to_string()
    };
    assert_eq!(refusal("x", 0, 17), "size cannot be \"17\": it must be from 1 to 16");
    assert_eq!(refusal("x", 2, 2), "rank cannot be \"2\": it must be from 0 to 1");
    assert!(refusal(&"x".repeat(81), 0, 1).ends_with("it must be at most 80 bytes long"));
}

#[test]
fn a_name_serves_one_communicator_after_another() {
    let name = &format!("again-{}", std::process::id());
    std::thread::scope(|scope| {
        for rank in 0..3 {
            scope.spawn(move || {
                for turn in 0..20 {
                    let mut values = [turn];
                    let mut communicator =
                        Communicator::join(name, rank, 3, &Options::default()).unwrap();
                    communicator.all_reduce_slice(Reduction::Sum, &mut values).unwrap();
                    assert_eq!(values, [3 * turn]);
                }
            });
        }
    });
}
