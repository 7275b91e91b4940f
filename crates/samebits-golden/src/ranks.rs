//! Two ranks on one machine, for an all-reduce.

use samebits::comm::{Communicator, Options};
use samebits::cuda::Gpu;
use samebits::{Cpu, DType, Reduction, Result};

use crate::{Machine, thirds};

/// The first rank is the machine's. The second is a CPU thread or, beside a GPU, another stream.
pub(crate) struct Ranks<'a> {
    machine: Machine<'a>,
    side_stream: Option<Gpu>,
    communicators: Vec<Communicator>,
}

impl<'a> Ranks<'a> {
    pub fn new(machine: Machine<'a>) -> Result<Self> {
        let (mut options, mut side_stream) =
            (Options::default().timeout(std::time::Duration::from_secs(60)), None);
        if let Machine::Gpu(gpu) = machine {
            let context = gpu.stream().context();
            options = options.gpu(context.ordinal());
            side_stream = Some(Gpu::from_stream(context.new_stream()?)?);
        }
        Ok(Self { machine, side_stream, communicators: Communicator::group(&[options; 2])? })
    }

    /// Each rank's sums of the first two [`thirds`].
    pub fn sums(&mut self, dtype: DType, codes: &[u64]) -> Result<Vec<u64>> {
        let sums = |machine: Machine, rank: &mut Communicator| {
            let own = thirds(codes)[rank.rank()];
            machine.run([(dtype, own)], [(dtype, own.len())], |[x], [mut out]| {
                rank.all_reduce_into(machine.device(), Reduction::Sum, &x, &mut out)?;
                rank.wait()
            })
        };
        let ((first, second), cpu) = (self.communicators.split_at_mut(1), Cpu::current());
        std::thread::scope(|scope| {
            let beside = scope.spawn(|| {
                sums(
                    self.side_stream.as_ref().map_or(Machine::Host(&cpu), Machine::Gpu),
                    &mut second[0],
                )
            });
            let own = sums(self.machine, &mut first[0])?;
            Ok([own, beside.join().expect("a rank does not panic")?].concat())
        })
    }
}
