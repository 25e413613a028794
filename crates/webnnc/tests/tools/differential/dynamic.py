"""Sizes from values, branches, loops and sequences. Any recipe's sizes may also become inputs: see `Net.many`."""

import numpy as np

from .net import ANY, FLOAT, INDICES, Net, Tensor, at_least, recipe, require, require_certain_zeros

SUMMED = [*FLOAT, *FLOAT, *INDICES]


def count(n: Net, low: int, high: int) -> Tensor:
    return n.setting(lambda: np.asarray(n.randint(low, high), "int64"))


def is_positive(n: Net, x: Tensor) -> Tensor:
    return n.op("Greater", x, n.constant(0, x.dtype))


@recipe([*SUMMED, "bool", "uint8"], at_least(1), empty=True, dynamic=True)
def non_zero(n: Net, x: Tensor) -> Tensor:
    require_certain_zeros(x)
    places = n.op("NonZero", x)
    return n.op("GatherND", x, n.op("Transpose", places)) if n.chance() else places


@recipe(ANY, at_least(1), dynamic=True)
def compress_by_input(n: Net, x: Tensor) -> Tensor:
    axis = n.axis(x.rank)
    return n.op("Compress", x, n.input(n.data([x.shape[axis]], "bool")), axis=axis)


@recipe([*FLOAT, "int64", "int8"], at_least(1), dynamic=True)
def unique(n: Net, x: Tensor) -> Tensor:
    return n.keep(n.many("Unique", n.choice([1, 4]), x, axis=n.maybe(n.axis(x.rank)), sorted=n.flag()))


@recipe(FLOAT, [3], dynamic=True)
def suppression(n: Net, x: Tensor) -> Tensor:
    # Centres and sizes must be positive. Sixteenths never overlap by exactly these shares.
    boxes, overlap = n.input(n.data([x.shape[0], x.shape[2], 4], "float32", 0.5, 3)), n.choice([0.1037, 0.4139])
    limits = [count(n, 0, 5), n.constant([overlap], "float32"), n.maybe(n.constant([0.03], "float32"))]
    return n.op("NonMaxSuppression", boxes, x, *limits, center_point_box=n.flag())


@recipe(SUMMED, at_least(1), empty=True, dynamic=True)
def masked_assignment(n: Net, x: Tensor) -> Tensor:
    mask = is_positive(n, x) if n.chance() else n.input(n.data(x.shape[: n.randint(1, x.rank)], "bool"))
    places = n.op("Transpose", n.op("NonZero", mask), perm=[1, 0])
    return n.op("ScatterND", x, places, n.op("Mul", n.op("GatherND", x, places), n.constant(3, x.dtype)))


@recipe(SUMMED, dynamic=True)
def generated_from_values(n: Net, x: Tensor) -> Tensor:
    step = n.setting(lambda: np.asarray(n.choice([-2, -1, 1, 1, 3]), "int64"))
    shape = n.setting(lambda: np.array(n.ints(2, 0, 4), "int64"))
    positions = n.op("Range", count(n, -3, 3), count(n, -5, 9), step)
    hot = n.op("OneHot", positions, count(n, 1, 5), n.constant([0, 1], "float32"))
    return n.keep([n.op("Identity", x), positions, hot, n.op("ConstantOfShape", shape)])


@recipe(SUMMED, at_least(1), empty=True, dynamic=True)
def branch(n: Net, x: Tensor) -> Tensor:
    require(n.opset >= 13)
    axis = n.axis(x.rank)
    forms = ["Neg($x)", "Add($x, $x)", f"Concat<axis = {axis}>($x, $x)", "Slice($x, $one, $far, $axes)"]
    forms += ["Transpose($x)", "ReduceSum($x, $axes)"]
    size = n.op("Gather", n.op("Shape", x), n.constant(axis, "int64"))
    condition = n.op("Greater", n.choice([size, count(n, 0, 5)]), n.constant(2, "int64"))
    text = f"""$y = If($condition) <
        then_branch = then () => (a) {{ a = {n.choice(forms)} }},
        else_branch = otherwise () => (b) {{ b = {n.choice(forms)} }}>"""
    one, far, axes = (n.constant([value], "int64") for value in (1, 99, axis))
    return n.script(text, x=x, condition=condition, one=one, far=far, axes=axes)


