from gpuyard.infra.program import run

run()
