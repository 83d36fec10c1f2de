{{/* A pod's nodeSelector, affinity and spread. Takes (list $ COMPONENT). */}}
{{- define "stack.placement" -}}
{{- $values := (first .).Values -}}
{{- $component := last . -}}
{{- $placement := dict "nodeSelector" (include "stack.nodeSelector" . | fromYaml) -}}
{{- $byMode := include "stack.placementByMode" . | fromYaml -}}
{{- $overridable := not (and $values.bugs.storeOverridesIgnored $component.store (eq $values.highAvailability.mode "none")) -}}
{{- range $field := list "affinity" "topologySpreadConstraints" -}}
  {{- $rule := get $byMode $field -}}
  {{- if $overridable -}}
    {{- $global := get $values.global $field -}}
    {{- /* Weakest first. Each replaces the one before, with no merge. */ -}}
    {{- range $override := list (index $global "all") (index $global $component.class) (index $component.own $field) -}}
      {{- if not (kindIs "invalid" $override) }}{{ $rule = $override }}{{ end -}}
    {{- end -}}
  {{- end -}}
  {{- /* `--set x={}` and `--set x=[]` arrive as a list of one empty string and as text. Both print as []. */ -}}
  {{- if ne (toString $rule) "[]" }}{{ $_ := set $placement $field $rule }}{{ end -}}
{{- end -}}
{{- range $field, $rule := $placement }}
{{- if $rule }}
{{ toYaml (dict $field $rule) }}
{{- end }}
{{- end }}
{{- end }}

{{- define "stack.nodeSelector" -}}
{{- $values := (first .).Values -}}
{{- $component := last . -}}
{{- $pools := $values.global.nodeSelectors -}}
{{- if $pools.enabled }}
{{- with get $pools $component.class | default $pools.all }}
{{ .key }}: {{ quote .value }}
{{- end }}
{{- end }}
{{- with $component.own.pinToZone | default (ternary "zone-a" "" (and $values.bugs.poolInOneZone (eq $component.name "nats"))) }}
{{ $values.highAvailability.topologyKey }}: {{ quote . }}
{{- end }}
{{- end }}

{{/* The rules that highAvailability.mode gives a component, bent by any bug that is switched on. */}}
{{- define "stack.placementByMode" -}}
{{- $values := (first .).Values -}}
{{- $component := last . -}}
{{- $bugs := $values.bugs -}}
{{- $mode := $values.highAvailability.mode -}}
{{- $isApi := eq $component.name "nvcf-api" -}}
{{- $hardHosts := eq $mode "enforced" -}}
{{- $hardZones := or $hardHosts $bugs.hardZoneSpread -}}
{{- $zones := not (and $component.store $bugs.noZoneSpreadForStores) -}}
{{- $labels := $component.labels -}}
{{- if and $isApi $bugs.softApiSpread }}{{ $hardHosts = false }}{{ $zones = false }}{{ end -}}
{{- if and $isApi $bugs.wedgedRollout }}{{ $hardHosts = true }}{{ end -}}
{{- if and $isApi $bugs.selectorMissesPods }}{{ $labels = dict "app.kubernetes.io/instance" $component.name }}{{ end -}}
{{- if and (eq $component.name "openbao-server") $bugs.selectorTooWide -}}
  {{- $labels = pick $labels "app.kubernetes.io/instance" -}}
{{- end -}}
{{- $selector := toJson (dict "matchLabels" $labels) -}}
{{- /* A pinned zone may have one node, where a hard rule would leave a replica pending. */ -}}
{{- if $component.own.pinToZone }}{{ $hardHosts = false }}{{ $zones = false }}{{ end -}}
{{- $apart := dict "topologyKey" "kubernetes.io/hostname" "labelSelector" (dict "matchLabels" $labels) -}}
{{- /* A hard rule also repels the next revision's pods, which then bunch on the free nodes or find none. */ -}}
{{- if not (or $component.store (and $isApi $bugs.wedgedRollout)) -}}
  {{- $_ := set $apart "matchLabelKeys" (list "pod-template-hash") -}}
{{- end -}}
{{- if ne $mode "none" }}
affinity:
  podAntiAffinity:
    {{- if $hardHosts }}
    requiredDuringSchedulingIgnoredDuringExecution:
      - {{ toJson $apart }}
    {{- else }}
    preferredDuringSchedulingIgnoredDuringExecution:
      - weight: 100
        podAffinityTerm: {{ toJson $apart }}
    {{- end }}
topologySpreadConstraints:
  {{- if $zones }}
  - topologyKey: {{ ternary "example.com/missing-zone" $values.highAvailability.topologyKey $bugs.missingZoneLabel }}
    maxSkew: 1
    whenUnsatisfiable: {{ ternary "DoNotSchedule" "ScheduleAnyway" $hardZones }}
    labelSelector: {{ $selector }}
    {{- if not $component.store }}
    {{- /* Otherwise the old pods count in a rollout, and the new ones may end up together. */}}
    matchLabelKeys: [pod-template-hash]
    {{- /* Otherwise a dead zone still counts, and the replacement of its pod may stay pending. */}}
    nodeTaintsPolicy: Honor
    {{- end }}
  {{- end }}
  {{- if $component.own.hardHostnameSpread }}
  - topologyKey: kubernetes.io/hostname
    maxSkew: 1
    minDomains: 2
    whenUnsatisfiable: DoNotSchedule
    labelSelector: {{ $selector }}
    matchLabelKeys: [pod-template-hash]
  {{- end }}
{{- end }}
{{- end }}
