{{/* What a site adds to the settings that the shared templates make. */}}
{{- define "careveil.ownSettings" -}}
gateway:
  url: http://{{ .Release.Name }}-gateway:8401
  {{- if .Values.settings.gateway.mllp }}
  mllp: {host: 0.0.0.0}
  {{- end }}
edge:
  url: http://{{ .Release.Name }}-edge:8402
dashboard:
  url: {{ include "careveil.publicUrl" . }}
{{- end }}

{{/* Where people's browsers come back to after signing in. */}}
{{- define "careveil.publicUrl" -}}
https://{{ .Values.dashboard.host }}
{{- end }}
