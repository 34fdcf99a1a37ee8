{{- if .Values.ingress.enabled }}
{{- $public := dict }}
{{- range $name, $pod := .Files.Get "pods.yaml" | fromYaml }}
{{- if $pod.paths }}{{ $_ := set $public $name $pod }}{{ end }}
{{- end }}
{{- if eq .Values.keycloak.source "bundled" }}
{{- $paths := .Values.keycloak.exposeAdmin | ternary (list "/") (list "/realms/careveil" "/resources") }}
{{- $_ := set $public "keycloak" (dict "port" 8080 "paths" $paths) }}
{{- end }}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  {{- include "careveil.metadata" (dict "root" $ "name" "ingress") | nindent 2 }}
  annotations: {{- toYaml .Values.ingress.annotations | nindent 4 }}
spec:
  {{- with .Values.ingress.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  tls:
    - secretName: {{ .Values.ingress.tlsSecret | default (print .Release.Name "-tls") | quote }}
      hosts:
        {{- range $name, $_ := $public }}
        - {{ (index $.Values $name).host | quote }}
        {{- end }}
  rules:
    {{- range $name, $pod := $public }}
    - host: {{ (index $.Values $name).host | quote }}
      http:
        paths:
          {{- range $pod.paths }}
          - path: {{ . }}
            # Some controllers refuse a dot in a prefix.
            pathType: {{ contains "." . | ternary "ImplementationSpecific" "Prefix" }}
            backend:
              service: {name: {{ $.Release.Name }}-{{ $name }}, port: {number: {{ $pod.port }}}}
          {{- end }}
    {{- end }}
{{- end }}
