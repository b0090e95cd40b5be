"""Several models in one real MLServer."""

import json

from node.servers import SERVERS, multiply, product
from node.tier.site import reach

from stacks import write_files


def test_two_models_answer_from_one_pod_and_each_is_unloaded_alone(site, tmp_path):
    factors = {"double": 2, "triple": 3}
    for name, factor in factors.items():
        settings = {"name": name, "implementation": "scale.Scale", "parameters": {"uri": "./factor"}}
        files = {"model-settings.json": json.dumps(settings), "factor": str(factor)}
        write_files(tmp_path / name, files | {"scale.py": (SERVERS / "mlserver/scale.py").read_text()})
    models = {name: {"model": f"./{name}", "gpuMemory": "30%"} for name in factors}
    small = reach(site.up(tmp_path, {"small": {"runtime": "mlserver", "models": models}})["small"]["http"])

    assert [product(multiply(small, name, 7)) for name in factors] == [14, 21]
    assert len(site.pods("small")) == 1

    small.post("/v2/repository/models/double/unload").raise_for_status()
    assert multiply(small, "double", 7).status_code == 404
    assert product(multiply(small, "triple", 7)) == 21
    # Or else the Service would soon drop the pod, and the other model with it.
    probe = site.pods("small")[0]["spec"]["containers"][0]["readinessProbe"]["httpGet"]["path"]
    assert small.get(probe).status_code == 200

    small.post("/v2/repository/models/double/load").raise_for_status()
    assert product(multiply(small, "double", 7)) == 14
