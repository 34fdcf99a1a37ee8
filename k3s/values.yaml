# What either chart needs on k3s.
storageClass: local-path
ingress:
  className: traefik
  annotations:
    # Without this, Traefik would answer plain HTTP too.
    traefik.ingress.kubernetes.io/router.entrypoints: websecure
    traefik.ingress.kubernetes.io/router.tls: "true"
networkPolicy:
  ingressController:
    - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: kube-system}}
      podSelector: {matchLabels: {app.kubernetes.io/name: traefik}}
