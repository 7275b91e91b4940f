"""All-reduce on process groups, over both transports. Starting ranks is slow, so each does much."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path
from unittest import mock

import pytest
import ranks
import samebits as sb

torch = pytest.importorskip("torch")
dist = pytest.importorskip("torch.distributed")
sbd = pytest.importorskip("samebits.torch.distributed")
backend = pytest.importorskip("samebits.torch._backend")
transports = pytest.importorskip("samebits.torch._transports")


def join(rank, size, folder, library="gloo"):
    dist.init_process_group(library, f"file://{folder}/store", rank=rank, world_size=size)


def bits(x):
    return x.cpu().contiguous().view(-1).view(torch.uint8).tolist()


def uses_shared_memory(group):
    return any(sbd._OF_GROUPS[group or dist.group.WORLD]._communicators.values())


def check_results(device, group=None):
    rank, size = dist.get_rank(group), dist.get_world_size(group)
    torch.manual_seed(0)
    for dtype in [torch.float64, torch.bfloat16, torch.float8_e4m3fn, torch.int16, torch.bool]:
        for shape in [(), (0,), (1,), (37, 50)]:
            stack = (torch.randn(size, *shape) * 50).relu().neg().to(dtype).to(device)
            for op in ["sum", "min", "max", *["mean"] * dtype.is_floating_point]:
                x = stack[rank].clone()
                x = x.t().contiguous().t() if rank else x
                sbd.all_reduce(x, op, group)
                name = "max" if (dtype, op) == (torch.bool, "sum") else op
                keywords = {"dtype": dtype} if name in ("sum", "mean") else {}
                assert bits(x) == bits(getattr(sb, name)(stack, axis=0, **keywords)), (dtype, op)
    data = torch.randn(100, 7, device=device)
    sums = sb.Accumulator("float32", 7).add(data.tensor_split(size)[rank], axis=0)
    sbd.all_reduce(sums, group=group)
    assert bits(sums.mean()) == bits(sb.mean(data, axis=0))
    sbd.wait(group)


def check_the_hook(device):
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(30, 40), torch.nn.Linear(40, 5)).to(device)
    batches, parameters = torch.randn(dist.get_world_size(), 8, 30), list(model.parameters())
    of_ranks = [torch.autograd.grad(model(x).sum(), parameters) for x in batches.to(device)]
    parallel = torch.nn.parallel.DistributedDataParallel(model, bucket_cap_mb=0.001)
    parallel.register_comm_hook(None, sbd.all_reduce_hook)
    for _ in range(2):
        model.zero_grad()
        parallel(batches[dist.get_rank()].to(device)).sum().backward()
        for parameter, *gradients in zip(parameters, *of_ranks, strict=True):
            assert bits(parameter.grad) == bits(sb.mean(torch.stack(gradients), axis=0))


def check_errors(device):
    x = torch.ones(3, device=device)
    with pytest.raises(TypeError, match="mean takes floats"):
        sbd.all_reduce(x.int(), "mean")
    with pytest.raises(ValueError, match="may overlap"):
        sbd.all_reduce(x[:1].expand(3))
    with pytest.raises(ValueError, match="gradient"):
        sbd.all_reduce(x.clone().requires_grad_())
    with pytest.raises(TypeError, match="op is"):
        sbd.all_reduce(x, dist.ReduceOp.SUM)
    with pytest.raises(
        sb.CommunicatorError, match=r"of 3 float32, but .* 2 float32|2 float32, but"
    ):
        [sbd.all_reduce(x[: 2 if dist.get_rank() == 1 else 3]), sbd.wait()]
    with pytest.raises(sb.CommunicatorError, match="takes no more calls"):
        sbd.all_reduce(x)


def check_a_step_that_does_not_end(group):
    """The next call would pair with the other ranks' unfinished one."""
    sbd.configure(group, timeout=2, shared_memory=False)
    x, is_interrupted = torch.ones(4), dist.get_rank() == 0
    move = mock.Mock(side_effect=KeyboardInterrupt) if is_interrupted else dist.all_to_all_single
    with (
        mock.patch.object(dist, "all_to_all_single", move),
        pytest.raises(KeyboardInterrupt if is_interrupted else sb.CommunicatorError),
    ):
        sbd.all_reduce(x, group=group)
    sbd.configure(group)
    with pytest.raises(sb.CommunicatorError, match="a new process group is needed"):
        sbd.all_reduce(x, group=group)
    assert x.tolist() == [1] * 4
    dist.barrier()
    if is_interrupted:
        # This ends the others' step, so that they can exit.
        dist.all_to_all_single(*torch.zeros(2, 3, 8, dtype=torch.uint8), group=group)


