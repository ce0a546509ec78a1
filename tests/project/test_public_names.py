"""Documented use keeps working, and a break needs an upgrade step in the changelog.

public_names.txt records the documented names at the last release. One of them may change or go only
if an upgrade step names it. New names and undocumented ones are free. For a release,
`make public-names` calls `record`.
"""

import enum
import functools
import importlib
import inspect
import re
from pathlib import Path

import onnxruntime
import pytest

import sard
from support.command import DEMO, ROOT
from support.command import sard as command
from support.server import serving

RECORD = Path(__file__).with_name("public_names.txt")
MODULES = [
    "sard",
    "sard.backend",
    "sard.capi.onnxruntime_inference_collection",
    "sard.capi.onnxruntime_pybind11_state",
    "sard.tensorrt",
]
SPECIAL_METHODS = {"__enter__", "__array__", "__dlpack__", "__dlpack_device__"}
# Users receive these, and do not construct them.
RECEIVED = (sard.ModelInfo, sard.ModelMetadata, sard.NodeArg, sard.OrtValue)
# Users' programs allocate these, so even a new field at the end breaks a compiled program.
FIXED_STRUCTS = ("sard_error", "sard_plugin_operator", "sard_source", "sard_string")
# The headers and `--help` are documentation themselves. The manual adopts the Python interfaces
# here whole, from GPUX, TensorRT's tutorial, onnx.backend and DLPack.
DOCUMENTED_ELSEWHERE = (
    "c ",
    "flag ",
    "python sard.GPUXRuntime",
    "python sard.ModelInfo",
    "python sard.ONNXClassifierWrapper",
    "python sard.backend.run",
    "python sard.OrtValue.__dlpack",
)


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
        if name in FIXED_STRUCTS:
            yield f"struct {name} ends after {fields.split('; ')[-1]}"
    yield from re.findall(r"typedef struct \w+ \w+(?=;)", text)
    for function in re.findall(r"(?:SARD_API |SARD_PLUGIN_EXPORT |(?=typedef))([^;{]*\));", text):
        yield without_names(function).replace(" )", ")")


def option():
    yield from re.findall(r"^\| `([\w:]+)` \|", read("docs/options.md"), re.MULTILINE)


def environment():
    text = read("src/**/*.c", "cli/**/*.c", "frontend/*.c", "python/**/*.py", "python/**/*.c")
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
    text = read("server/**/*.c")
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


def lines_of(kind):
    return {f"{kind.__name__} {name}" for name in kind()}


def words_of(line):
    """The words by which a user knows the name on this line of the record."""
    kind, _, name = line.partition(" ")
    if kind == "c":
        pattern = r"^enum \w+ (\w+)|^(?:typedef )?struct (\w+)|(\w+)\(|^(\w+)( \d+)?$"
        return [next(filter(None, re.search(pattern, name).groups()))]
    if kind == "flag":
        return [word for word in name.split() if word != "MODEL_OPTIONS"]
    if kind == "http":
        return [name.split()[1].removeprefix("/v2/models/NAME") or "/v2/models"]
    if kind == "python":
        path, _, parameter = name.partition(" = ")[0].partition("(")
        owners = [word for word in path.split(".")[1:] if word != "__init__"]
        return owners[-2:] + re.findall(r"[a-z]\w*", parameter)
    return [name.split()[0]]


def mentions(text, line):
    """Whether the code in a piece of Markdown has all the words of this line."""
    code = " ".join(re.findall(r"```.*?```|`[^`]+`", text, re.DOTALL))
    patterns = (rf"{re.escape(word)}(?![\w-])" for word in words_of(line))
    return all(re.search(p if p[0] == "/" else rf"(?<![\w-]){p}", code) for p in patterns)


def onnxruntime_has(line):
    importlib.import_module("onnxruntime.backend")
    path, _, parameter = line.split(" ", 1)[1].partition(" = ")[0].partition("(")
    try:
        member = functools.reduce(getattr, path.split(".")[1:], onnxruntime)
    except AttributeError:
        return False
    if not parameter:
        return True
    described = inspect.signature(member) if inspect.isfunction(member) else member.__doc__
    return bool(re.search(rf"\b{words_of(line)[-1]}\b", str(described)))


