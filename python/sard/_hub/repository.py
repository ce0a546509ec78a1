"""A repository on Hugging Face, or what the cache holds of it when the hub is out of reach."""

import contextlib
import os
import posixpath
import warnings
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from .._errors import InvalidArgument, InvalidGraph, InvalidProtobuf, NoSuchFile
from .choice import printable
from .external_data import locations_of

try:
    import huggingface_hub
    from huggingface_hub import constants, errors
except ModuleNotFoundError as missing:
    raise ModuleNotFoundError(
        "fetching a model needs Sard's extra 'hub'. Install it with: pip install huggingface_hub",
        name=missing.name,
    ) from missing

_LISTING_SECONDS = 30
_LOG_IN = "log in with `hf auth login` or set HF_TOKEN"


def _first_line(failure: Exception) -> str:
    return printable(str(failure).strip().partition("\n")[0]) or type(failure).__name__


def _leaves_folder(path: str) -> bool:
    parts = PurePosixPath(path.replace("\\", "/"))
    names_drive = any(os.path.splitdrive(part)[0] for part in parts.parts)  # only on Windows
    return parts.is_absolute() or ".." in parts.parts or names_drive


def _is_plain(file: str) -> bool:
    """Git has only such paths, but a mirror may list any."""
    return not _leaves_folder(file) and posixpath.normpath(file) == file


class Repository:
    """`models` has the paths of its ONNX files, of which there is at least one."""

    def __init__(self, name: str, revision: str | None) -> None:
        self._name = name
        self._revision = revision or "main"
        self._is_offline = False
        try:
            with self._explaining_failures():
                info = huggingface_hub.model_info(name, revision=revision, timeout=_LISTING_SECONDS)
            self._files = {
                file.rfilename for file in info.siblings or () if _is_plain(file.rfilename)
            }
        except ConnectionError as failure:
            self._is_offline = True
            self._files = self._cached_files()
            if not self.models:
                raise ConnectionError(f"{failure}, and the cache has no model of it") from failure
            warnings.warn(f"{failure}; using the models that are in the cache", stacklevel=3)
        if not self.models:
            raise NoSuchFile(
                f"{name} has no ONNX model. Look for a conversion of it, as the owner "
                f"onnx-community has many, or export one: optimum-cli export onnx -m {name} FOLDER"
            )

    @property
    def models(self) -> list[str]:
        return sorted(file for file in self._files if file.lower().endswith(".onnx"))

    def fetch_model(self, file: str) -> Path:
        """The path is a link in the cache, and must stay one: the data lies beside the link."""
        path = self._fetch(file, self._revision)
        # A branch may move meanwhile. The cache's folder is named after the model's commit.
        commit = path.parents[file.count("/")].name
        for data_file in self._data_files(file, path):
            self._fetch(data_file, commit)
        return path

    def _data_files(self, model: str, path: Path) -> list[str]:
        subject = printable(f"{model} in {self._name}")
        try:
            locations = locations_of(path)
        except ValueError as failure:
            raise InvalidProtobuf(f"{subject} is not an ONNX model: {failure}") from None
        files = []
        for location in locations:
            if _leaves_folder(location):
                raise InvalidGraph(
                    f"{subject} refers to external data outside its folder: {printable(location)}"
                )
            files.append(posixpath.normpath(posixpath.join(posixpath.dirname(model), location)))
            if files[-1] not in self._files:
                place = "the cache" if self._is_offline else "the repository"
                raise NoSuchFile(
                    f"{subject} needs the external data '{printable(location)}', "
                    f"which is not in {place}"
                )
        return files

    def _fetch(self, file: str, revision: str) -> Path:
        with self._explaining_failures():
            path = huggingface_hub.hf_hub_download(
                self._name, file, revision=revision, local_files_only=self._is_offline
            )
        return Path(path)

    def _cached_files(self) -> set[str]:
        try:
            cache = huggingface_hub.scan_cache_dir(constants.HF_HUB_CACHE)
        except errors.CacheNotFound:
            return set()
        return {
            file.file_path.relative_to(revision.snapshot_path).as_posix()
            for repository in cache.repos
            if (repository.repo_type, repository.repo_id) == ("model", self._name)
            for revision in repository.revisions
            if self._revision in (revision.commit_hash, *revision.refs)
            for file in revision.files
        }

    @contextlib.contextmanager
    def _explaining_failures(self) -> Iterator[None]:
        name = self._name
        try:
            yield
        except errors.HFValidationError:
            raise InvalidArgument(
                f"'{printable(name)}' is not the name of a repository, which is OWNER/NAME"
            ) from None
        except errors.GatedRepoError as failure:
            raise PermissionError(
                f"{name} is gated. Accept its terms on its page, and then {_LOG_IN}"
            ) from failure
        except errors.RepositoryNotFoundError as failure:
            raise NoSuchFile(
                f"there is no repository {name}. If it is private, {_LOG_IN}"
            ) from failure
        except errors.RevisionNotFoundError as failure:
            raise NoSuchFile(f"{name} has no revision '{self._revision}'") from failure
        except Exception as failure:
            if isinstance(failure, OSError) and failure.filename:  # about a file of the cache
                raise
            # The HTTP client's exceptions have no base class in common with the hub's.
            raise ConnectionError(f"cannot fetch {name} ({_first_line(failure)})") from failure
