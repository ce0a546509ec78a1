"""Fetching ONNX models from Hugging Face. Only `repository` uses huggingface_hub."""

from pathlib import Path


def pull(repository: str, file: str | None = None, *, revision: str | None = None) -> Path:
    """Fetches an ONNX model and its external data into Hugging Face's cache, and returns its path.

    `repository` is OWNER/NAME, and `revision` is a branch, a tag or a commit. Where the repository
    has several models, `file` chooses one. It needs the extra `sard[hub]`.
    """
    from .choice import choose  # These are not needed until now, and `import sard` stays quick.
    from .repository import Repository

    source = Repository(repository, revision)
    return source.fetch_model(choose(repository, source.models, file))