def is_documented(line, manual):
    """The manual mentions the name, or it refers to documentation that has it."""
    if line.startswith(DOCUMENTED_ELSEWHERE):
        return True
    return mentions(manual, line) or (line.startswith("python ") and onnxruntime_has(line))


def unannounced(recorded, found, changelog):
    """The recorded lines that have gone without an upgrade step in the changelog's newest section.
    A step that names a class or a function covers its members and parameters."""
    newest = changelog.split("\n## ")[1]
    upgrading = newest.partition("\n### Upgrading")[2].partition("\n### ")[0]
    steps = upgrading.split("\n- ")[1:]
    gone = recorded - found
    named = {line for line in gone if any(mentions(step, line) for step in steps)}
    members = tuple(line + mark for line in named for mark in ".(")
    return sorted(line for line in gone - named if not line.startswith(members))


def check(recorded, found):
    broken = unannounced(recorded, found, read("CHANGELOG.md"))
    assert not broken, "keep these, or name them in an upgrade step of CHANGELOG.md:\n" + "\n".join(
        f"{line}  (write {' and '.join(f'`{word}`' for word in words_of(line))})" for line in broken
    )


@pytest.mark.parametrize("kind", KINDS, ids=lambda kind: kind.__name__)
def test_a_documented_name_stays_or_has_an_upgrade_step(kind):
    lines = RECORD.read_text().splitlines()
    recorded = {line for line in lines if line.startswith(f"{kind.__name__} ")}
    assert recorded
    check(recorded, lines_of(kind))


def test_every_line_is_of_a_kind_and_can_be_named():
    lines = RECORD.read_text().splitlines()
    assert {line.split()[0] for line in lines} == {kind.__name__ for kind in KINDS}
    assert all(words_of(line) for line in lines)


@pytest.mark.parametrize(
    ("line", "right", "wrong"),
    [
        ("c void sard_text_free(char *)", "`sard_text_free`", "`sard_text_free_all`"),
        ("c enum sard_status SARD_TIMEOUT = 9", "`SARD_TIMEOUT`", "`sard_status`"),
        ("c struct sard_source 2 size_t size", "`sard_source`", "`size`"),
        ("option timeout", "`timeout=1`", "timeout, in prose, or `--idle-timeout`"),
        ("flag serve --port", "`sard serve --port 80`", "`sard run --port`"),
        ("http GET /v2/models/NAME/ready", "`/v2/models/NAME/ready`", "`ready`"),
        ("python sard.OrtValue.numpy", "`OrtValue.numpy()`", "`numpy`"),
        ("python sard.build(shapes=)", "`shapes` of `sard.build`", "`sard.build`"),
    ],
)
def test_only_an_upgrade_step_that_names_it_lets_a_name_go(line, right, wrong):
    changelog = "# Log\n## Next\n### Upgrading\n- {}\n### New\n- {}\n## Last\n### Upgrading\n- {}"
    assert unannounced({line}, set(), changelog.format(right, "", "")) == []
    assert unannounced({line}, set(), changelog.format(wrong, right, right)) == [line]
    assert unannounced({line}, {line, "option new"}, changelog.format("", "", "")) == []


def test_only_documented_names_are_recorded():
    manual = "Set `SARD_ONE`, and call `sard.helper`."
    documented = ["environment SARD_ONE", "python sard.helper", "python sard.OrtValue.numpy"]
    others = ["environment SARD_TWO", "python sard.helper(0: x)", "python sard.backend.SardRep"]
    assert [line for line in documented + others if is_documented(line, manual)] == documented


def test_the_package_shows_only_its_listed_names():
    shown = {name for name, member in vars(sard).items() if not inspect.ismodule(member)}
    assert {name for name in shown if not name.startswith("_")} <= set(sard.__all__)


def record():
    found, manual = set().union(*map(lines_of, KINDS)), read("README.md", "docs/*.md")
    check(set(RECORD.read_text().splitlines()), found)
    RECORD.write_text("".join(f"{line}\n" for line in sorted(found) if is_documented(line, manual)))
