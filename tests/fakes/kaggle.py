"""Fakes of Kaggle's dataset API, which the real kagglehub calls, and of its kaggle_secrets module."""

import os
import types
from email.message import Message
from urllib.error import HTTPError

from tests.fakes.server import FakeServer, Response

WEB_BASE_URL = "https://www.kaggle.com"


class FakeKaggle(FakeServer):
    """One user with at most one dataset. Handlers have the names of the RPC methods.

    `versions` holds a {file name: bytes} for each version; the last `processing_count` are not yet visible.
    `failures` maps an RPC method to the HTTP statuses of its next responses (None: close the connection).
    """

    username = "someone"
    handle = "someone/monitor-state"

    def __init__(self):
        super().__init__()
        self.versions, self.blobs = [], []
        self.failures = {}
        self.processing_count = 0
        self.is_private = None

    def install(self, monkeypatch):
        from kagglesdk import kaggle_env

        monkeypatch.setitem(kaggle_env._env_to_endpoint, kaggle_env.KaggleEnv.PROD, self.url)
        monkeypatch.setenv("KAGGLE_API_TOKEN", "KGAT_fake")
        monkeypatch.setenv("BLOG_MONITOR_DATASET", self.handle)

    def respond(self, request):
        method_name = request.path.rpartition("/")[2]
        if request.method == "PUT":
            self.blobs[int(method_name)][1] = request.body
            return Response()
        if self.failures.get(method_name):
            status = self.failures[method_name].pop(0)
            return status and Response({"code": status, "message": "Injected failure."}, status)
        return getattr(self, method_name)(request.json())

    def Hello(self, body):
        return Response({"userName": self.username})

    def GetDataset(self, body):
        version_number = len(self.versions) - self.processing_count
        if not version_number or f"{body['ownerSlug']}/{body['datasetSlug']}" != self.handle:
            return Response({"code": 403, "message": "Permission denied."}, 403)
        return Response({"currentVersionNumber": version_number})

    def DownloadDataset(self, body):
        files = self.versions[body["datasetVersionNumber"] - 1]
        return Response(files[body["fileName"]]) if body["fileName"] in files else Response("Not found", 404)

    def ListTreeDatasetFiles(self, body):
        return Response({"files": [], "directories": []})

    def StartBlobUpload(self, body):
        blob_index = len(self.blobs)
        self.blobs.append([body["name"], None])
        return Response({"token": str(blob_index), "createUrl": f"{self.url}/blobs/{blob_index}"})

    def CreateDataset(self, body):
        if self.versions:
            return Response({"error": "The requested title is already in use."})
        self.handle, self.is_private = f"{body['ownerSlug']}/{body['slug']}", body["isPrivate"]
        return self.CreateDatasetVersion({"body": body})

    def CreateDatasetVersion(self, body):
        self.versions.append(dict(self.blobs[int(file["token"])] for file in body["body"]["files"]))
        return Response({"status": "ok"})


class BackendError(Exception):
    pass


def build_http_error(status, retry_after=None):
    """Return the exception that Kaggle's secrets client raises for an HTTP error status."""
    headers = Message()
    if retry_after is not None:
        headers["Retry-After"] = retry_after
    error = ConnectionError("Connection error trying to communicate with service.")
    error.__cause__ = HTTPError(WEB_BASE_URL, status, "", headers, None)
    return error


def build_secrets_module(secrets):
    """Build a kaggle_secrets module that serves the dict `secrets`. A value that is an exception is raised.

    `requested_labels` logs every read. With `rate_limit` set, the read after each `rate_limit` reads gets
    HTTP 429 with `retry_after`. Any KAGGLE_URL_BASE other than the website's gets HTTP 400.
    """
    module = types.ModuleType("kaggle_secrets")
    module.secrets, module.requested_labels = secrets, []
    module.rate_limit, module.retry_after = None, "0"

    class UserSecretsClient:
        def __init__(self):
            self._base_url = os.environ.get("KAGGLE_URL_BASE", WEB_BASE_URL)

        def get_secret(self, label):
            module.requested_labels.append(label)
            if self._base_url != WEB_BASE_URL:
                raise build_http_error(400)
            if module.rate_limit is not None and len(module.requested_labels) % (module.rate_limit + 1) == 0:
                raise build_http_error(429, module.retry_after)
            value = secrets.get(label, BackendError(f"No user secrets exist for label {label}"))
            if isinstance(value, Exception):
                raise value
            return value

    module.UserSecretsClient = UserSecretsClient
    return module
