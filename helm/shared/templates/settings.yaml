apiVersion: v1
kind: ConfigMap
metadata: {{- include "careveil.metadata" (dict "root" $ "name" "settings") | nindent 2 }}
data: {{- merge (dict "settings.toml" (include "careveil.settings" .)) .Values.files | toYaml | nindent 2 }}
