# A site for a small machine: SQLite, and no TensorFlow. It declines studies that train a network.
postgresql:
  source: none
gateway:
  resources:
    requests: {cpu: 100m}
    limits: {cpu: "1"}
edge:
  storage: 5Gi
  resources:
    requests: {cpu: 100m}
    limits: {cpu: "1", memory: 1Gi}
worker:
  image: careveil-edge
  env: {OPENBLAS_NUM_THREADS: "1", OMP_NUM_THREADS: "1"}
  resources:
    requests: {cpu: 100m, memory: 576Mi}
    limits: {cpu: "1", memory: 1536Mi}
