"""Graphs of about `n` nodes, in forms that tempt a loader to take quadratic time."""

import numpy as np
import onnx

from .models import parse_model, random_array

FORMS = {}
MOST_OUTPUTS = 16_384  # of one node
X = "float[N, 4] x"


def form(recipe):
    FORMS[recipe.__name__] = recipe
    return recipe


def each(template, n, between="\n"):
    """The template for each {i} below `n`, with {j} the one after it."""
    return between.join(template.format(i=i, j=i + 1) for i in range(n))


def listed(template, n):
    return each(template, n, ", ")


def graph(body, inputs=X, outputs="float[] y", initializers=None):
    return parse_model(f"g ({inputs}) => ({outputs}) {{ {body} }}", initializers)


def chained(link, n, start="v0 = Neg(x)", **keywords):
    """Each link makes v{j} of v{i}."""
    return graph(f"{start}\n{each(link, n)}\ny = Abs(v{n})", **keywords)


def fan(n):
    """Values v{i} that all differ."""
    return each("v{i} = LeakyRelu<alpha = {i}.5>(x)", n)


def branches(then, otherwise):
    return (
        f"<then_branch = t () => (float[] a) {{{{ a = {then} }}}},"
        f" else_branch = e () => (float[] b) {{{{ b = {otherwise} }}}}>"
    )


@form
def chain(n):
    return chained("v{j} = Sin(v{i})", n)


@form
def unsorted_chain(n):
    lines = each("v{j} = Sin(v{i})", n).split("\n")
    return graph("\n".join([f"y = Abs(v{n})", *reversed(lines), "v0 = Neg(x)"]))


