"""A range of replicas: callers reach the server through KEDA's interceptor, which counts what is in flight."""

from pulumi import Input, Resource, ResourceOptions
from pulumi_kubernetes.apiextensions import CustomResource
from pulumi_kubernetes.core import v1 as core
from pulumi_kubernetes.meta import v1 as meta

from ..components.charts import HTTP_ADD_ON, SCALER_PORT
from ..planner import names
from ..planner.servers import ServerPlan
from .services import alias, service

_INTERCEPTOR = names.host(f"{HTTP_ADD_ON}-interceptor-proxy", names.SYSTEM_NAMESPACE)


def front(plan: ServerPlan, namespace: Input[str], child: ResourceOptions) -> core.Service:
    """The Service with the server's name. It must be made before the Deployment is changed.

    Pulumi deletes last, so on going from a range to a count, KEDA would undo the count before its object went. This
    Service is replaced at that edit, and takes along the ScaledObject that is named after it.
    """
    first = child.merge(ResourceOptions(replace_on_changes=["spec.type"], delete_before_replace=True))
    if plan.scaled:
        return alias(plan.name, namespace, _INTERCEPTOR, first)
    return service(plan.name, namespace, plan.name, plan.launch.ports, first)


def scale(
    plan: ServerPlan, namespace: Input[str], own: core.Service, deployment: Resource, child: ResourceOptions
) -> None:
    """`own` is what `front` made."""
    pods, routes = f"{plan.name}--pods", {}
    service(pods, namespace, plan.name, plan.launch.ports, child)
    for protocol, port in plan.launch.ports.items():
        if (name := plan.service(protocol)) != plan.name:
            alias(name, namespace, _INTERCEPTOR, child)
        parts = names.host(name).split(".")
        spec = {
            "target": {"service": pods, "port": port},
            "rules": [{"hosts": [".".join(parts[:length]) for length in (1, 2, 3, len(parts))]}],
            "scalingMetric": {"concurrency": {"targetValue": plan.concurrency}},
            # A long answer that is not streamed has no headers until it is whole.
            "timeouts": {"readiness": f"{plan.deadline_seconds}s", "responseHeader": f"{plan.deadline_seconds}s"},
        }
        metadata = meta.ObjectMetaArgs(name=name, namespace=namespace)
        routes[name] = CustomResource(name, "http.keda.sh/v1beta1", "InterceptorRoute", spec, metadata, opts=child)
    scaler = f"{names.host(f'{HTTP_ADD_ON}-external-scaler', names.SYSTEM_NAMESPACE)}:{SCALER_PORT}"
    scaled = {
        "scaleTargetRef": {"name": plan.name},
        "minReplicaCount": plan.replicas.least,
        "maxReplicaCount": plan.replicas.most,
        "cooldownPeriod": plan.idle_seconds,
        "pollingInterval": 5,
        "advanced": {
            "horizontalPodAutoscalerConfig": {
                "behavior": {"scaleDown": {"stabilizationWindowSeconds": min(plan.idle_seconds, 3600)}}
            }
        },
        "triggers": [
            {"type": "external-push", "metadata": {"scalerAddress": scaler, "interceptorRoute": name}}
            for name in routes
        ],
    }
    # KEDA asks for the routes once, and would scale on CPU if they were not there yet.
    after = child.merge(ResourceOptions(depends_on=[deployment, *routes.values()]))
    metadata = meta.ObjectMetaArgs(name=own.metadata.name, namespace=namespace)
    CustomResource(plan.name, "keda.sh/v1alpha1", "ScaledObject", scaled, metadata, opts=after)
