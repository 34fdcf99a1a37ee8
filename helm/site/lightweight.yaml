# A site for a small machine: SQLite, and no TensorFlow. It declines studies that train a network.
# The edge node's process is also the worker, so the values under `worker` are not used.
settings:
  node: {lightweight: true}
postgresql:
  source: none
gateway:
  resources:
    limits: {cpu: "1"}
edge:
  storage: 5Gi
  env: {OMP_NUM_THREADS: "1", CAREVEIL_EDGE_WORKER_ELSEWHERE: "false"}
  resources:
    requests: {cpu: 450m, memory: 768Mi}
    limits: {cpu: "1", memory: 2Gi}
