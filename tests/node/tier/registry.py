"""A registry on loopback, from which containerd pulls the local images under the names that pods ask for."""

import hashlib
import io
import json
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

_OCI = "application/vnd.oci.image"


def _digest(data):
    return f"sha256:{hashlib.sha256(data).hexdigest()}"


class Registry(ThreadingHTTPServer):
    def __init__(self, images):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.blobs = {}
        self.manifests = {name: self._manifest(image) for name, image in images.items()}
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def _manifest(self, image):
        files = {(layer / "digest").read_text(): layer / "layer.tar" for layer in image.layers}
        rootfs = {"type": "layers", "diff_ids": list(files)}
        config = json.dumps({"architecture": "amd64", "os": "linux", "config": image.config, "rootfs": rootfs}).encode()
        self.blobs |= {**files, _digest(config): config}
        manifest = {
            "schemaVersion": 2,
            "mediaType": f"{_OCI}.manifest.v1+json",
            "config": {"mediaType": f"{_OCI}.config.v1+json", "digest": _digest(config), "size": len(config)},
            "layers": [
                {"mediaType": f"{_OCI}.layer.v1.tar", "digest": digest, "size": file.stat().st_size}
                for digest, file in files.items()
            ],
        }
        return json.dumps(manifest).encode()


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        *_, name, kind, reference = self.path.partition("?")[0].split("/")
        found = self.server.manifests.get(name) if kind == "manifests" else self.server.blobs.get(reference)
        if not found:
            self.send_error(404)
            return
        self.send_response(200)
        if kind == "manifests":
            self.send_header("Content-Type", f"{_OCI}.manifest.v1+json")
            self.send_header("Docker-Content-Digest", _digest(found))
        small = isinstance(found, bytes)
        self.send_header("Content-Length", str(len(found) if small else found.stat().st_size))
        self.end_headers()
        if self.command == "GET":
            with io.BytesIO(found) if small else found.open("rb") as file:
                shutil.copyfileobj(file, self.wfile, 1024**2)

    do_HEAD = do_GET
