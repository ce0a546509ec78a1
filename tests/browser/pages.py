"""The page of `sard inspect --html`, and models to draw on it."""

import json
import re

from support.command import sard
from support.models import parse_model, random_array

DATA = re.compile(r'<script id="model" type="application/json">([^<]*)</script>')
HOSTILE_NAMES = [
    "</script><script>window.attacked=1</script>",
    "<!--<script>",
    "\"'><img src=x onerror=window.attacked=1>",
    "&lt;\\u003c\\",
    "__proto__",
    "constructor",
    "@DATA@ %s%n ${x}",
    "left\u202eright\u200f\u2028\n\x1b[2J",
    "x" * 999 + "é" * 50_000,
]


def write_page(model, *flags, **options):
    page = model.with_suffix(".html")
    sard("inspect", model, "--html", page, *flags, **options)
    return page


def page_data(page):
    (text,) = DATA.findall(page.read_text(encoding="utf-8"))
    return json.loads(text)


def hostile_model(is_runnable):
    """The bytes of a chain whose texts are HOSTILE_NAMES, then one with a NUL and one that is not
    UTF-8. Unless it is runnable, they name operators and attributes too."""
    names = [*HOSTILE_NAMES, "nul-#-byte", "bad-##-bytes"]
    links = "\n".join(f"v{i + 1} = Softplus(v{i})" for i in range(len(names)))
    model = parse_model(f"g (float[N] v0) => (float[N] v{len(names)}) {{ {links} }}")
    graph = model.graph
    graph.input[0].name = previous = names[0] + "in"
    graph.input[0].type.tensor_type.shape.dim[0].dim_param = names[2]
    for node, name in zip(graph.node, names, strict=True):
        node.input[0] = previous
        node.name = node.output[0] = previous = name
        if not is_runnable:
            node.op_type = name
            node.attribute.add(name=name, s=name.encode(), type="STRING")
    graph.output[0].name = previous
    return model.SerializeToString().replace(b"-#-", b"-\0-").replace(b"-##-", b"-\xff\xc3-")


def layered_model(layers, prefix="encoder.layer.{}."):
    """Residual layers of ten nodes each, which all read one mask."""
    layer = """
        q{i} = MatMul(h{i}, w{i})
        k{i} = Sin(h{i})
        p{i} = Mul(q{i}, k{i})
        m{i} = Add(p{i}, mask)
        s{i} = Softmax(m{i})
        a{i} = Add(s{i}, h{i})
        u{i} = MatMul(a{i}, w{i})
        r{i} = Relu(u{i})
        b{i} = Add(r{i}, a{i})
        h{j} = LayerNormalization(b{i}, scale)"""
    body = "".join(layer.format(i=i, j=i + 1) for i in range(layers))
    model = parse_model(
        f"g (float[batch, 16] h0, float[batch, 16] keep) => (float[batch, 16] h{layers})"
        f"{{ mask = Log(keep) {body} }}",
        {f"w{i}": random_array((16, 16), seed=i) for i in range(layers)}
        | {"scale": random_array(16)},
    )
    for index, node in enumerate(model.graph.node[1:]):
        node.name = prefix.format(index // 10) + node.output[0]
    return model
