{{/*
A job for each PostgreSQL database, with that service's keys alone. It is no hook, since a hook would run before a
bundled PostgreSQL exists, or with the settings of the release before. A job cannot be changed, so its name follows
from all that could change it.
*/}}
{{- if not (or (eq .Values.postgresql.source "none") .Values.maintenance) }}
{{- $suffix := print "-" (toJson (list .Release.Revision .Chart.Version .Chart.AppVersion .Values) | sha256sum | trunc 6) }}
{{- range $name, $pod := .Files.Get "pods.yaml" | fromYaml }}
{{- if $pod.migration }}
{{- $it := dict "root" $ "name" (print $name "-migration") "suffix" $suffix "user" 10001 }}
---
apiVersion: batch/v1
kind: Job
metadata: {{- include "careveil.metadata" $it | nindent 2 }}
spec:
  backoffLimit: 8
  template:
    {{- include "careveil.pod" $it | nindent 4 }}
      restartPolicy: OnFailure
      containers:
        - {{ include "careveil.container" (dict "root" $ "pod" $pod "name" $name "args" $pod.migration) | indent 10 | trim }}
      volumes: {{- include "careveil.volumes" (dict "root" $ "pod" $pod) | nindent 8 }}
{{- end }}
{{- end }}
{{- end }}
