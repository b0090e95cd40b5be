# yaml-language-server: $schema=../../stacks/schema.json
# The same two models through Seldon Core 2, which the stack installs. Production use needs a licence from Seldon.
config:
  azure-native:location: eastus
  gpuyard:pools:
    t4: {size: Standard_NC4as_T4_v3, nodes: 0..1}
  gpuyard:serving:
    small:
      runtime: mlserver
      operator: seldon
      models:
        gpt2: {model: hf://openai-community/gpt2, gpuMemory: 30%}
        smol: {model: hf://HuggingFaceTB/SmolLM2-135M-Instruct, gpuMemory: 4GiB}
