# What a site needs on k3s, beside values.yaml.
uplink:
  egress:
    - to: [{ipBlock: {cidr: 0.0.0.0/0}}]
      ports: [{port: 443}]
    # A cloud on this very machine: the policy sees the connection once it has been sent on to Traefik's pod.
    - to:
        - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: kube-system}}
          podSelector: {matchLabels: {app.kubernetes.io/name: traefik}}
      ports: [{port: 8443}]
