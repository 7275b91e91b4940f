//! Checking and planning a communicator's calls.

use samebits_core::collective::{Exchange, MAX_RANKS, Report};

use super::Communicator;
use crate::device::{self, Arrays, Plan};
use crate::exchange::ExchangePlan;
use crate::staging::Staged;
use crate::{
    Accumulator, Collective, Cpu, DType, Device, Element, Error, Layout, Place, Reduction, Result,
    View, ViewMut,
};

impl Communicator {
    /// Replaces `values` by their sum, mean, minimum or maximum over the ranks.
    pub fn all_reduce_slice<T: Element>(
        &mut self,
        operation: Reduction,
        values: &mut [T],
    ) -> Result<()> {
        self.all_reduce(&Cpu::current(), operation, &mut values.into())
    }

    /// Merges the accumulators of all ranks, without rounding. An error leaves this one as it was.
    pub fn all_reduce_accumulator(&mut self, accumulator: &mut Accumulator) -> Result<()> {
        let merged =
            accumulator.all_reduce_by(|operation, words| self.all_reduce_slice(operation, words));
        if let Err(Error::Collective(failure)) = &merged {
            self.own_failure = Some(failure.clone());
        }
        merged
    }

    /// Like [`Communicator::all_reduce_into`], in place.
    pub fn all_reduce(
        &mut self,
        device: &(impl Device + ?Sized),
        operation: Reduction,
        x: &mut ViewMut,
    ) -> Result<()> {
        // SAFETY: the output is a `ViewMut`.
        unsafe { self.reduce(device, operation, x.view(), x.view()) }
    }

    /// Writes the sum, mean, minimum or maximum of the ranks' `x` to `out`, of that type and shape.
    /// Elements pair up in row-major order. Sums of integers wrap, and that of booleans is their "or".
    ///
    /// A GPU call returns once it is queued, and can be captured in a graph. If it then fails, it
    /// writes NaN, and the next call or [`Communicator::wait`] returns the error. A call on a type without
    /// NaN waits, unless it is captured or another rank is in this process; it then writes all ones.
    pub fn all_reduce_into(
        &mut self,
        device: &(impl Device + ?Sized),
        operation: Reduction,
        x: &View,
        out: &mut ViewMut,
    ) -> Result<()> {
        // SAFETY: the output is a `ViewMut`.
        unsafe { self.reduce(device, operation, x, out.view()) }
    }

    /// # Safety
    ///
    /// `out` must be that of a `ViewMut`.
    unsafe fn reduce(
        &mut self,
        device: &(impl Device + ?Sized),
        operation: Reduction,
        x: &View,
        out: &View,
    ) -> Result<()> {
        self.check_process()?;
        self.failure().map_or(Ok(()), |failure| Err(Error::EarlierCollective(failure)))?;
        let (dtype, len) = (x.dtype(), x.layout().len());
        let collective = Collective::new(operation, dtype, len)?;
        out.check_type("all_reduce", dtype)?;
        out.check_shape(x.layout().shape())?;
        device::check_places(device, [("x", x), ("out", out)].into_iter())?;
        let serves = |queue| self.gpu.as_ref().is_some_and(|gpu| gpu.peers.serves(queue));
        if !device.queue().is_none_or(serves) {
            return Err(Error::OtherGpu { place: x.place() });
        }

        // SAFETY: the plan is made from these views and the communicator's memory, and writes all of
        // the output or fails.
        unsafe {
            let source = Staged::input(device, x)?.in_row_major(device)?;
            let input = source.view();
            let apart: &[_] = if input.address() == out.address() { &[] } else { &[input] };
            let target = Staged::output(device, out, apart)?.in_row_major(device)?;
            let plan = Plan::Exchange(self.plan(collective, input, target.view()));
            let Some((queue, gpu)) = device.queue().zip(self.gpu.as_mut()) else {
                self.run_on_host(device, &plan, input, target.view())?;
                return target.finish(device);
            };
            let is_queued = gpu.peers.in_order(queue, || {
                device::run(device, &plan, &[("x", input)], &[("out", target.view())])?;
                target.finish(device)
            })?;
            let has_nan = dtype.format().is_some_and(|format| format.nan().is_some());
            if is_queued && !has_nan && gpu.is_alone { self.wait() } else { Ok(()) }
        }
    }

    fn plan(&self, collective: Collective, input: &View, output: &View) -> ExchangePlan {
        let mut workspaces = [0; MAX_RANKS];
        let geometry = match self.gpu.as_ref().filter(|_| input.place() != Place::Host) {
            Some(gpu) => {
                workspaces
                    .iter_mut()
                    .zip(gpu.peers.workspaces())
                    .for_each(|(place, own)| *place = own);
                gpu.geometry
            }
            None => {
                let start = self.memory.as_mut_ptr().expose_provenance() as u64;
                workspaces = std::array::from_fn(|rank| {
                    start + rank as u64 * self.geometry.workspace_bytes()
                });
                self.geometry
            }
        };
        let exchange = Exchange {
            geometry,
            rank: self.rank,
            schedule: geometry.schedule((input.layout().len() * input.dtype().size()) as u64),
            header: collective.header(),
            status: self.status().as_ptr().expose_provenance() as u64,
            timeout: self
                .options
                .timeout
                .as_nanos()
                .div_ceil(1_000_000)
                .min(Report::MAX_TIMEOUT.into()) as u64,
        };
        let (input, output, is_interrupted) =
            (input.address(), output.address(), self.options.is_interrupted);
        ExchangePlan { exchange, collective, input, output, workspaces, is_interrupted }
    }

    /// # Safety
    ///
    /// `plan` must be this communicator's for the two arrays, in host memory.
    unsafe fn run_on_host(
        &self,
        device: &(impl Device + ?Sized),
        plan: &Plan,
        input: &View,
        output: &View,
    ) -> Result<()> {
        // SAFETY: the views only tell an emulator what memory the plan uses.
        unsafe {
            let bytes = |start, len| {
                View::from_raw_parts(start, DType::U8, Layout::vector(len, 1), Place::Host)
            };
            let workspaces = bytes(self.memory.as_ptr(), self.memory.len());
            let status = bytes(self.status().as_ptr().cast(), size_of_val(self.status()));
            let outputs = [("out", output), ("workspaces", &workspaces), ("status", &status)];
            device.run(plan, &Arrays { inputs: &[("x", input)], outputs: &outputs })?;
        }
        self.failure().map_or(Ok(()), |failure| Err(Error::Collective(failure)))
    }
}
