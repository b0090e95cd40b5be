"""The real control plane, with stand-ins for the nodes and the Pulumi provider."""
