"""Runs a language model forward and backward in samebits.torch.mode(), and in stock PyTorch.

Needs torch and transformers.
"""

import argparse
import contextlib
import statistics
import time
import warnings

import samebits.torch
import torch
from torch.nn.functional import cross_entropy
from transformers import AutoModelForCausalLM, AutoTokenizer

TEXT = "A sum that is rounded only once does not depend on the order of its terms. "


def step(model: torch.nn.Module, tokens: torch.Tensor, context) -> tuple[float, list[torch.Tensor]]:
    """The seconds that it took; and the loss, the logits and all gradients."""
    model.zero_grad()
    start = time.perf_counter()
    with context:
        logits = model(tokens).logits
        loss = cross_entropy(logits[:, :-1].flatten(0, 1), tokens[:, 1:].flatten())
        loss.backward()
    if tokens.is_cuda:
        torch.cuda.synchronize()
    seconds = time.perf_counter() - start
    gradients = torch.cat([parameter.grad.flatten() for parameter in model.parameters()])
    return seconds, [loss.detach(), logits.detach(), gradients]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", default="distilbert/distilgpt2", help="name or folder")
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--batch", type=int, default=2)
    parser.add_argument("--length", type=int, default=128)
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    if min(options.batch, options.length - 1, options.repeats) < 1:
        parser.error("--batch and --repeats must be at least 1, and --length at least 2")
    try:
        tokenizer = AutoTokenizer.from_pretrained(options.model)
        model = AutoModelForCausalLM.from_pretrained(options.model, use_kernels=False)
    except (OSError, ValueError) as error:
        raise SystemExit(f"cannot load {options.model}: {error}") from None
    model.to(options.device).eval()
    count = options.batch * options.length
    tokens = torch.tensor((tokenizer(TEXT).input_ids * count)[:count], device=options.device)
    tokens = tokens.view(options.batch, options.length)

    warnings.simplefilter("ignore", samebits.torch.NotCoveredWarning)
    stock_times, mode_times = [], []
    for _ in range(1 + options.repeats):
        seconds, expected = step(model, tokens, contextlib.nullcontext())
        stock_times.append(seconds)
        seconds, found = step(model, tokens, mode := samebits.torch.mode())
        mode_times.append(seconds)

    print(f"{options.model} on {options.device}, {options.batch} x {options.length} tokens\n")
    _, precise = step(model.double(), tokens, contextlib.nullcontext())
    print("Relative distance  mode to stock  mode to float64  stock to float64")
    rows = zip(["loss", "logits", "gradients"], found, expected, precise, strict=True)
    for name, ours, stock, best in rows:
        pairs = (ours, stock), (ours, best), (stock, best)
        print(
            f"{name:<15}",
            *(f"{(a - b).double().norm() / b.double().norm():16.1e}" for a, b in pairs),
        )
    stock, ours = (1e3 * statistics.median(times[1:]) for times in (stock_times, mode_times))
    print(f"\nOne step: {stock:.1f} ms stock, {ours:.1f} ms in the mode ({ours / stock:.2f}x)")
    print("\nNot covered, with the calls in one step:")
    for name, calls in mode.uncovered.most_common():
        print(f"  {name} {calls}")


if __name__ == "__main__":
    main()
