"""A model that grows a node at a time. onnxruntime runs each node at once, so recipes see shapes and values."""

import random
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import onnx
import onnx.parser
import onnxruntime
from onnx import helper, numpy_helper

T = TypeVar("T")

FLOAT = ["float32"]
FLOATS = FLOAT * 5 + ["float16", "float64"]
BYTES = ["int8", "uint8"]
INTEGERS = [*BYTES, "int16", "uint16", "uint32", "uint64"] + ["int32", "int64"] * 2
NUMBERS = FLOATS + INTEGERS
ANY = NUMBERS + ["bool"] * 2
INDICES = ["int32", "int64"]

MAX_ELEMENTS = 20_000
# These add no rounding error of their own, so ties in their results are the same in every implementation.
EXACT = set(
    "Abs Cast Ceil Clip Concat DepthToSpace Expand Flatten Floor Gather GatherElements GatherND Identity Max MaxPool "
    "Min Neg Pad ReduceMax ReduceMin Relu Reshape Round Sign Slice SpaceToDepth Split Squeeze Tile TopK Transpose "
    "Trilu Unsqueeze Where Compress Unique".split()
)
# onnxruntime takes operands for these whose sizes their definitions do not allow.
LENIENT = set(
    "Attention Einsum GatherND GroupNormalization NegativeLogLikelihoodLoss PRelu SkipLayerNormalization "
    "SkipSimplifiedLayerNormalization SoftmaxCrossEntropyLoss".split()
)
# The formal inputs that decide sizes, and that a model may be given on each run.
SIZES = {"K", "ends", "pads", "repeats", "scales", "shape", "sizes", "split", "starts", "steps"}


class Unsuited(Exception):
    """The draw makes no valid model, or none with one right answer."""


def require(condition: object, reason: str = "the draw is invalid") -> None:
    if not condition:
        raise Unsuited(reason)


@dataclass
class Tensor:
    name: str
    value: np.ndarray
    # The value again, had each operator before it rounded a little differently.
    shadows: list[np.ndarray]
    # For an input that steers the model, its value on another run. Its own shape is never open.
    redraw: Callable[[], np.ndarray] | None = None

    @property
    def shape(self) -> list[int]:
        return list(self.value.shape)

    @property
    def rank(self) -> int:
        return self.value.ndim

    @property
    def dtype(self) -> str:
        return self.value.dtype.name

    def is_well_conditioned(self) -> bool:
        if self.value.dtype.kind != "f" or not self.value.size:
            return all(np.array_equal(shadow, self.value) for shadow in self.shadows)
        relative = 5e-3 if self.dtype == "float16" else 2e-4
        absolute = max(relative * float(np.median(np.abs(self.value))), 4e-6)
        return all(np.allclose(shadow, self.value, relative, absolute) for shadow in self.shadows)


def element_type(dtype: str | np.dtype) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def rename(nodes: Iterable[onnx.NodeProto], prefix: str, kept: set[str]) -> None:
    """Puts a prefix before every tensor's name, in subgraphs too."""
    for node in nodes:
        for names in (node.input, node.output):
            names[:] = [name if name in kept else prefix + name for name in names]
        for graph in (attribute.g for attribute in node.attribute if attribute.HasField("g")):
            for port in [*graph.input, *graph.output]:
                port.name = prefix + port.name
            rename(graph.node, prefix, kept)


def require_defined(node: onnx.NodeProto, known: dict[str, Tensor]) -> None:
    """Rules out the sizes at which onnxruntime answers, but ONNX defines no result or another."""
    attributes = {each.name: helper.get_attribute_value(each) for each in node.attribute}
    if node.op_type in ("Resize", "Upsample"):
        require(known[node.output[0]].shape != known[node.input[0]].shape, "onnxruntime only copies")
    elif node.op_type == "Compress":
        x, condition = (known[name].value for name in node.input)
        length = x.shape[attributes["axis"]] if "axis" in attributes else x.size
        require(condition.size <= length, "the condition is too long")
    elif node.op_type in ("AveragePool", "LpPool", "MaxPool") and b"SAME" not in attributes.get("auto_pad", b""):
        kernel = np.array(attributes["kernel_shape"])
        padding = np.reshape(attributes.get("pads", [0, 0]), (2, -1)).sum(axis=0)
        reach = (kernel - 1) * attributes.get("dilations", 1) + 1
        require(np.all(reach <= known[node.input[0]].shape[2:] + padding), "the window is larger than the image")
    elif node.op_type == "NonZero" and node.input[0] in known:
        require_certain_zeros(known[node.input[0]])
    elif node.op_type in ("Cast", "CastLike") and node.input[0] in known:
        require_in_range(known[node.input[0]], known[node.output[0]].dtype)


