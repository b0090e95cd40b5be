config:
  azure-native:location: eastus
  gpuyard:protect: data
  gpuyard:maxMonthlyCost: 60000
  gpuyard:tags: {team: vision}
  gpuyard:resourceGroup: rg-ml
  gpuyard:registry: true
  gpuyard:secrets:
    key: {secure: "v1:a"}
  gpuyard:huggingFaceToken: {secure: "v1:b"}
  gpuyard:cluster:
    kubernetesVersion: "1.36"
    tier: standard
    systemPool: {size: Standard_D4ds_v5, nodes: 2..3}
    network: {nodeCidr: 10.224.0.0/20, podCidr: 10.244.0.0/16, serviceCidr: 10.0.0.0/16}
    private: false
    apiAllowedIps: [203.0.113.0/24]
    admins: [{group: 00000000-0000-4000-8000-000000000003}]
    autoscaler: {scaleDownAfter: 10m}
    monitoring: true
    azureMl: {training: true, inference: true}
  gpuyard:pools:
    t4: {size: Standard_NC4as_T4_v3, nodes: 0..8}
    big: {size: Standard_NC48ads_A100_v4, nodes: 0..3, spot: true, zones: ["1"]}
    sliced: {size: Standard_NC8as_T4_v3, nodes: 1, timeSlices: 4}
    mig: {size: Standard_NC24ads_A100_v4, nodes: 1, mig: 1g}
    cpu: {size: Standard_D8ds_v5, nodes: 0..5}
  gpuyard:shares:
    data: {size: 100GiB, tier: standard, protocol: smb, upload: ./app}
    old:
      existing: /subscriptions/s/resourceGroups/g/providers/Microsoft.Storage/storageAccounts/a/fileServices/default/shares/old
  gpuyard:serving:
    api:
      runtime: container
      image: example.org/api:1
      code: ./app
      command: [gunicorn, "app:app"]
      args: [--threads=4]
      pool: t4
      gpus: 1
      cpu: 2
      memory: 8GiB
      sharedMemory: 2GiB
      scratch: 50GiB
      env: {LEVEL: info, TOKEN: {secret: key}}
      mounts: {/data: data, /old: {share: old, readOnly: true}}
      port: 5000
      healthPath: /health
      startupTimeout: 30m
      replicas: 0..4
      concurrency: 8
      expose: public
      apiKey: {secret: key}
      allowedIps: [203.0.113.0/24]
    tf: {runtime: tfserving, pool: sliced, model: ./model, batching: {maxSize: 32, maxDelay: 5ms}}
    vision: {runtime: triton, pool: mig, model: ./repo, ensembles: {classify: [net]}}
    small:
      runtime: mlserver
      pool: t4
      operator: seldon
      models:
        one: {model: "share://data/one", gpuMemory: 30%}
        two: {model: ./llm, gpuMemory: 4GiB}
    chat:
      runtime: vllm
      pool: big
      gpus: 2
      model: hf://org/name@revision
      dtype: bfloat16
      contextLength: 8192
      shape: {parameters: 8.0e+9, layers: 32, heads: 32, kvHeads: 8, headSize: 128}
  gpuyard:training:
    fit:
      framework: tensorflow
      image: example.org/train:2
      command: [python, train.py]
      pool: big
      workers: 2
      gpus: 2
      mounts: {/data: data}
      checkpoints: /data/fit
      parameterServers: {count: 2, pool: cpu}
      evaluator: {command: [python, evaluate.py]}
      prepare: {command: [python, prepare.py], scratch: 50GiB}
      tensorboard: true
      deadline: 24h
      retries: 3
      run: 1
