# yaml-language-server: $schema=../../stacks/schema.json
# DALI prepares the picture on the GPU, and an ONNX model classifies it. Callers see one model, `classify`.
config:
  azure-native:location: eastus
  gpuyard:pools:
    t4: {size: Standard_NC4as_T4_v3, nodes: 0..1}
  gpuyard:serving:
    vision:
      runtime: triton
      model: ./examples/triton/repository
      ensembles: {classify: [decode, net]}
      batching: {maxSize: 32}
