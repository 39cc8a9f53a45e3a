{{- /* secrets is "ROUTE:SECRET ROUTE:SECRET", and a URL asks for one as "(secret:ROUTE)". */}}
{{- range .Values.objects }}
{{- $object := toJson . }}
{{- range $.Values.secrets | default "" | splitList " " | compact }}
{{- $pair := splitList ":" . }}
{{- $object = replace (printf "(secret:%s)" (first $pair)) (last $pair) $object }}
{{- end }}
---
{{ fromJson $object | toYaml }}
{{- end }}
