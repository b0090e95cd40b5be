"""A rehearsal can fail. Each test breaks the program in one way."""

import json

import pytest

from stacks import API, SAVED_MODEL, T4, gpuyard, write_files, write_stack

STACK = {
    "pools": {"a": {"size": T4, "nodes": "0..1", "spot": True}, "b": {"size": T4}},
    "serving": {"api": {**API, "pool": "a"}, "tf": {"runtime": "tfserving", "model": "./model", "pool": "b"}},
}
BREAKAGES = {
    "the plugin does not tolerate spot": (
        "from gpuyard.components import device_plugin as d, pool\n"
        "d.tolerations = lambda p: [t for t in pool.tolerations(p) if t.value != 'spot']",
        ["Insufficient nvidia.com/gpu", "no working device plugin", "scalesetpriority=spot"],
    ),
    "a pool's name has a hyphen": (
        "from gpuyard.planner import names\nnames.azure_pool = lambda name, fixed: f'gpu-{name}'",
        ["Agent pool name gpu-a is invalid"],
    ),
    "pools are made at once": (
        "from gpuyard.infra import platform as p\nPool = p.Pool\np.Pool = lambda name, args, opts: Pool(name, args)",
        ["OperationNotAllowed"],
    ),
    "the nodes may not read the model store": (
        "from gpuyard.components import roles, volumes\n"
        "volumes.grant = lambda name, role, *more: roles.grant(name, roles.Role.NETWORK_CONTRIBUTOR, *more)",
        ["volume models cannot be mounted"],
    ),
    "the node count is not ignored": (
        "from gpuyard.components import live\nlive._settings = lambda resource: None",
        ["a second preview would update azure-native:containerservice:"],
    ),
}


@pytest.mark.parametrize("breakage", BREAKAGES)
def test_it_names_the_fault_and_exits_1(tmp_path, breakage):
    code, words = BREAKAGES[breakage]
    program = f"{code}\nfrom gpuyard.infra.program import run\nrun()\n"
    write_files(tmp_path, {**SAVED_MODEL, "Pulumi.yaml": "name: broken\nruntime: python\n", "__main__.py": program})
    run = gpuyard("rehearse", write_stack(tmp_path, STACK), "--out", tmp_path / "out")
    assert run.returncode == 1
    assert [word for word in words if word not in run.stdout] == [], run.stdout
    assert json.loads((tmp_path / "out/report.json").read_text())["ok"] is False


def test_a_stack_that_is_not_there_is_a_wrong_call():
    run = gpuyard("rehearse", "devv")
    assert (run.returncode, run.stderr.endswith("It has: dev, prod, staging.\n")) == (2, True)


def test_a_stack_file_that_is_no_yaml_still_gives_a_report(tmp_path):
    write_files(tmp_path, {"stack.yaml": "config: {a: ["})
    assert gpuyard("rehearse", "stack.yaml", "--out", "out", cwd=tmp_path).returncode == 1
    assert "cannot be read" in json.loads((tmp_path / "out/report.json").read_text())["errors"][0]
