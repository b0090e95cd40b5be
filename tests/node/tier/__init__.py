"""A real Kubernetes node around the rehearsal. docs/node-tier.md describes it."""
