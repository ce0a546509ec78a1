"""Which of a repository's models a user means."""

from .._errors import InvalidArgument, NoSuchFile

_USUAL_NAMES = ("model.onnx", "onnx/model.onnx")
_MOST_LISTED = 40


def printable(text: str) -> str:
    """Names come from strangers, so their control characters must not reach a terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def listing(models: list[str]) -> str:
    lines = [printable(model) for model in models[:_MOST_LISTED]]
    if len(models) > _MOST_LISTED:
        lines.append(f"and {len(models) - _MOST_LISTED} more, which `sard pull --list` shows")
    return "".join(f"\n  {line}" for line in lines)


def default_of(models: list[str]) -> str | None:
    """The model of which the others are variants, as net_int8.onnx is of net.onnx."""
    for name in _USUAL_NAMES:
        if name in models:
            return name
    shortest = min(models, key=len)
    variants = tuple(shortest[: -len(".onnx")] + separator for separator in "_-.")
    return shortest if all(model.startswith(variants) for model in models) else None


def candidates_for(repository: str, models: list[str], file: str | None) -> list[str]:
    """The models that `file` may mean. It may leave out the folders and the suffix."""
    if file is None:
        default = default_of(models)
        return [default] if default else models
    if file in models:
        return [file]
    endings = (f"/{file}", f"/{file}.onnx")
    if matches := [model for model in models if f"/{model}".endswith(endings)]:
        return matches
    raise NoSuchFile(f"{repository} has no model '{file}'. It has:{listing(models)}")


def choose(repository: str, models: list[str], file: str | None) -> str:
    candidates = candidates_for(repository, models, file)
    if len(candidates) > 1:
        raise InvalidArgument(
            f"{repository} has several models, so name one after the repository:"
            f"{listing(candidates)}"
        )
    return candidates[0]
