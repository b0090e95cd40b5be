"""What runs in the tests' pods."""

from pathlib import Path

SERVERS = Path(__file__).parent
ECHO = {
    "runtime": "container",
    "image": "python:3.13-slim",
    "code": "./tests/node/servers/echo",
    "command": ["gunicorn", "--bind=0.0.0.0:5000", "--threads=32", "app:app"],
    "port": 5000,
}


def multiply(client, model, number):
    """Asks a `scale` model, in the inference protocol that Triton and MLServer share."""
    tensor = {"name": "x", "datatype": "INT32", "shape": [1], "data": [number]}
    return client.post(f"/v2/models/{model}/infer", json={"inputs": [tensor]})


def product(answer):
    assert answer.status_code == 200, f"{answer.status_code} {answer.text}"
    return answer.json()["outputs"][0]["data"][0]
