"""A server that shows what reached it, and when."""

import hashlib
import socket
import threading
import time

from flask import Flask, request

app = Flask(__name__)
released = threading.Event()


@app.route("/echo", methods=["GET", "POST"])
def echo():
    time.sleep(float(request.args.get("seconds", 0)))
    digest = hashlib.sha256(request.get_data()).hexdigest()
    return {"pod": socket.gethostname(), "sha256": digest, "headers": dict(request.headers)}


@app.get("/stream")
def stream():
    def lines():
        yield "first\n"
        yield "released\n" if released.wait(20) else "never released\n"

    return lines(), {"Content-Type": "application/x-ndjson"}


@app.post("/release")
def release():
    released.set()
    return {}
