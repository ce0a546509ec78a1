"""public_names.txt lists what users may rely on. A release may add lines to it, and never change or
remove one."""

import enum
import importlib
import inspect
import re
from pathlib import Path

import pytest

import sard
from support.command import DEMO, ROOT
from support.command import sard as command
from support.server import serving

LISTED = Path(__file__).with_name("public_names.txt").read_text().splitlines()
MODULES = [
    "sard",
    "sard.backend",
    "sard.capi.onnxruntime_inference_collection",
    "sard.capi.onnxruntime_pybind11_state",
]
SPECIAL_METHODS = {"__enter__", "__array__", "__dlpack__", "__dlpack_device__"}
# Users receive these, and do not construct them.
RECEIVED = (sard.ModelInfo, sard.ModelMetadata, sard.NodeArg, sard.OrtValue)


def read(*patterns):
    return "".join(path.read_text() for pattern in patterns for path in sorted(ROOT.glob(pattern)))


def without_names(declaration):
    """A parameter's name is no part of a C interface."""
    head, _, parameters = declaration.rpartition("(")
    return head + "(" + re.sub(r"(?<=[ *])\w+(?=[,)])", "", parameters).replace(" ,", ",")


def c():
    text = re.sub(r"/\*.*?\*/", "", read("include/*.h"), flags=re.DOTALL)
    for name, number in re.findall(r"^#define (SARD_\w+)(?<!_H)\b( \d+$)?", text, re.MULTILINE):
        yield name + ("" if name.endswith("VERSION") else number)
    text = " ".join(re.sub(r"^#.*", "", text, flags=re.MULTILINE).split())
    for name, members in re.findall(r"typedef enum (\w+) \{ (.*?) \}", text):
        yield from (f"enum {name} {member}" for member in members.split(", "))
    for name, fields in re.findall(r"typedef struct (\w+) \{ (.*?); \}", text):
        yield from (f"struct {name} {i} {field}" for i, field in enumerate(fields.split("; ")))
    yield from re.findall(r"typedef struct \w+ \w+(?=;)", text)
    for function in re.findall(r"(?:SARD_API |SARD_PLUGIN_EXPORT |(?=typedef))([^;{]*\));", text):
        yield without_names(function).replace(" )", ")")


def option():
    yield from re.findall(r"^\| `([\w:]+)` \|", read("docs/options.md"), re.MULTILINE)


def environment():
    text = read("src/**/*.c", "cli/**/*.c", "python/**/*.py", "python/**/*.c")
    yield from re.findall(r'(?:getenv|environment_text|environ|environ\.get)[(\[]"(SARD\w+)', text)


def flag():
    for name in re.findall(r"^  ([a-z]+)  ", command("--help").stdout, re.MULTILINE):
        own, _, shared = command(name, "--help").stdout.partition("Model options:")
        if shared:
            yield f"{name} MODEL_OPTIONS"
        for owner, text in ((name, own), ("MODEL_OPTIONS", shared)):
            for flags in re.findall(r"^  (-[\w-]+)(?:, (-[\w-]+))?", text, re.MULTILINE):
                yield from (f"{owner} {spelling}" for spelling in flags if spelling)


def http():
    text = read("cli/serve/*.c")
    for scope, path, methods in re.findall(r'\{([A-Z_]+), "([/\w]*)", ([A-Z |]+),', text):
        prefix = "/v2/models/NAME" if scope == "NAMED_MODEL" else ""
        yield from (f"{method} {prefix}{path}" for method in methods.split(" | "))


def metric():
    with serving(DEMO / "digits.onnx") as server:
        yield from re.findall(r"^# TYPE (.*)", server.call("/metrics")[1], re.MULTILINE)


def parameters(name, function):
    """A line for each, so that adding a keyword changes none."""
    yield name
    found = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    for place, parameter in enumerate(found):
        if parameter.kind == parameter.KEYWORD_ONLY:
            yield f"{name}({parameter.name}=)"
        elif parameter.kind == parameter.POSITIONAL_OR_KEYWORD:
            yield f"{name}({place}: {parameter.name})"


def members(name, kind):
    if issubclass(kind, enum.Enum):
        yield from (f"{name}.{key} = {item.value}" for key, item in kind.__members__.items())
        return
    own = [base for base in kind.__mro__ if base.__module__.startswith("sard")]
    for key in {key for base in own for key in (*vars(base), *inspect.get_annotations(base))}:
        member = getattr(kind, key, None)
        is_constructor = key == "__init__" and kind not in RECEIVED
        if key.startswith("_") and key not in SPECIAL_METHODS and not is_constructor:
            continue
        if inspect.isfunction(member) or inspect.ismethod(member):
            yield from parameters(f"{name}.{key}", member)
        else:
            yield f"{name}.{key}"


def python():
    seen = []
    for module in map(importlib.import_module, MODULES):
        for key in module.__all__:
            name, member = f"{module.__name__}.{key}", getattr(module, key)
            yield name
            if member not in seen and inspect.isclass(member):
                yield from members(name, member)
            elif member not in seen and callable(member):
                yield from parameters(name, member)
            seen.append(member)
    package = ROOT / "python"
    for path in package.glob("sard/**/[!_]*.py"):
        yield ".".join(path.relative_to(package).with_suffix("").parts)
    yield from (
        f"sard.ray.{name}" for name in re.findall(r"\nclass (\w+)", read("python/*/ray.py"))
    )


KINDS = [c, option, environment, flag, http, metric, python]


@pytest.mark.parametrize("kind", KINDS, ids=lambda kind: kind.__name__)
def test_the_public_names_are_those_listed(kind):
    found = {f"{kind.__name__} {name}" for name in kind()}
    listed = {line for line in LISTED if line.startswith(f"{kind.__name__} ")}
    assert listed
    assert not listed - found, "users rely on these:\n" + "\n".join(sorted(listed - found))
    assert not found - listed, "add to public_names.txt:\n" + "\n".join(sorted(found - listed))


def test_every_line_is_of_a_kind():
    assert {line.split()[0] for line in LISTED} == {kind.__name__ for kind in KINDS}


def test_the_package_shows_only_its_listed_names():
    shown = {name for name, member in vars(sard).items() if not inspect.ismodule(member)}
    assert {name for name in shown if not name.startswith("_")} <= set(sard.__all__)