def use_then_kill(name, rank, size, folder, device):
    join(rank, size, folder)
    backend._PIECE_BYTES = 4096
    for shared_memory in [True, False]:
        sbd.configure(shared_memory=shared_memory)
        check_results(device)
        check_the_hook(device)
        check_errors(device)
        assert uses_shared_memory(None) == shared_memory

    pair = dist.new_group([0, 2])
    if rank == 1:
        with pytest.warns(UserWarning, match="not in the group"):
            sbd.all_reduce(torch.ones(1), group=pair)
    else:
        with mock.patch.object(transports, "_machine", return_value=rank):
            check_results(device, pair)
        assert not uses_shared_memory(pair)
        sbd.configure(pair)
        refusing = mock.Mock(side_effect=sb.PeerAccessError, _MAX_RANKS=size)
        with mock.patch.object(sb, "Communicator", refusing):
            check_results(device, pair)

    check_a_step_that_does_not_end(dist.new_group())
    groups, x, messages = [dist.new_group(), dist.new_group()], torch.ones(5, device=device), []
    for group, shared_memory in zip(groups, [True, False], strict=True):
        sbd.configure(group, timeout=20, shared_memory=shared_memory)
        sbd.all_reduce(x, group=group)
        sbd.wait(group)
    dist.barrier()
    if rank == 1:
        time.sleep(0.5)
        os.kill(os.getpid(), signal.SIGKILL)
    for group in groups:
        with pytest.raises(sb.CommunicatorError) as raised:
            [sbd.all_reduce(x, group=group), sbd.wait(group)]
        messages.append(str(raised.value))
    return messages


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_both_transports_and_a_killed_rank(tmp_path, device):
    first, killed, last = ranks.run(use_then_kill, 3, str(tmp_path), device)
    assert killed == -signal.SIGKILL
    for over_memory, over_gloo in (first, last):
        assert over_memory.endswith("rank 1 exited, or closed the communicator")
        assert "a rank has gone, or has stalled for 20 s" in over_gloo


def use_nccl(name, rank, size, folder):
    join(rank, size, folder, "nccl")
    for shared_memory in [True, False]:
        sbd.configure(shared_memory=shared_memory)
        check_results("cuda")
        check_the_hook("cuda")
        x, graph = torch.zeros(1000, device="cuda"), torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            sbd.all_reduce(x)
        x.view(torch.int32).fill_(-1)
        graph.replay()
        assert (x.view(torch.int32) == 0x7FFFFFFF).all()
        del graph
    dist.destroy_process_group()
    return "done"


@pytest.mark.gpu
def test_nccl_with_one_rank(tmp_path):
    assert ranks.run(use_nccl, 1, str(tmp_path)) == ["done"]


def test_without_a_process_group():
    with pytest.raises(ValueError, match="init_process_group"):
        sbd.all_reduce(torch.ones(1))


def test_the_example_prints_one_digest_for_every_world_size():
    example, digests = Path(__file__).parents[2] / "examples/sharded_sum.py", {}
    for size in range(1, 5):
        launcher = ["torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
        command = [sys.executable, "-m", *launcher, f"--nproc-per-node={size}", example]
        environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
        printed = subprocess.check_output(command, text=True, env=environment, timeout=300)
        for line in printed.splitlines():
            digest, method = line.split(maxsplit=1)
            digests.setdefault(method, []).append(digest)
    ours = digests["samebits over shared memory"] + digests["samebits over Gloo"]
    assert (len(ours), len(set(ours))) == (8, 1)
    assert len(set(digests["PyTorch"])) > 1
