"""A changed model, while callers keep asking."""

from collections import Counter

from node.servers import SERVERS, multiply, product
from node.tier.load import load, new_connections
from node.tier.site import reach, wait_for

from stacks import write_files

CONFIG = """
backend: "python"
input {name: "x" data_type: TYPE_INT32 dims: [1]}
output {name: "y" data_type: TYPE_INT32 dims: [1]}
"""
SERVER = {"runtime": "triton", "model": "./repository", "expose": "public", "apiKey": {"secret": "numbers"}}
INSIDE = "http://numbers.gpuyard.svc.cluster.local:8000"


def test_a_model_update_drops_no_request_where_the_pool_has_a_spare_gpu(site, public_site, tmp_path):
    def deploy(factor):
        model = {"config.pbtxt": CONFIG, "1/model.py": (SERVERS / "triton/scale.py").read_text(), "1/factor": factor}
        write_files(tmp_path / "repository/scale", model)
        public_site.up(tmp_path, {"numbers": SERVER})

    def ask(client):
        return product(multiply(client, "scale", 7))

    deploy("2")
    reach(INSIDE)
    (old,) = (pod["metadata"]["uid"] for pod in site.pods("numbers"))
    key = public_site.bearer("numbers")
    # The Service can move only new connections. The proxy can move the requests of a lasting one.
    with (
        load(lambda: new_connections(INSIDE), ask, callers=2) as inside,
        load(lambda: public_site.client("numbers", headers=key), ask, callers=2) as outside,
    ):
        deploy("3")
        wait_for("the old pod to end", lambda: old not in [pod["metadata"]["uid"] for pod in site.pods("numbers")])

    for answers in (inside, outside):
        assert set(answers) == {14, 21}, Counter(answers)
        assert (answers[0], answers[-1]) == (14, 21)
