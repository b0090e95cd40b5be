# yaml-language-server: $schema=../../stacks/schema.json
# One SavedModel on a GPU node and on a CPU node, for `gpuyard bench on-cpu on-gpu` to compare.
config:
  azure-native:location: eastus
  gpuyard:pools:
    t4: {size: Standard_NC4as_T4_v3, nodes: 0..1}
    cpu: {size: Standard_D8ds_v5, nodes: 0..1}
  gpuyard:serving:
    on-gpu:
      runtime: tfserving
      pool: t4
      model: ./examples/quickstart/model
      batching: {maxSize: 32, maxDelay: 5ms}
    on-cpu:
      runtime: tfserving
      pool: cpu
      cpu: 7
      model: ./examples/quickstart/model
