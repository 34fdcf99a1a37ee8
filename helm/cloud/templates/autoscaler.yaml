{{- with .Values.worker.autoscaling }}
{{- if .enabled }}
{{- if gt (int $.Values.worker.replicas) (int .maxReplicas) }}
{{- fail "worker.replicas is the least that the autoscaler keeps, so it cannot exceed worker.autoscaling.maxReplicas" }}
{{- end }}
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {{- include "careveil.metadata" (dict "root" $ "name" "worker") | nindent 2 }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ $.Release.Name }}-worker}
  minReplicas: {{ $.Values.worker.replicas }}
  maxReplicas: {{ .maxReplicas }}
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: {{ .cpuPercent }}}
    {{- with .metrics }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
{{- end }}
{{- end }}
