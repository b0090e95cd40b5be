# yaml-language-server: $schema=../../stacks/schema.json
# An OpenAI-compatible server that holds no GPU while nobody calls it. README.md shows how to make it public.
config:
  azure-native:location: eastus
  gpuyard:pools:
    t4: {size: Standard_NC4as_T4_v3, nodes: 0..2}
  gpuyard:serving:
    chat:
      runtime: vllm
      model: hf://HuggingFaceTB/SmolLM2-135M-Instruct
      replicas: 0..2
      concurrency: 32