def require_in_range(x: Tensor, dtype: str) -> None:
    if x.dtype in FLOATS and dtype in INTEGERS:
        limits = np.iinfo(dtype)
        require(np.all((x.value >= limits.min) & (x.value <= limits.max)), "a cast out of range is undefined")


def require_certain_zeros(x: Tensor) -> None:
    sign = np.sign(x.value.astype("float64"))
    require(all(np.array_equal(np.sign(each.astype("float64")), sign) for each in x.shadows), "rounding decides a 0")


class Net(random.Random):
    """A model under construction, and the source of its random choices."""

    def __init__(self, seed: str) -> None:
        super().__init__(seed)
        self.numpy = np.random.default_rng(self.getrandbits(64))
        self.opset = self.choice(
            [self.randint(7, 12), self.randint(13, 18), self.randint(13, 26), self.randint(19, 26)]
        )
        # An input's axes of these sizes are declared by name.
        self.open_sizes = self.some(range(1, 13)) if self.chance(0.6) else []
        self.takes_sizes = self.chance(0.25)
        # Whether the model may be more than one static graph.
        self.is_dynamic = False
        # The nodes in the groups that run together, with the names that each group reads and gives.
        self.groups: list[tuple[list[onnx.NodeProto], list[str], list[str]]] = []
        self.first_shapes: dict[str, list[int]] = {}
        self.inputs: list[Tensor] = []
        self.constants: list[Tensor] = []
        self.outputs: list[Tensor] = []

    def chance(self, probability: float = 0.5) -> bool:
        return self.random() < probability

    def maybe(self, value: T) -> T | None:
        return value if self.chance() else None

    def flag(self) -> int | None:
        return self.choice([None, 0, 1, 1])

    def some(self, items: Iterable[T], least: int = 1) -> list[T]:
        pool = list(items)
        require(len(pool) >= least)
        return self.sample(pool, self.randint(least, len(pool)))

    def ints(self, count: int, low: int, high: int) -> list[int]:
        return [self.randint(low, high) for _ in range(count)]

    def sizes(self, rank: int) -> list[int]:
        return [self.choice([1, 2, 2, 3] if rank > 4 else [1, 2, 3, 4, 5, 6, 8]) for _ in range(rank)]

    def spelled(self, axis: int, rank: int) -> int:
        """An axis, counted from either end where the opset allows."""
        return axis - rank if self.opset >= 11 and self.chance(0.4) else axis

    def axis(self, rank: int) -> int:
        return self.spelled(self.randrange(rank), rank)

    def axes(self, rank: int) -> list[int]:
        return [self.spelled(axis, rank) for axis in self.some(range(rank))]

    def broadcastable(self, shape: Sequence[int]) -> list[int]:
        return [1 if self.chance(0.3) else size for size in shape[self.choice([0, self.randint(0, len(shape))]) :]]

    def data(self, shape: Sequence[int], dtype: str, low: float = -4, high: float = 4) -> np.ndarray:
        """Floats are multiples of a sixteenth, so that ties, zeros and halves all occur."""
        kind = np.dtype(dtype).kind
        if kind == "f":
            return np.asarray(self.numpy.integers(int(low * 16), int(high * 16), shape, endpoint=True) / 16, dtype)
        low, high = (0, 1) if kind == "b" else (max(low, 0) if kind == "u" else low, high)
        return np.asarray(self.numpy.integers(int(np.ceil(low)), int(high), shape, endpoint=True), dtype)

    def _leaf(self, leaves: list[Tensor], prefix: str, value: np.ndarray) -> Tensor:
        leaves.append(Tensor(f"{prefix}{len(leaves)}", value, [value, value]))
        return leaves[-1]

    def input(self, value: np.ndarray) -> Tensor:
        return self._leaf(self.inputs, "x", value)

    def setting(self, draw: Callable[[], np.ndarray]) -> Tensor:
        """An input that steers the model, and is drawn anew for each run."""
        x = self.input(draw())
        x.redraw, self.is_dynamic = draw, True
        return x

    def code(self, dtype: str) -> int:
        return element_type(dtype)

    def spelling(self, x: Tensor) -> str:
        """Its type in ONNX's text format, with every size open."""
        return f"{onnx.TensorProto.DataType.Name(element_type(x.dtype)).lower()}[{', '.join('?' * x.rank)}]"

    def _given_at_run_time(self, x: Tensor) -> Tensor:
        def nearby() -> np.ndarray:
            is_moved = (np.abs(x.value) < 100) & (self.numpy.random(x.shape) < 0.3) & (x.value.dtype.kind == "i")
            return np.asarray(x.value + is_moved * self.numpy.choice([-1, 1], x.shape), x.dtype)

        given = self.setting(lambda: x.value)
        given.redraw = nearby
        return given

    def constant(self, value: object, dtype: str | None = None) -> Tensor:
        return self._leaf(self.constants, "c", np.asarray(value, dtype))

    def either(self, value: np.ndarray, constant: float = 0.5) -> Tensor:
        return self.constant(value) if self.chance(constant) else self.input(value)

    def like(self, x: Tensor, shape: Sequence[int], low: float = -4, high: float = 4) -> Tensor:
        return self.either(self.data(shape, x.dtype, low, high))

    def weight(self, x: Tensor, shape: Sequence[int], low: float = -1, high: float = 1) -> Tensor:
        return self.either(self.data(shape, x.dtype, low, high), constant=0.85)

    def op(self, operator: str, /, *inputs: Tensor | None, **options: Any) -> Tensor:
        return self.many(operator, 1, *inputs, **options)[0]

    def keep(self, results: list[Tensor]) -> Tensor:
        """Makes outputs of all results but the first, which it returns."""
        self.outputs += results[1:]
        return results[0]

    def many(self, operator: str, count: int, /, *inputs: Tensor | None, **options: Any) -> list[Tensor]:
        """Adds a node. Each option is an attribute, an input or nothing, as the operator has it at this opset."""
        domain, _, operator = operator.rpartition(":")
        operands, attributes = list(inputs), {name: value for name, value in options.items() if value is not None}
        if not domain:
            require(onnx.defs.has(operator, self.opset), f"the opset lacks {operator}")
            schema = onnx.defs.get_schema(operator, self.opset)
            for index, formal in enumerate(schema.inputs):
                if (value := attributes.get(formal.name)) is not None:
                    operands += [None] * (index + 1 - len(operands))
                    operand = value if isinstance(value, Tensor) else self.constant(value, "int64")
                    is_size = formal.name in SIZES and operand.name.startswith("c") and operand.value.size
                    is_given = is_size and self.takes_sizes and self.chance(0.7)
                    operands[index] = self._given_at_run_time(operand) if is_given else operand
            attributes = {name: value for name, value in attributes.items() if name in schema.attributes}
        while operands and operands[-1] is None:
            operands.pop()
        names = [f"t{len(self.groups)}_{index}" for index in range(count)]
        sources = [operand.name if operand else "" for operand in operands]
        return self._add([helper.make_node(operator, sources, names, domain=domain, **attributes)], operands, names)

    def script(self, text: str, **operands: Tensor) -> Tensor:
        """Adds nodes in ONNX's text format, which read `$NAME` for each operand and give `$y`."""
        prefix = f"t{len(self.groups)}_"
        used = [x for name, x in operands.items() if re.search(rf"\${name}\b", text)]
        text = re.sub(r"\$(\w+)", lambda match: operands[match[1]].name if match[1] in operands else match[1], text)
        nodes = list(onnx.parser.parse_graph(f"script () => () {{ {text} }}").node)
        rename(nodes, prefix, {x.name for x in used})
        return self._add(nodes, used, [f"{prefix}y"])[0]

    def _add(self, nodes: list[onnx.NodeProto], operands: Sequence[Tensor | None], names: list[str]) -> list[Tensor]:
        read = {operand.name: operand for operand in operands if operand}
        self.groups.append((nodes, list(read), names))
        self.first_shapes |= {name: operand.shape for name, operand in read.items()}
        return self._run(nodes, list(read.values()), names)

    def rerun(self, sizes: dict[int, int], takes_empty: bool) -> tuple[list[Tensor], list[Tensor]]:
        """Inputs whose open sizes are replaced by these, made of the first run's elements, and their outputs."""
        inputs = []
        for x in self.inputs:
            value = x.redraw() if x.redraw else x.value
            for axis, size in enumerate([] if x.redraw else x.shape):
                if sizes.get(size, size) != size:
                    value = value.take(self.numpy.integers(0, size, sizes[size]), axis)
            inputs.append(Tensor(x.name, value, [value, value]))
        known = {x.name: x for x in self.constants + inputs}
        for nodes, read, names in self.groups:
            require(
                takes_empty or all(known[name].value.size for name in read if name[0] != "c"), "an operand is empty"
            )
            if any(node.op_type in LENIENT for node in nodes):
                changes = {
                    pair for name in read for pair in zip(self.first_shapes[name], known[name].shape, strict=False)
                }
                require(len(changes) == len(dict(changes)), "sizes that were equal differ")
            known |= {y.name: y for y in self._run(nodes, [known[name] for name in read], names)}
            require_defined(nodes[-1], known)
        outputs = [known[y.name] for y in self.outputs]
        require([y.rank for y in outputs] == [y.rank for y in self.outputs], "the model declares other ranks")
        return inputs, outputs

    def _run(self, nodes: list[onnx.NodeProto], operands: list[Tensor], names: list[str]) -> list[Tensor]:
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.log_severity_level, options.intra_op_num_threads = 4, 1
        infos = [helper.make_tensor_value_info(each.name, element_type(each.dtype), each.shape) for each in operands]
        model = self._model(nodes, infos, [onnx.ValueInfoProto(name=name) for name in names], [])
        feeds = [{each.name: [each.value, *each.shadows][run] for each in operands} for run in range(3)]
        try:
            session = onnxruntime.InferenceSession(model.SerializeToString(), options)
            runs = [session.run(None, feed) for feed in feeds]
        except Exception as error:  # Each way of not supporting a model has its own exception class.
            raise Unsuited(str(error)) from error
        results = []
        for name, value, first, second in zip(names, *runs, strict=True):
            require(value.shape == first.shape == second.shape, "rounding decides the shape")
            require(value.size <= MAX_ELEMENTS, "the result is large")
            # Neither overflow nor NaN has one right answer, and 64-bit integers may be computed in 32.
            require(
                np.all(np.abs(value.astype("float64")) < 30_000 * (1 if value.dtype.kind == "f" else 1000)), "range"
            )
            error_ = 0 if all(node.op_type in EXACT for node in nodes) else self._rounding_error(value)
            results.append(
                Tensor(
                    name,
                    value,
                    [np.asarray(first + error_, value.dtype), np.asarray(second - error_, value.dtype)]
                    if value.dtype.kind == "f"
                    else [first, second],
                )
            )
        return results

    def _rounding_error(self, value: np.ndarray) -> np.ndarray | int:
        if value.dtype.kind != "f" or not value.size:
            return 0
        size = (np.abs(value) + np.abs(value).mean(dtype="float64") / 4) * (1e-3 if value.dtype == "float16" else 2e-6)
        return size * self.numpy.choice([-1, 1], value.shape)

    def _model(
        self,
        nodes: list[onnx.NodeProto],
        inputs: list[onnx.ValueInfoProto],
        outputs: list[onnx.ValueInfoProto],
        constants: list[onnx.TensorProto],
    ) -> onnx.ModelProto:
        versions = {"": self.opset} | {node.domain: 1 for node in nodes if node.domain}
        opsets = [helper.make_opsetid(domain, version) for domain, version in versions.items()]
        graph = helper.make_graph(nodes, "random", inputs, outputs, constants)
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)

    def model(self) -> onnx.ModelProto:
        def declared(x: Tensor) -> onnx.ValueInfoProto:
            shape: list[int | str] = [
                f"n{size}" if size in self.open_sizes and not x.redraw else size for size in x.shape
            ]
            return helper.make_tensor_value_info(x.name, element_type(x.dtype), shape)

        outputs = [helper.make_tensor_value_info(y.name, element_type(y.dtype), [None] * y.rank) for y in self.outputs]
        used = {name for _, read, _ in self.groups for name in read}
        constants = [numpy_helper.from_array(each.value, each.name) for each in self.constants if each.name in used]
        nodes = [node for nodes, _, _ in self.groups for node in nodes]
        return self._model(nodes, [declared(x) for x in self.inputs], outputs, constants)


Step = Callable[[Net, Tensor], Tensor]


@dataclass
class Recipe:
    """A way to continue a model from a tensor of these types and ranks."""

    name: str
    step: Step
    dtypes: list[str]
    ranks: Sequence[int]
    takes_empty: bool
    is_dynamic: bool

    def takes(self, x: Tensor) -> bool:
        return x.dtype in self.dtypes and x.rank in self.ranks and (self.takes_empty or x.value.size > 0)


RECIPES: list[Recipe] = []
RANKS = (0, 1, 1, 2, 2, 3, 3, 4, 4, 4, 5, 6, 7)


def at_least(rank: int) -> list[int]:
    return [each for each in RANKS if each >= rank]


def recipe(
    dtypes: list[str], ranks: Sequence[int] = RANKS, empty: bool = False, dynamic: bool = False
) -> Callable[[Step], Step]:
    def register(step: Step) -> Step:
        RECIPES.append(Recipe(step.__name__.rstrip("_"), step, dtypes, ranks, empty, dynamic))
        return step

    return register
