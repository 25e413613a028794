"""Pooling, convolution and sampling."""

from typing import Any

import numpy as np

from .net import BYTES, FLOAT, FLOATS, Net, Tensor, at_least, recipe, require

SPATIAL = [3, 4, 4, 5]


def window(n: Net, x: Tensor, dilations_since: int = 1) -> dict[str, Any]:
    """Attributes for a window that fits in `x`, and that never lies wholly in the padding."""
    auto_pad = n.choice([None, None, None, "VALID", "SAME_UPPER", "SAME_LOWER"])
    is_same = auto_pad in ("SAME_UPPER", "SAME_LOWER")
    # For SAME, onnxruntime works out the padding as if there were no dilation.
    is_dilated = n.opset >= dilations_since and not is_same and n.chance(0.4)
    axes = []
    for size in x.shape[2:]:
        dilation = n.randint(1, min(3, size)) if is_dilated else 1
        kernel = n.randint(1, min(4, (size + 1) // dilation + 1))
        before, after = (0, 0) if auto_pad else n.ints(2, 0, kernel - 1)
        require(is_same or (kernel - 1) * dilation < size + before + after)
        # It also crops where SAME's formula is negative, which takes a stride longer than the kernel.
        axes.append((kernel, n.randint(1, kernel if is_same else 3), dilation, before, after))
    kernels, strides, dilations, befores, afters = map(list, zip(*axes, strict=True))
    return {
        "auto_pad": auto_pad,
        "kernel_shape": kernels,
        "strides": strides if n.chance(0.8) else None,
        "dilations": dilations if is_dilated else None,
        "pads": None if auto_pad else befores + afters,
    }


def pool_window(n: Net, x: Tensor, dilations_since: int) -> dict[str, Any]:
    options = window(n, x, dilations_since)
    # With `auto_pad` the specification's sizes do not depend on `ceil_mode`, and onnxruntime's do.
    return options | {"ceil_mode": None if options["auto_pad"] else n.flag()}


@recipe(FLOATS + BYTES, SPATIAL)
def max_pool(n: Net, x: Tensor) -> Tensor:
    return n.op("MaxPool", x, **pool_window(n, x, 10))


@recipe(FLOATS + BYTES, SPATIAL)
def max_pool_indices(n: Net, x: Tensor) -> Tensor:
    return n.keep(n.many("MaxPool", 2, x, storage_order=n.flag(), **pool_window(n, x, 10)))


@recipe(FLOATS, SPATIAL)
def average_pool(n: Net, x: Tensor) -> Tensor:
    options, counts_padding = pool_window(n, x, 19), n.flag()
    # ONNX's test data counts a dilated window's overhang, and onnxruntime does not.
    require(not (counts_padding and options["ceil_mode"] and options["dilations"]))
    return n.op("AveragePool", x, count_include_pad=counts_padding, **options)


@recipe(FLOATS, SPATIAL)
def lp_pool(n: Net, x: Tensor) -> Tensor:
    return n.op("LpPool", x, p=n.choice([None, 1, 2, 3]), **pool_window(n, x, 18))


@recipe(FLOATS, SPATIAL)
def global_pool(n: Net, x: Tensor) -> Tensor:
    return n.op(n.choice(["GlobalAveragePool", "GlobalLpPool", "GlobalMaxPool"]), x, p=n.choice([None, 1, 3]))


@recipe(FLOAT, SPATIAL)
def max_unpool(n: Net, x: Tensor) -> Tensor:
    kernel = [n.choice([each for each in (1, 2, 3) if size % each == 0]) for size in x.shape[2:]]
    return n.op(
        "MaxUnpool", *n.many("MaxPool", 2, x, kernel_shape=kernel, strides=kernel), kernel_shape=kernel, strides=kernel
    )


def groups_of(n: Net, channels: int) -> int:
    return n.choice([1] + [each for each in range(1, channels + 1) if channels % each == 0])


def filter_shape(n: Net, x: Tensor, options: dict[str, Any]) -> list[int]:
    group = options["group"] = groups_of(n, x.shape[1])
    return [group * n.randint(1, 3), x.shape[1] // group, *options["kernel_shape"]]


@recipe(FLOATS, SPATIAL)
def conv(n: Net, x: Tensor) -> Tensor:
    options = window(n, x)
    shape = filter_shape(n, x, options)
    options["kernel_shape"] = n.maybe(shape[2:])
    return n.op("Conv", x, n.weight(x, shape), n.maybe(n.weight(x, shape[:1])), **options)


@recipe(FLOATS, SPATIAL)
def conv_transpose(n: Net, x: Tensor) -> Tensor:
    options, group, each = window(n, x), groups_of(n, x.shape[1]), n.randint(1, 3)
    if options["strides"] and not options["auto_pad"]:
        options["output_padding"] = n.maybe([n.randrange(stride) for stride in options["strides"]])
    weights = n.weight(x, [x.shape[1], each, *options["kernel_shape"]])
    return n.op("ConvTranspose", x, weights, n.maybe(n.weight(x, [group * each])), group=group, **options)


@recipe([*FLOATS, *BYTES, "int32"], [1, 2, 3, 4, 4, 4, 5])
def resize(n: Net, x: Tensor) -> Tensor:
    # How interpolated integers round is unspecified.
    mode = n.choice(["nearest", "linear"] + ["cubic"] * (n.opset >= 11)) if x.dtype in FLOATS else "nearest"
    scales = [n.choice([0.5, 0.75, 1, 1.25, 1.5, 2, 3]) if axis >= min(2, x.rank - 2) else 1 for axis in range(x.rank)]
    if n.opset < 10:
        scales = [max(1.0, float(scale)) for scale in scales]
        return n.op("Upsample", x, mode=mode, scales=scales if n.opset < 9 else n.constant(scales, "float32"))
    sizes = [int(size * scale) for size, scale in zip(x.shape, scales, strict=True)]
    # onnxruntime copies its input whenever the sizes stay, whatever the scales.
    require(
        all(sizes) and all(scale == 1 or new != old for scale, new, old in zip(scales, sizes, x.shape, strict=True))
    )
    transforms = ["half_pixel", "pytorch_half_pixel", "asymmetric", "align_corners"]
    transform, nothing = n.choice(transforms + ["half_pixel_symmetric"] * (n.opset >= 19)), n.constant([], "float32")
    # For align_corners, ONNX's test data uses the scaled size before it is rounded, and onnxruntime after.
    by_size = n.opset >= 11 and (transform == "align_corners" or n.chance())
    return n.op(
        "Resize",
        x,
        roi=nothing if n.opset < 13 else None,
        scales=(nothing if n.opset < 13 else None) if by_size else n.constant(scales, "float32"),
        sizes=sizes if by_size else None,
        mode=mode,
        coordinate_transformation_mode=transform,
        nearest_mode=n.choice([None, "round_prefer_ceil", "floor", "ceil"]),
        cubic_coeff_a=n.maybe(-0.5),
        exclude_outside=n.flag() if mode == "cubic" else None,
    )


@recipe(FLOAT, [4, 4, 5])
def grid_sample(n: Net, x: Tensor) -> Tensor:
    shape = [x.shape[0], *n.ints(x.rank - 2, 1, 4), x.rank - 2]
    grid = n.either(n.numpy.uniform(-1.5, 1.5, shape).astype(x.dtype), constant=0.2)
    mode = n.choice([None, "nearest", "cubic" if n.opset >= 20 else "bicubic"])
    padding = n.choice([None, "border", "reflection"])
    return n.op("GridSample", x, grid, mode=mode, padding_mode=padding, align_corners=n.flag())


@recipe(FLOAT, [4])
def roi_align(n: Net, x: Tensor) -> Tensor:
    count = n.randint(1, 3)
    corners = np.sort(n.numpy.uniform(0, 8, [count, 2, 2]), axis=1).reshape(count, 4).astype(x.dtype)
    return n.op(
        "RoiAlign",
        x,
        n.either(corners),
        n.either(n.data([count], "int64", 0, x.shape[0] - 1)),
        output_height=n.randint(1, 3),
        output_width=n.randint(1, 3),
        sampling_ratio=n.randint(1, 3),
        spatial_scale=n.maybe(0.5),
        coordinate_transformation_mode=n.maybe("output_half_pixel"),
    )


@recipe(FLOAT, at_least(0))
def col2im(n: Net, x: Tensor) -> Tensor:
    # In one or three dimensions, onnxruntime departs from the specification.
    rank = 2
    block, counts, strides, dilations = (np.array(n.ints(rank, 1, 3)) for _ in range(4))
    pads = np.array(n.ints(2 * rank, 0, 1))
    image = (counts - 1) * strides + (block - 1) * dilations + 1 - pads[:rank] - pads[rank:]
    require(all(image > 0))
    columns = n.like(x, [n.randint(1, 2), n.randint(1, 2) * int(block.prod()), int(counts.prod())])
    return n.op(
        "Col2Im", columns, image_shape=image, block_shape=block, strides=strides, dilations=dilations, pads=pads
    )
