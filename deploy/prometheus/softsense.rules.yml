# Alert rules for gateways that Prometheus scrapes as the job "softsense". See docs/fleet.md.
groups:
  - name: softsense
    rules:
      - alert: SoftsenseGatewayDown
        expr: up{job="softsense"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer. Its estimates and alarms are unknown."
      - alert: SoftsenseNoGateway
        expr: absent(up{job="softsense"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Prometheus has no target in the job softsense."
      - alert: SoftsenseLimitAlarm
        expr: softsense_alarm == 3
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.sensor }} on {{ $labels.instance }} is beyond its limit."
      - alert: SoftsenseLimitPreAlarm
        expr: softsense_alarm == 2
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.sensor }} on {{ $labels.instance }} is likely to pass its limit."
      - alert: SoftsenseLimitUnknown
        expr: softsense_alarm == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Nothing watches the limit of {{ $labels.sensor }} on {{ $labels.instance }}."
      - alert: SoftsenseEstimateBad
        expr: softsense_quality == 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.sensor }} on {{ $labels.instance }} has no value. Run `softsense status` there."
      - alert: SoftsenseEstimateNotGood
        expr: softsense_quality < 2
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.sensor }} on {{ $labels.instance }} has not been good for an hour."
      - alert: SoftsenseReferenceOld
        expr: time() - softsense_reference_timestamp_seconds > 7 * 86400
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.sensor }} on {{ $labels.instance }} has had no reference for a week."
      - alert: SoftsenseTagsFailing
        expr: softsense_failed_tags > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Tags of {{ $labels.source }} on {{ $labels.instance }} have no value."
      - alert: SoftsenseOutputDown
        expr: softsense_failing == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.sink }} on {{ $labels.instance }} is failing."
      - alert: SoftsenseEstimatesLost
        expr: delta(softsense_dropped[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.sink }} on {{ $labels.instance }} is losing estimates."
      - alert: SoftsenseScansMissed
        expr: increase(softsense_overruns_total[15m]) > 10
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} misses scans."
