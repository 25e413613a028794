"""Operators that rearrange elements, and the shape arithmetic that exporters put around them."""

import math

import numpy as np
from onnx import numpy_helper

from .net import ANY, FLOATS, INDICES, Net, Tensor, at_least, recipe, require

FAR = 2**63 - 1


@recipe(ANY, empty=True)
def reshape(n: Net, x: Tensor) -> Tensor:
    sizes, shape = n.sample(x.shape, x.rank) if n.chance() else x.shape, []
    while sizes:
        joined = n.randint(0, 2)
        shape.append(math.prod(sizes[:joined]))
        sizes = sizes[joined:]
    if 0 in shape:
        require(n.opset >= 14)
        return n.op("Reshape", x, shape=shape, allowzero=1)
    shape = [0 if x.shape[axis : axis + 1] == [size] and n.chance() else size for axis, size in enumerate(shape)]
    if shape and n.chance():
        shape[n.randrange(len(shape))] = -1
    return n.op("Reshape", x, shape=shape)


@recipe(ANY, at_least(1), empty=True)
def flatten(n: Net, x: Tensor) -> Tensor:
    return n.op("Flatten", x, axis=n.choice([None, x.rank, n.axis(x.rank), n.axis(x.rank)]))


@recipe(ANY, at_least(1), empty=True)
def squeeze(n: Net, x: Tensor) -> Tensor:
    ones = n.some(axis for axis, size in enumerate(x.shape) if size == 1)
    # Without axes, each open size doubles the cases, and a module has at most four.
    has_cases = not (n.open_sizes or n.is_dynamic) or (x.rank <= 2 and not n.groups)
    axes = [n.spelled(axis, x.rank) for axis in ones]
    return n.op("Squeeze", x, axes=n.maybe(axes) if has_cases else axes)


@recipe(ANY, empty=True)
def unsqueeze(n: Net, x: Tensor) -> Tensor:
    rank = x.rank + n.randint(1, 2)
    return n.op("Unsqueeze", x, axes=[n.spelled(axis, rank) for axis in n.sample(range(rank), rank - x.rank)])


@recipe(ANY, at_least(1), empty=True)
def transpose(n: Net, x: Tensor) -> Tensor:
    return n.op("Transpose", x, perm=n.sample(range(x.rank), x.rank) if n.chance(0.9) else None)


@recipe(ANY, empty=True)
def identity(n: Net, x: Tensor) -> Tensor:
    return n.op("Dropout" if x.dtype in FLOATS and n.chance() else "Identity", x)


@recipe(ANY, empty=True)
def expand(n: Net, x: Tensor) -> Tensor:
    shape = [n.randint(1, 3) if size == 1 else size for size in [1] * n.randint(0, 2) + x.shape]
    return n.op("Expand", x, shape=n.broadcastable(shape))


@recipe(ANY, at_least(1), empty=True)
def tile(n: Net, x: Tensor) -> Tensor:
    return n.op("Tile", x, repeats=[n.choice([1, 1, 2, 3]) for _ in x.shape])


