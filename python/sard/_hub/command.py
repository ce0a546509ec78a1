"""`sard pull`. Standard output gets only the answer, so that a shell can substitute it."""

import argparse
import signal
import sys
import warnings

from .choice import candidates_for, choose, listing, printable


def parser() -> argparse.ArgumentParser:
    """cli/pull/pull.c has the same flags."""
    result = argparse.ArgumentParser(
        prog="sard pull",
        description="Fetch an ONNX model and its data from Hugging Face, and print its path.",
        epilog='Example:\n  sard bench "$(sard pull Xenova/all-MiniLM-L6-v2)"',
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    result.add_argument("repository", metavar="OWNER/NAME")
    result.add_argument("file", metavar="FILE", nargs="?", help="which model, if there are several")
    result.add_argument("--revision", help="a branch, a tag or a commit, in place of main")
    result.add_argument("--list", action="store_true", help="list the models, and fetch none")
    return result


def _tell(text: str, end: str = "\n") -> None:
    print(text, end=end, file=sys.stderr, flush=True)


def _ask(candidates: list[str]) -> str | None:
    """None if the user gives no answer."""
    numbered = {str(number): model for number, model in enumerate(candidates, 1)}
    for number, model in numbered.items():
        _tell(f"{number:>4}  {printable(model)}")
    while True:
        _tell(f"Which model (1 to {len(candidates)})? ", end="")
        answer = sys.stdin.readline().strip()
        if not answer or answer in numbered:
            return numbered.get(answer)


def _pull(arguments: argparse.Namespace) -> str:
    from .repository import Repository  # `--help` works without huggingface_hub.

    name, file = arguments.repository, arguments.file
    source = Repository(name, arguments.revision)
    if arguments.list:
        return "\n".join(map(printable, source.models))
    candidates = candidates_for(name, source.models, file)
    if len(candidates) > 1 and sys.stdin.isatty() and sys.stderr.isatty():
        file = _ask(candidates) or file
    chosen = choose(name, source.models, file)
    _tell(f"Fetching {printable(chosen)} from {name}.")
    if file is None and (others := [model for model in source.models if model != chosen]):
        _tell(f"For another of its models, name it after the repository:{listing(others)}")
    path = str(source.fetch_model(chosen))
    return printable(path) if sys.stdout.isatty() else path


def main(words: list[str]) -> None:
    arguments = parser().parse_intermixed_args(words)
    warnings.formatwarning = lambda message, *_, **__: f"warning: {message}\n"
    try:
        print(_pull(arguments))
    except (ImportError, OSError, RuntimeError) as failure:
        sys.exit(f"sard pull: {failure}")
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
