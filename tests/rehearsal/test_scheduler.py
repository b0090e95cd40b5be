"""The planner's verdict on placement, against the real scheduler's. GPUYARD_RANDOM_STACKS=200 runs the long form."""

import os
import random
import time

import pytest
from gpuyard.components import device_plugin
from gpuyard.components.pool import pool_settings
from gpuyard.planner import names, pods
from gpuyard.planner.plan import make_plan
from gpuyard.rehearsal.kubernetes.api import named
from gpuyard.sources.local import ProjectSources
from gpuyard.workloads.pod import Extras, pod_template
from pulumi import _types
from pydantic.alias_generators import to_camel

from stacks import API, JOB

SEEDS = range(int(os.environ.get("GPUYARD_RANDOM_STACKS", 8)))
POOLS = [
    ({"size": "NC4as_T4_v3"}, 4, 28, 1),
    ({"size": "NC8as_T4_v3", "timeSlices": 4}, 8, 56, 1),
    ({"size": "NC24ads_A100_v4", "mig": "2g"}, 24, 220, 1),
    ({"size": "NC48ads_A100_v4", "spot": True}, 48, 440, 2),
    ({"size": "NC64as_T4_v3"}, 64, 440, 4),
    ({"size": "NC96ads_A100_v4", "zones": [1, 2]}, 96, 880, 4),
    ({"size": "D8ds_v5"}, 8, 32, 0),
]


def random_stack(seed):
    """Tight on purpose, so that about half do not fit."""
    chance = random.Random(seed)
    kinds = {f"p{number}": chance.choice(POOLS) for number in range(chance.randint(1, 2))}

    def pod():
        pool, (_, vcpus, gib, gpus) = chance.choice(list(kinds.items()))
        keys = {"pool": pool, "gpus": chance.randint(1, gpus) + (gpus > 1 and chance.random() < 0.03) if gpus else 0}
        if chance.random() < 0.5:
            keys["cpu"] = round(vcpus * chance.uniform(0.05, 0.9), 1)
        if chance.random() < 0.4:
            keys["memory"] = f"{gib * chance.uniform(0.05, 0.93):.1f}GiB"
        return keys

    most = {name: chance.randint(2, 6) for name in kinds}
    config = {
        "pools": {
            name: {**kind[0], "nodes": f"{chance.choice([0, 1, most[name]])}..{most[name]}"}
            for name, kind in kinds.items()
        },
        "serving": {f"s{n}": {**API, **pod(), "replicas": chance.randint(1, 3)} for n in range(chance.randint(1, 3))},
        "training": {f"j{n}": {**JOB, **pod(), "workers": chance.randint(1, 3)} for n in range(chance.randint(0, 2))},
    }
    return {"azure-native:location": "eastus", **{f"gpuyard:{key}": value for key, value in config.items()}}


def plain(value):
    if _types.is_input_type(type(value)):
        value = _types.input_type_to_dict(value)
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items() if item is not None}
    return [plain(item) for item in value] if isinstance(value, list) else value


class Cluster:
    """Our pools and our pods, with no Pulumi between them and the control plane."""

    def __init__(self, yard):
        yard.up({})
        self.stage, self.api = yard.stage, yard.stage.plane.api
        (self.id,) = self.stage.azure.all("managedClusters")

    def add_pool(self, pool):
        body = {to_camel(key): value for key, value in pool_settings(pool, None).items() if value is not None}
        self.stage.azure.put(f"{self.id}/agentPools/{pool.azure_name}", {**body, "count": pool.nodes.least})
        if pool.size.gpu:
            config = named("ConfigMap", pool.azure_name, names.SYSTEM_NAMESPACE)
            self.api.apply(config | {"data": {"config.yaml": device_plugin.plugin_config(pool)}})
            labels = {"pool": pool.azure_name}
            template = {"metadata": {"labels": labels}, "spec": plain(device_plugin.plugin_pod(pool, pool.azure_name))}
            spec = {"selector": {"matchLabels": labels}, "template": template}
            self.api.apply(named("DaemonSet", pool.azure_name, names.SYSTEM_NAMESPACE, "apps/v1") | {"spec": spec})

    def places(self, wanted):
        for name, pod, number in wanted:
            template = plain(pod_template(name, pod, Extras({names.AZURE_POOL_LABEL: pod.pool.azure_name})))
            template["metadata"]["generateName"] = f"{name}-"
            for _ in range(number):
                self.api.call("POST", "/api/v1/namespaces/gpuyard/pods", template)
        return self.settles()

    def settles(self):
        aks, began = self.stage.aks, time.monotonic()
        while aks.looked_at < began or (aks.waiting and aks.looked_at - max(began, aks.changed_at) < 3):
            time.sleep(0.03)
        assert all("nodes are available" in why for why in aks.waiting.values()), aks.waiting
        return not aks.waiting

    def remove(self, selector=""):
        self.api.call("DELETE", "/api/v1/namespaces/gpuyard/pods", labelSelector=selector, gracePeriodSeconds="0")

    def clear(self):
        self.remove()
        for kind in ("/apis/apps/v1/namespaces/{}/daemonsets", "/api/v1/namespaces/{}/pods"):
            self.api.call("DELETE", kind.format(names.SYSTEM_NAMESPACE), gracePeriodSeconds="0")
        for pool in self.stage.azure.all("agentPools"):
            if not pool.endswith("/system"):
                self.stage.azure.delete(pool)
        assert self.settles()


@pytest.fixture(scope="module")
def cluster(open_yard):
    with open_yard() as yard:
        yield Cluster(yard)


def fits(plan):
    errors = {finding.rule for finding in plan.findings if finding.level == "error"}
    assert errors <= {"pod-too-large", "pool-too-small"}
    return not errors


def test_the_stacks_have_both_verdicts(tmp_path):
    assert (
        0.25
        <= sum(fits(make_plan(random_stack(seed), ProjectSources(tmp_path))) for seed in SEEDS) / len(SEEDS)
        <= 0.75
    )


@pytest.mark.parametrize("seed", SEEDS)
def test_the_scheduler_agrees(cluster, seed, tmp_path, monkeypatch):
    verdict = fits(make_plan(random_stack(seed), ProjectSources(tmp_path)))
    # The scheduler is also given the pods that the planner would stop.
    monkeypatch.setattr(pods, "_check_node", lambda *_: True)
    plan = make_plan(random_stack(seed), ProjectSources(tmp_path))
    cluster.clear()
    for pool in list(plan.pools.values())[1:]:
        cluster.add_pool(pool)

    def start(group):
        servers = [plan.servers[name] for name in random.Random(seed).sample(group, len(group))]
        return cluster.places([(server.name, server.pod, server.replicas.least) for server in servers])

    def run(job):
        placed = cluster.places([(job.name, job.pod, job.parts["workers"].count)])
        cluster.remove(f"{names.WORKLOAD_LABEL}={job.name}")
        return placed

    groups = [group for placement in plan.placements.values() for group in placement.start_order]
    assert (all(map(start, groups)) and all(map(run, plan.jobs.values()))) == verdict, random_stack(seed)
