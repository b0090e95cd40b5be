"""The gpuyard command: arguments and printing."""