@form
def chain_of_no_ops(n):
    link = "a{i} = Identity(v{i}) b{i} = Transpose(a{i}) c{i} = Transpose(b{i}) v{j} = Mul(c{i}, k)"
    return chained(link, n // 4, initializers={"k": np.float32(1)})


@form
def chain_of_views(n):
    link = "a{i} = Unsqueeze(v{i}, k) b{i} = Transpose(a{i}) v{j} = Flatten(b{i})"
    return chained(link, n // 3, initializers={"k": np.array([0])})


@form
def chain_of_halves(n):
    return chained("v{j} = Add(v{i}, x)", n, inputs="float16[N, 4] x", outputs="float16[N, 4] y")


@form
def chain_of_constants(n):
    start = "v0 = Neg(k)"
    return chained("v{j} = Sin(v{i})", n, start, initializers={"k": random_array(100)})


@form
def dead_chain(n):
    return graph(f"v0 = Neg(x) {each('v{j} = Sin(v{i})', n)} y = Abs(x)")


@form
def long_sum(n):
    return graph(f"{fan(n)} y = Sum({listed('v{i}', n)})")


@form
def long_concat(n):
    return graph(f"{fan(n)} y = Concat<axis = 0>({listed('v{i}', n)})")


@form
def long_split(n):
    n = min(n, MOST_OUTPUTS)
    parts = listed("p{i}", n)
    body = f"{parts} = Split<axis = 1, num_outputs = {n}>(x) {each('v{i} = Identity(p{i})', n)}"
    return graph(f"{body} y = Concat<axis = 0>({listed('v{i}', n)})", f"float[N, {n}] x")


@form
def duplicates(n):
    return graph(f"{each('v{i} = Sin(x)', n)} y = Concat<axis = 1>({listed('v{i}', n)})")


@form
def scattered_lifetimes(n):
    """Every other value dies early, which leaves the slab full of holes."""
    pairs = each("a{i} = Softmax(v{i}) v{j} = Softmax(a{i})", n // 3)
    early = f"s = Concat<axis = 1>({listed('a{i}', n // 3)}) w0 = ReduceMax(s)"
    late = each("w{j} = Concat<axis = 0>(w{i}, w{i}, w{i})", 5)
    more = each("u{i} = LeakyRelu<alpha = {i}.5>(w5)", n // 3)
    return graph(
        f"v0 = Neg(x) {pairs} {early} {late} {more}"
        f" z = Concat<axis = 1>({listed('u{i}', n // 3)})"
        f" y = Concat<axis = 1>({listed('v{j}', n // 3)})",
        outputs="float[] y, float[] z",
    )


@form
def initializers(n):
    constants = {f"k{i}": np.full(4, i, np.float32) for i in range(n)}
    return chained("v{j} = Add(v{i}, k{i})", n, initializers=constants)


@form
def defaults(n):
    constants = {f"k{i}": np.full(4, i, np.float32) for i in range(n // 2)}
    inputs = f"{X}, {listed('float[4] k{i}', n // 2)}"
    return chained("v{j} = Add(v{i}, k{i})", n // 2, inputs=inputs, initializers=constants)


@form
def inputs_and_outputs(n):
    return graph(
        each("y{i} = Sin(x{i})", n), listed("float[N, 4] x{i}", n), listed("float[] y{i}", n)
    )


@form
def outputs_of_one_value(n):
    return graph(f"v = Sin(x) {each('y{i} = Identity(v)', n)}", outputs=listed("float[] y{i}", n))


@form
def caches(n):
    inputs = f"float[N, L] x, {listed('float[N, L] past{i}', n)}"
    return graph(each("y{i} = Concat<axis = 1>(past{i}, x)", n), inputs, listed("float[] y{i}", n))


@form
def shape_arithmetic(n):
    link = (
        "s{i} = Shape(v{i}) a{i} = Add(c{i}, s{i}) c{j} = Div(a{i}, two)"
        " r{i} = Reshape(v{i}, c{j}) v{j} = Sin(r{i})"
    )
    return chained(link, n // 5, "v0 = Neg(x) c0 = Shape(x)", initializers={"two": np.int64(2)})


@form
def stages(n):
    link = "at{i} = NonZero(v{i}) f{i} = Cast<to = 1>(at{i}) v{j} = ReduceSum(f{i})"
    return chained(link, n // 3)


@form
def ifs(n):
    link = "v{j} = If(flag) " + branches("Sin(v{i})", "Add(v{i}, x)")
    return chained(link, n // 3, inputs=f"{X}, bool flag")


@form
def constant_ifs(n):
    link = "v{j} = If(flag) " + branches("Sin(v{i})", "Add(v{i}, x)")
    return chained(link, n // 3, initializers={"flag": np.bool_(True)})


@form
def captures(n):
    choice = branches(f"Concat<axis = 0>({listed('v{i}', n)})", "Neg(x)").format()
    return graph(f"{fan(n)} y = If(flag) {choice}", f"{X}, bool flag")


@form
def carried_values(n):
    n = min(n, 2 * MOST_OUTPUTS)
    body = (
        f"b (int64 i, bool on, {listed('float[] c{i}', n // 2)})"
        f" => (bool still, {listed('float[] d{i}', n // 2)})"
        f" {{ still = Identity(on) {each('d{i} = Sin(c{i})', n // 2)} }}"
    )
    results = listed("r{i}", n // 2)
    loop = f"{results} = Loop(trips, , {listed('v{i}', n // 2)}) <body = {body}>"
    return graph(
        f"{fan(n // 2)} {loop} y = Concat<axis = 0>({results})", initializers={"trips": np.int64(2)}
    )


@form
def sequence(n):
    return graph(
        f"s0 = SequenceEmpty() {each('s{j} = SequenceInsert(s{i}, x)', n)}"
        f" y = ConcatFromSequence<axis = 0>(s{n})"
    )


@form
def functions(n):
    header = '<ir_version: 10, opset_import: ["": 21, "own": 1]>'
    calls = each("v{j} = own.f{i}(v{i})", n // 2)
    bodies = each(
        '<domain: "own", opset_import: ["": 21]> f{i} (a) => (b) {{ b = Sin(a) }}', n // 2
    )
    return parse_model(f"{header} g (float[N, 4] v0) => (float[] v{n // 2}) {{ {calls} }} {bodies}")


@form
def layers(n):
    """Each has weights that are large enough to be converted."""
    weights = {f"w{i}": random_array((12, 12), seed=i) / np.float32(3) for i in range(n // 2)}
    link = "p{i} = MatMul(v{i}, w{i}) v{j} = Sin(p{i})"
    return chained(link, n // 2, inputs="float[N, 12] x", initializers=weights)


@form
def layers_that_share_weights(n):
    """Weights that overflow float16 are never converted, so each layer considers them again."""
    link = "p{i} = Gemm<alpha = 0.5>(v{i}, w) v{j} = Sign(p{i})"
    weights = {"w": np.full((12, 12), 1e6, np.float32)}
    return chained(link, n // 2, inputs="float[N, 12] x", initializers=weights)


@form
def foldable_layers(n):
    link = "a{i} = Conv(v{i}, w) b{i} = BatchNormalization(a{i}, k, k, k, k) v{j} = Tanh(b{i})"
    weights = {"w": random_array((2, 2, 1, 1)), "k": np.ones(2, np.float32)}
    return chained(link, n // 3, inputs="float[N, 2, 2, 2] x", initializers=weights)


@form
def lookups(n):
    link = "r{i} = Gather(table, v{i}) v{j} = ArgMax<axis = 1, keepdims = 0>(r{i})"
    table = {"table": random_array((1 << 16, 4))}
    return chained(link, n // 2, inputs="int64[N] x", outputs="int64[] y", initializers=table)


@form
def colliding_node_names(n):
    """They collide with each other, and with the names that would tell them apart."""
    model = chain(n)
    for i, node in enumerate(model.graph.node):
        node.name = f"same_{i + 1}" if i < n // 2 else "same"
    return model


@form
def colliding_hashes(n):
    """A hash that multiplies each word and shifts by 29 gives all these names one value, whatever
    its seed."""
    blocks = ("aaaaaaaabbbbbbbb", "ccccccccdddddddd")
    names = ["".join(blocks[i >> bit & 1] for bit in range(17)) for i in range(n + 1)]
    body = "\n".join(f"{names[i + 1]} = Sin({names[i]})" for i in range(n))
    model = graph(f"{names[0]} = Neg(x) {body} y = Abs({names[n]})")
    twin = int.from_bytes(blocks[0].encode(), "little") ^ (1 << 63 | 1 << 127 | 1 << 98)
    return model.SerializeToString().replace(blocks[1].encode(), twin.to_bytes(16, "little"))


def _field(number, contents):
    """In the wire format, since protobuf refuses to nest this deep."""
    size, encoded = len(contents), bytearray([number << 3 | 2])
    while size >= 128:
        encoded.append(size & 127 | 128)
        size >>= 7
    return bytes([*encoded, size]) + contents


def nested_loops(depth):
    """Loops within loops, of one trip each, around a convolution and attention."""

    def body(level, nodes):
        ports = f"(int64 i{level}, bool on{level}) => (bool on{level}, float[] v{level})"
        return onnx.parser.parse_graph(f"b {ports} {{ {nodes} }}").SerializeToString()

    def loop(level, inner):
        node = onnx.helper.make_node("Loop", ["trips", ""], [f"all{level}"])
        setting = onnx.AttributeProto(name="body", type=onnx.AttributeProto.GRAPH)
        return _field(
            1, node.SerializeToString() + _field(5, setting.SerializeToString() + _field(6, inner))
        )

    inner = body(depth, f"c = Conv<pads = [1, 1, 1, 1]>(x, w) v{depth} = Attention(c, c, c)")
    for level in range(depth - 1, 0, -1):
        inner = loop(level, inner) + body(level, f"v{level} = Squeeze(all{level}, first)")
    constants = {"trips": np.int64(1), "first": np.array([0]), "w": random_array((32, 32, 3, 3))}
    model = parse_model(
        "g (float[N, 32, 8, 8] x) => (float[] y) { y = Neg(all0) }", constants, opset=23
    )
    outermost = loop(0, inner) + model.graph.SerializeToString()
    model.ClearField("graph")
    return model.SerializeToString() + _field(7, outermost)


def save_graph(model, path):
    path.write_bytes(model if isinstance(model, bytes) else model.SerializeToString())
    return path
