"""An MLServer server as Seldon Core 2 resources: one Server, and a Model for each model."""

from dataclasses import replace

from pulumi import Input, Resource, ResourceOptions
from pulumi_kubernetes.apiextensions import CustomResource
from pulumi_kubernetes.core import v1 as core
from pulumi_kubernetes.meta import v1 as meta

from ..components.charts import SELDON_MESH
from ..planner import names
from ..planner.pods import PodPlan
from ..planner.runtimes.mlserver import SELDON_SIDECARS
from ..planner.servers import ServerPlan
from .pod import Extras, pod_parts
from .services import alias

_VERSION = "mlops.seldon.io/v1alpha1"
# Each replica has a disk of copies, which would be billed for ever.
_DISKS_GO = {"statefulSetPersistentVolumeClaimRetentionPolicy": {"whenDeleted": "Delete", "whenScaled": "Delete"}}


def seldon_server(
    plan: ServerPlan, namespace: Input[str], pod: PodPlan, extras: Extras, child: ResourceOptions
) -> Resource:
    container, spec = pod_parts(replace(pod, requests=pod.requests.minus(SELDON_SIDECARS)), extras)
    # Seldon merges these into its own pod by container name. Its agent has rclone fetch each model from a local path.
    del container["command"], container["args"], spec["automount_service_account_token"], spec["security_context"]
    container["name"] = "mlserver"
    spec["containers"] = [
        core.ContainerArgs(**container),
        core.ContainerArgs(name="rclone", volume_mounts=container["volume_mounts"]),
    ]
    server = CustomResource(
        plan.name,
        _VERSION,
        "Server",
        {"serverConfig": "mlserver", "replicas": plan.replicas.least, "podSpec": core.PodSpecArgs(**spec), **_DISKS_GO},
        meta.ObjectMetaArgs(name=plan.name, namespace=namespace, labels={names.WORKLOAD_LABEL: plan.name}),
        opts=child,
    )
    for name, folder in (plan.launch.seldon_models or {}).items():
        model = {"storageUri": folder, "server": plan.name, "replicas": plan.replicas.least}
        after = child.merge(ResourceOptions(depends_on=[server]))
        CustomResource(name, _VERSION, "Model", model, meta.ObjectMetaArgs(name=name, namespace=namespace), opts=after)
    alias(plan.service("http"), namespace, names.host(SELDON_MESH), child)
    return server
