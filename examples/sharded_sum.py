"""Sums a dataset that is shared between ranks, and prints a digest that no world size changes.

torchrun --standalone --nproc-per-node 3 examples/sharded_sum.py
"""

import hashlib

import samebits as sb
import samebits.torch.distributed as sbd
import torch
import torch.distributed as dist

ROWS, FEATURES = 6000, 500


def dataset() -> torch.Tensor:
    """Integers scaled by powers of two, which are the same values on every machine."""
    generator = torch.Generator().manual_seed(0)
    digits = torch.randint(-(2**23), 2**23, (ROWS, FEATURES), generator=generator)
    return digits.float() * 2 ** torch.randint(0, 20, digits.shape, generator=generator)


def digest(x: torch.Tensor) -> str:
    return hashlib.sha256(x.numpy().tobytes()).hexdigest()[:16]


def main() -> None:
    dist.init_process_group("gloo")
    shard = dataset().tensor_split(dist.get_world_size())[dist.get_rank()]
    lines = []
    for transport, shared_memory in [("shared memory", True), ("Gloo", False)]:
        sbd.configure(shared_memory=shared_memory)
        sums = sb.Accumulator("float32", FEATURES).add(shard, axis=0)
        sbd.all_reduce(sums)
        lines.append(f"{digest(sums.sum())}  samebits over {transport}")
    rounded = shard.sum(0)
    dist.all_reduce(rounded)
    lines.append(f"{digest(rounded)}  PyTorch")
    if dist.get_rank() == 0:
        print("\n".join(lines))
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