@recipe(SUMMED, at_least(1), empty=True, dynamic=True)
def loop(n: Net, x: Tensor) -> Tensor:
    require(n.opset >= 13)
    step = n.choice(["Add(old, $x)", "Sub($x, old)", f"Concat<axis = {n.axis(x.rank)}>(old, $x)"])
    # Without a trip, nothing says what shape the stacked rows have.
    stacks = "Concat" not in step and n.chance()
    text = f"""{"last, $y" if stacks else "$y"} = Loop($limit, $yes, $x) <
        body = body (int64 trip, bool went, old) => (goes, new{", row" * stacks}) {{
            goes = Less(trip, $last)
            new = {step}
            row = Neg(old)
        }}>"""
    return n.script(text, x=x, limit=count(n, int(stacks), 5), last=count(n, 0, 5), yes=n.constant(True))


@recipe(SUMMED, at_least(1), dynamic=True)
def scan(n: Net, x: Tensor) -> Tensor:
    require(n.opset >= 13)
    axis = n.randrange(x.rank)
    text = f"""last, $y = Scan($start, $x) <
        num_scan_inputs = 1, scan_input_axes = [{axis}], scan_input_directions = [{n.randint(0, 1)}],
        scan_output_axes = [{n.randrange(x.rank)}], scan_output_directions = [{n.randint(0, 1)}],
        body = body (old, row) => (new, shown) {{ new = Sub(row, old) shown = Abs(new) }}>"""
    return n.script(text, x=x, start=n.op("Gather", x, n.constant(0, "int64"), axis=axis))


@recipe(SUMMED, at_least(1), dynamic=True)
def sequence(n: Net, x: Tensor) -> Tensor:
    """Splits a tensor, builds another sequence from the parts, and joins that or takes an item."""
    require(n.opset >= 17)
    axis, chunk = n.axis(x.rank), n.choice(["", ", $two", ", $chunk"])
    inserted = f"SequenceInsert(old, more{n.choice(['', '', ', $zero'])})"
    if n.chance(0.3):
        inserted = f"""If(is_even) <
            then_branch = then () => (a) {{ a = {inserted} }},
            else_branch = otherwise () => (b) {{ b = Identity(old) }}>"""
    looped = f"""none = SequenceEmpty<dtype = {n.code(x.dtype)}>()
        length = SequenceLength(parts)
        $items = Loop(length, $yes, none) <body = body (int64 trip, bool went, old) => (goes, new) {{
            goes = Identity(went)
            parity = Mod(trip, $two)
            is_even = Equal(parity, $zero)
            part = SequenceAt(parts, trip)
            more = {n.choice(["Neg(part)", f"Concat<axis = {axis}>(part, $x)"])}
            new = {inserted}
        }}>"""
    mapped = f"$items = SequenceMap(parts) <body = body ({n.spelling(x)} part) => (more) {{ more = Neg(part) }}>"
    changed = f"longer = SequenceInsert(parts, $x, $place) $items = SequenceErase(longer{n.choice(['', ', $zero'])})"
    ends = [f"ConcatFromSequence<axis = {axis}>($items)"] * 2 + ["SequenceAt($items, $place)"]
    ends += [f"ConcatFromSequence<axis = {n.axis(x.rank + 1)}, new_axis = 1>($items)"]
    text = f"""parts = SplitToSequence<axis = {axis}>($x{chunk})
        {n.choice([looped, looped, mapped, changed])}
        $y = {n.choice(ends)}"""
    zero, two, yes = n.constant(0, "int64"), n.constant(2, "int64"), n.constant(True)
    return n.script(text, x=x, zero=zero, two=two, yes=yes, chunk=count(n, 1, 3), place=count(n, -2, 1))
