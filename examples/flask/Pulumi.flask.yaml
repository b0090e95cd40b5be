# yaml-language-server: $schema=../../stacks/schema.json
# A Flask app on a stock image, with no image build. The model is numpy, so the pool has no GPU.
config:
  azure-native:location: eastus
  gpuyard:pools:
    cpu: {size: Standard_D4ds_v5, nodes: 0..1}
  gpuyard:serving:
    shapes:
      runtime: container
      image: python:3.13-slim
      code: ./examples/flask/app
      command:
        - sh
        - -c
        - >-
          python -m pip install --no-cache-dir -r requirements.txt &&
          exec python -m gunicorn --bind=0.0.0.0:5000 --workers=2 --threads=4 app:app
      cpu: 2
      port: 5000
      healthPath: /health
