"""Writes random models as folders in ONNX's test layout: python -m differential DIR --cases N --seed S."""

import argparse
import contextlib
import itertools
import re
import warnings
from collections.abc import Iterator
from pathlib import Path

from onnx_cases import save

from . import dynamic, elementwise, indexing, layers, movement, patterns, quantized, reductions, windows  # noqa: F401
from .net import RANKS, RECIPES, Net, Recipe, Tensor, Unsuited, require

ATTEMPTS = 500
SIZE_ATTEMPTS = 4


def source(n: Net, first: Recipe) -> Tensor:
    dtype, shape = n.choice(first.dtypes), n.sizes(n.choice(first.ranks))
    limit = 120 if "int" in dtype and n.chance(0.3) else 4
    x = n.either(n.data(shape, dtype, -limit, limit), constant=0.08)
    if first.takes_empty and shape and n.chance(0.08):
        return n.op("Slice", x, starts=[1], ends=[1], axes=[n.randrange(x.rank)])
    return x


def draw(n: Net, first: Recipe) -> list[Recipe]:
    """Builds a chain that starts with `first`, and returns its recipes."""
    x, chain = first.step(n, source(n, first)), [first]
    for _ in range(n.choice([0, 0, 1, 2, 3])):
        if n.chance(0.2):
            n.outputs.append(x)
        require(x.rank in RANKS)
        following = n.choice([each for each in RECIPES if each.takes(x)])
        x = following.step(n, x)
        chain.append(following)
    n.outputs = list({y.name: y for y in [x, *n.outputs]}.values())
    require(all(y.is_well_conditioned() for y in n.outputs), "rounding decides the result")
    require(any(y.value.size for y in n.outputs), "every output is empty")
    return chain


def other_runs(n: Net, takes_empty: bool) -> Iterator[tuple[list[Tensor], list[Tensor]]]:
    """The model at larger sizes, at smaller ones and at larger ones again, where onnxruntime takes them."""
    opened = sorted({size for x in n.inputs if not x.redraw for size in x.shape if size in n.open_sizes})
    if not opened and not n.is_dynamic:
        return
    for grows in (True, False, True):
        for _ in range(SIZE_ATTEMPTS):
            # A constant may fit only the first size, so most attempts change just some.
            sizes = {
                size: size + n.randint(1, 9) if grows else n.randint(0 if takes_empty else 1, size)
                for size in n.some(opened, least=min(len(opened), 1))
            }
            with contextlib.suppress(Unsuited):
                inputs, outputs = n.rerun(sizes, takes_empty)
                require(all(y.is_well_conditioned() for y in outputs))
                yield inputs, outputs
                break


def write_case(root: Path, label: str, first: Recipe) -> None:
    for attempt in range(1, ATTEMPTS + 1):
        n = Net(f"{label} {attempt}")
        try:
            chain = draw(n, first)
        except Unsuited as error:
            if attempt == ATTEMPTS:
                raise RuntimeError(f"{first.name} makes no model that onnxruntime runs") from error
            continue
        n.is_dynamic |= any(each.is_dynamic for each in chain)
        folder = root / "-".join([*(each.name for each in chain), label, *["dynamic"] * n.is_dynamic])
        runs = [(n.inputs, n.outputs), *other_runs(n, all(each.takes_empty for each in chain))]
        for number, run in enumerate(runs):
            inputs, outputs = ({x.name: x.value for x in side} for side in run)
            save(folder, n.model(), inputs, outputs, number)
        return


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--cases", type=int, required=True)
    parser.add_argument("--seed", type=int, required=True)
    parser.add_argument("--only", default="", help="a regular expression for the recipe that each chain starts with")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    firsts = [each for each in RECIPES if re.search(arguments.only, each.name)]
    for index, first in zip(range(arguments.cases), itertools.cycle(firsts)):
        write_case(arguments.folder, f"{arguments.seed}.{index}", first)


main()
