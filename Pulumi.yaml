name: gpuyard
description: A GPU platform on Azure
stackConfigDir: stacks
runtime:
  name: python
  options:
    virtualenv: .venv
