"""The part of Hugging Face's HTTP interface that huggingface_hub needs to fetch a model."""

import contextlib
import hashlib
import http.server
import json
import re
import threading
from urllib.parse import unquote, urlsplit

INFO = re.compile(r"/api/models/([^/]+/[^/]+)(?:/revision/(.+))?")
FILE = re.compile(r"/([^/]+/[^/]+)/resolve/([^/]+)/(.+)")


def commit_of(files):
    return hashlib.sha1(repr(files).encode()).hexdigest()


class Hub(http.server.ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.address = f"http://127.0.0.1:{self.server_port}"
        self.branches = {}  # from a repository to its branches, and from those to their files
        self.commits = {}
        self.gated = set()
        self.downloads = []
        self.after_download = lambda: None
        self.is_down = False

    def publish(self, repository, files, branch="main"):
        self.branches.setdefault(repository, {})[branch] = files
        self.commits[commit_of(files)] = files


class Handler(http.server.BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def answer(self, status, body=b"{}", **headers):
        self.send_response(status)
        for name, text in (headers | {"Content_Length": len(body)}).items():
            self.send_header(name.replace("_", "-"), text)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def do_GET(self):
        hub, path = self.server, urlsplit(self.path).path
        match = INFO.fullmatch(path) or FILE.fullmatch(path)
        if hub.is_down or not match:
            return  # closes the connection
        repository, revision = match[1], unquote(match[2] or "main")
        if repository not in hub.branches:
            return self.answer(401, X_Error_Code="RepoNotFound")
        files = hub.branches[repository].get(revision, hub.commits.get(revision))
        if files is None:
            return self.answer(404, X_Error_Code="RevisionNotFound")
        commit = commit_of(files)
        if match.re is INFO:
            info = {"id": repository, "sha": commit, "siblings": [{"rfilename": f} for f in files]}
            return self.answer(200, json.dumps(info).encode())
        if repository in hub.gated:
            return self.answer(403, X_Error_Code="GatedRepo")
        name = unquote(match[3])
        if self.command == "GET":
            hub.downloads.append(name)
            hub.after_download()
        etag = hashlib.sha256(files[name]).hexdigest()
        return self.answer(200, files[name], ETag=f'"{etag}"', X_Repo_Commit=commit)

    do_HEAD = do_GET


@contextlib.contextmanager
def mock_hub():
    with Hub() as hub:
        thread = threading.Thread(target=hub.serve_forever, args=[0.01])
        thread.start()
        try:
            yield hub
        finally:
            hub.shutdown()
            thread.join()
