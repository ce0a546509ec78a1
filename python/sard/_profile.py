"""Gathers the steps that a session's runs record, and writes them as one Chrome trace."""

import datetime
import itertools
import json
import os
from typing import Any

from . import _core


class Profile:
    def __init__(self, prefix: str) -> None:
        now = datetime.datetime.now()
        self._stem = f"{prefix}_{now:%Y-%m-%d_%H-%M-%S}_{now.microsecond // 1000:03}"
        self._folder = os.getcwd()
        self._model: _core.Model | None = None
        self._events: list[dict[str, Any]] = []

    def follow(self, model: _core.Model | None) -> None:
        """Keeps the events that the current model recorded, and records `model` from now on."""
        if self._model is not None:
            self._model.configure("profile", "0")
            self._events += json.loads(self._model.take_profile())
        self._model = model

    def write(self) -> str:
        """Stops recording and returns the name of a new file."""
        self.follow(None)
        text = json.dumps(sorted(self._events, key=lambda event: event["ts"]))
        folder = "" if self._folder == os.getcwd() else self._folder
        for attempt in itertools.count():
            name = os.path.join(folder, f"{self._stem}{f'_{attempt}' if attempt else ''}.json")
            try:
                with open(name, "x", encoding="utf-8") as file:
                    file.write(text)
                break
            except FileExistsError:  # another session began in the same millisecond
                continue
        return name
