{{/* What the cloud adds to the settings that the shared templates make. */}}
{{- define "careveil.ownSettings" -}}
cloud:
  url: {{ include "careveil.publicUrl" . }}
  jobs: {broker_url: "file:broker-url"}
{{- end }}

{{/* The address in invitations. */}}
{{- define "careveil.publicUrl" -}}
https://{{ .Values.cloud.host }}
{{- end }}
