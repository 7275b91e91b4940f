"""Sums each tensor of a model in several ways, with samebits and with PyTorch.

Needs torch and safetensors, and huggingface_hub for a model that is not on disk.
"""

import argparse
from pathlib import Path

import samebits as sb
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file


def weights_file(model: str) -> Path:
    path = Path(model)
    if path.exists() or path.suffix == ".safetensors":
        return path / "model.safetensors" if path.is_dir() else path
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download(model, "model.safetensors"))


def bits_of_each_way(library, tensor: torch.Tensor, all_threads: int) -> list[int]:
    """On one thread, on all, shuffled, and on the GPU if there is one."""
    shuffled = tensor.flatten()[torch.randperm(tensor.numel())]
    ways = [(1, tensor), (all_threads, tensor), (all_threads, shuffled)]
    if torch.cuda.is_available():
        ways.append((all_threads, tensor.cuda()))
    found = []
    for threads, values in ways:
        library.set_num_threads(threads)
        total = library.sum(values).cpu().reshape(1)
        found.append(int.from_bytes(bytes(total.view(torch.uint8).tolist()), "little"))
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "model",
        nargs="?",
        default="sentence-transformers/all-MiniLM-L6-v2",
        help="a .safetensors file, its folder, or a model's name on Hugging Face",
    )
    model = parser.parse_args().model
    try:
        tensors = load_file(weights_file(model))
    except (OSError, SafetensorError, ValueError) as error:
        raise SystemExit(f"cannot read {model}: {error}") from None

    threads, unstable = sb.get_num_threads(), {"samebits": 0, "torch": 0}
    torch.manual_seed(0)
    gpu = ", GPU" if torch.cuda.is_available() else ""
    print(f"The bits of each sum: 1 thread, {threads} threads, shuffled{gpu}\n")
    for name, tensor in tensors.items():
        print(f"{name!r} {tuple(tensor.shape)} sums to {sb.sum(tensor).item()}")
        # PyTorch does not sum 8-bit floats.
        narrow = tensor.is_floating_point() and tensor.itemsize == 1
        for library in [sb] if narrow else [sb, torch]:
            found = bits_of_each_way(library, tensor, threads)
            unstable[library.__name__] += len(set(found)) > 1
            print(f"  {library.__name__:<9}", *(f"{bits:08x}" for bits in found))
    print()
    for library, count in unstable.items():
        print(f"{library}: the bits vary for {count} of {len(tensors)} tensors")


if __name__ == "__main__":
    main()
