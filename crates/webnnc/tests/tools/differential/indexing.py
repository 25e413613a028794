"""Gathering and scattering."""

import numpy as np

from .net import ANY, FLOATS, INDICES, NUMBERS, Net, Tensor, at_least, recipe


def positions(n: Net, shape: list[int], size: int, dtype: str = "int64") -> np.ndarray:
    return n.data(shape, dtype, -size if n.opset >= 11 else 0, size - 1)


def reduction(n: Net, x: Tensor) -> str | None:
    known = [None, None] + ["add", "mul"] * (n.opset >= 16) + ["max", "min"] * (n.opset >= 18)
    return n.choice(known) if x.dtype in NUMBERS else None


@recipe(ANY, at_least(1))
def gather(n: Net, x: Tensor) -> Tensor:
    axis, shape = n.axis(x.rank), n.ints(n.randint(0, 3), 1, 3)
    return n.op("Gather", x, n.either(positions(n, shape, x.shape[axis], n.choice(INDICES))), axis=axis)


@recipe(ANY, at_least(1))
def gather_elements(n: Net, x: Tensor) -> Tensor:
    axis, shape = n.axis(x.rank), [n.choice([size, n.randint(1, size)]) for size in x.shape]
    shape[axis] = n.randint(1, 5)
    return n.op("GatherElements", x, n.either(positions(n, shape, x.shape[axis], n.choice(INDICES))), axis=axis)


@recipe(ANY, at_least(1))
def gather_nd(n: Net, x: Tensor) -> Tensor:
    batch = n.choice([0, n.randrange(x.rank)]) if n.opset >= 12 else 0
    shape, sizes = x.shape[:batch] + n.ints(n.randint(0, 3), 1, 3), x.shape[batch : n.randint(batch + 1, x.rank)]
    return n.op("GatherND", x, n.either(np.stack([positions(n, shape, size) for size in sizes], -1)), batch_dims=batch)


@recipe(ANY, at_least(1))
def scatter_elements(n: Net, x: Tensor) -> Tensor:
    axis, shape, how = n.axis(x.rank), [n.choice([size, n.randint(1, size)]) for size in x.shape], reduction(n, x)
    size = x.shape[axis]
    if how:
        indices = positions(n, shape, size)
    else:  # Which of two updates to one place wins is undefined.
        indices = n.numpy.random(x.shape).argsort(axis)[tuple(map(slice, shape))]
        indices -= size * n.data(shape, "bool") * (n.opset >= 11)
    operator, places = "ScatterElements" if n.opset >= 11 else "Scatter", n.either(indices.astype(n.choice(INDICES)))
    return n.op(operator, x, places, n.like(x, shape), axis=axis, reduction=how)


@recipe(ANY, at_least(1))
def scatter_nd(n: Net, x: Tensor) -> Tensor:
    depth, how, shape = n.randint(1, x.rank), reduction(n, x), n.ints(n.randint(0, 2), 1, 3)
    sizes = x.shape[:depth]
    if not how and np.prod(shape) > np.prod(sizes):
        shape = [1]
    places = n.numpy.choice(np.prod(sizes), shape, replace=bool(how))
    indices = np.stack(np.unravel_index(places, sizes), -1) - np.array(sizes) * n.data([*shape, depth], "bool")
    return n.op("ScatterND", x, n.either(indices), n.like(x, shape + x.shape[depth:]), reduction=how)


@recipe(INDICES)
def one_hot(n: Net, x: Tensor) -> Tensor:
    indices = x if n.opset >= 11 else n.op("Abs", x)
    depth = n.constant(n.randint(1, 5), n.choice([*INDICES, "float32"]))
    values = n.either(n.data([2], n.choice([*INDICES, *FLOATS])))
    return n.op("OneHot", indices, depth, values, axis=n.maybe(n.axis(x.rank + 1)))


@recipe(ANY, at_least(1))
def compress(n: Net, x: Tensor) -> Tensor:
    axis = n.maybe(n.axis(x.rank))
    length = n.randint(1, x.value.size if axis is None else x.shape[axis])
    return n.op("Compress", x, n.constant(n.data([length], "bool")), axis=axis)
