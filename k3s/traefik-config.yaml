apiVersion: helm.cattle.io/v1
kind: HelmChartConfig
metadata:
  name: traefik
  namespace: kube-system
spec:
  valuesContent: |-
    # Rate limits go by the caller's address.
    service:
      spec: {externalTrafficPolicy: Local}
    # Evaluation keys and bulk files can take longer than Traefik's one minute to upload.
    ports:
      websecure:
        transport:
          respondingTimeouts: {readTimeout: 600s}
