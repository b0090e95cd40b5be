"""Stand-ins for Azure, written from Azure's documented behaviour and not from the planner."""
