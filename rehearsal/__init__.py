"""A local Kubernetes control plane and stand-ins for Azure. It imports nothing of what it judges."""