@recipe(ANY, at_least(1), empty=True)
def slice_(n: Net, x: Tensor) -> Tensor:
    axes = n.axes(x.rank)[:3]
    steps = [n.choice([1, 1, 2, 3, -1, -2]) if n.opset >= 10 else 1 for _ in axes]
    starts, ends = [], []
    for axis, step in zip(axes, steps, strict=True):
        size = x.shape[axis]
        low = n.choice([0, -FAR, n.randint(-size - 1, size), n.randint(0, size // 2)])
        high = n.choice([-1, size, FAR, n.randint(-size - 1, size + 1)])
        starts.append(low if step > 0 else high)
        ends.append(high if step > 0 else low)
    return n.op("Slice", x, starts=starts, ends=ends, axes=axes, steps=steps)


@recipe(ANY, at_least(1))
def split(n: Net, x: Tensor) -> Tensor:
    axis, count = n.axis(x.rank), n.randint(1, 3)
    if n.chance():
        return n.keep(n.many("Split", count, x, axis=axis, num_outputs=count))
    sizes = np.diff([0, *sorted(n.ints(count - 1, 0, x.shape[axis])), x.shape[axis]]).tolist()
    return n.keep(n.many("Split", count, x, axis=axis, split=sizes))


@recipe(ANY, at_least(1), empty=True)
def concat(n: Net, x: Tensor) -> Tensor:
    axis, parts = n.axis(x.rank), [x] * n.randint(1, 2)
    for _ in range(n.randint(0, 2)):
        shape = x.shape
        shape[axis] = n.randint(0, 3)
        parts.append(n.like(x, shape) if all(shape) else n.constant(n.data(shape, x.dtype)))
    return n.op("Concat", *n.sample(parts, len(parts)), axis=axis)


@recipe(ANY, at_least(1))
def pad(n: Net, x: Tensor) -> Tensor:
    mode = n.choice([None, "edge", "reflect", "wrap" if n.opset >= 19 else "constant"])
    axes = n.maybe(n.axes(x.rank)) if n.opset >= 18 else None
    sizes = [x.shape[axis] for axis in axes or range(x.rank)] * 2
    # The specification does not say whether cropping comes before or after the other modes.
    pads = [n.choice([0, n.randint(0 if mode else -(size // 2), 3)]) for size in sizes]
    value = n.maybe(n.either(n.data([], x.dtype), constant=0.7)) if n.opset >= 11 else None
    return n.op("Pad", x, pads=pads, mode=mode, axes=axes, value=n.maybe(1.5), constant_value=value)


@recipe(ANY, at_least(1))
def center_crop_pad(n: Net, x: Tensor) -> Tensor:
    axes = n.axes(x.rank)
    return n.op("CenterCropPad", x, shape=n.ints(len(axes), 1, 6), axes=axes)


@recipe(ANY, [4])
def depth_and_space(n: Net, x: Tensor) -> Tensor:
    size = n.randint(1, 3)
    if n.chance():
        return n.op("SpaceToDepth", n.op("Tile", x, repeats=[1, 1, size, size]), blocksize=size)
    deep = n.op("Concat", x, *(n.like(x, x.shape) for _ in range(size * size - 1)), axis=1)
    return n.op("DepthToSpace", deep, blocksize=size, mode=n.choice([None, "CRD"]))


@recipe(ANY, at_least(2), empty=True)
def trilu(n: Net, x: Tensor) -> Tensor:
    return n.op("Trilu", x, n.maybe(n.either(n.data([], "int64"))), upper=n.flag())


@recipe(ANY, at_least(2))
def reverse_sequence(n: Net, x: Tensor) -> Tensor:
    time, batch = n.sample([0, 1], 2)
    lengths = n.either(n.data([x.shape[batch]], "int64", 1, x.shape[time]))
    return n.op("ReverseSequence", x, lengths, time_axis=time, batch_axis=batch)


@recipe(FLOATS + INDICES, [2])
def eye_like(n: Net, x: Tensor) -> Tensor:
    return n.op("Add", x, n.op("EyeLike", x, k=n.maybe(n.randint(-3, 3))))


def size_of(n: Net, x: Tensor, axis: int) -> Tensor:
    return n.op("Gather", n.op("Shape", x), n.constant(axis, "int64"))


@recipe(ANY, at_least(1), empty=True)
def shape_arithmetic(n: Net, x: Tensor) -> Tensor:
    value = n.op("Shape", x, start=n.maybe(n.randint(-4, 3)), end=n.maybe(n.randint(-2, 8)))
    for _ in range(n.randint(1, 4)):
        operand = n.choice([n.constant(n.choice([-3, -2, 2, 3, 5]), "int64"), size_of(n, x, n.axis(x.rank))])
        operator = n.choice(["Add", "Sub", "Sub", "Mul", "Div", "Mod", "Max", "Min"])
        require(operand.value != 0)
        value = n.op(operator, value, operand)
    return n.keep([n.op("Identity", x), value, n.op("Size", x)])


@recipe(ANY, at_least(2))
def computed_reshape(n: Net, x: Tensor) -> Tensor:
    sizes = [n.op("Unsqueeze", size_of(n, x, axis), axes=[0]) for axis in n.some(range(x.rank))]
    return n.op("Reshape", x, n.op("Concat", *sizes, n.constant([-1], "int64"), axis=0))


@recipe(ANY, at_least(1))
def computed_slice(n: Net, x: Tensor) -> Tensor:
    require(n.opset >= 10)
    axis = n.axis(x.rank)
    size = n.op("Unsqueeze", size_of(n, x, axis), axes=[0])
    start, end = (n.op(n.choice(["Div", "Sub"]), size, n.constant(n.randint(1, 4), "int64")) for _ in range(2))
    return n.op("Slice", x, start, end, axes=[axis], steps=[n.choice([1, 2, -1])])


@recipe(FLOATS + INDICES, at_least(1))
def generated(n: Net, x: Tensor) -> Tensor:
    bounds = [n.constant(0, "int64"), size_of(n, x, -1)]
    step = n.choice([1, -1])
    positions = n.op("CastLike", n.op("Range", *bounds[::step], n.constant(step, "int64")), x)
    filled = n.op("ConstantOfShape", n.op("Shape", x), value=numpy_helper.from_array(n.data([1], x.dtype)))
    return n.op("Add", n.op("Mul", filled, positions), x)
