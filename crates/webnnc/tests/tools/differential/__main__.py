"""Writes random models as folders in ONNX's test layout: python -m differential DIR --cases N --seed S."""

import argparse
import itertools
import re
import warnings
from pathlib import Path

from onnx_cases import save

from . import elementwise, indexing, layers, movement, patterns, quantized, reductions, windows  # noqa: F401
from .net import RANKS, RECIPES, Net, Recipe, Tensor, Unsuited, require

ATTEMPTS = 500


def source(n: Net, first: Recipe) -> Tensor:
    dtype, shape = n.choice(first.dtypes), n.sizes(n.choice(first.ranks))
    limit = 120 if "int" in dtype and n.chance(0.3) else 4
    x = n.either(n.data(shape, dtype, -limit, limit), constant=0.08)
    if first.takes_empty and shape and n.chance(0.08):
        return n.op("Slice", x, starts=[1], ends=[1], axes=[n.randrange(x.rank)])
    return x


def draw(n: Net, first: Recipe) -> list[str]:
    """Builds a chain that starts with `first`, and returns the names of its recipes."""
    x, names = first.step(n, source(n, first)), [first.name]
    for _ in range(n.choice([0, 0, 1, 2, 3])):
        if n.chance(0.2):
            n.outputs.append(x)
        require(x.rank in RANKS)
        following = n.choice([each for each in RECIPES if each.takes(x)])
        x = following.step(n, x)
        names.append(following.name)
    n.outputs = list({y.name: y for y in [x, *n.outputs]}.values())
    require(all(y.is_well_conditioned() for y in n.outputs), "rounding decides the result")
    require(any(y.value.size for y in n.outputs), "every output is empty")
    return names


def write_case(root: Path, label: str, first: Recipe) -> None:
    for attempt in range(1, ATTEMPTS + 1):
        n = Net(f"{label} {attempt}")
        try:
            names = draw(n, first)
        except Unsuited as error:
            if attempt == ATTEMPTS:
                raise RuntimeError(f"{first.name} makes no model that onnxruntime runs") from error
            continue
        inputs, outputs = ({x.name: x.value for x in side} for side in (n.inputs, n.outputs))
        return save(root / "-".join([*names, label]), n.model(), inputs, outputs)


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
