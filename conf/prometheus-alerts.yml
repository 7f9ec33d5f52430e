# Example alerts for tpoold. Point metrics_file at a *.prom file in the folder that
# node_exporter's textfile collector reads, and add this file to rule_files in Prometheus.
groups:
  - name: tpoold
    rules:
      # One for each line of `tpoolctl alerts`.
      - alert: TpooldAlert
        expr: tpoold_alert_since_time_seconds
        labels:
          severity: '{{ if match "overdue|stuck|config|trouble" $labels.reason }}critical{{ else }}warning{{ end }}'
        annotations:
          summary: "{{ $labels.task }} on {{ $labels.instance }}: {{ $labels.reason }}"
          description: "See: tpoolctl alerts"

      - alert: TpooldQueueNearlyFull
        expr: tpoold_pool_queued_runs{pool!="submitted"} / (tpoold_pool_queue_capacity > 0) > 0.8
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "The queue of pool {{ $labels.pool }} on {{ $labels.instance }} is {{ $value | humanizePercentage }} full"
          description: "See: tpoolctl runs"

      - alert: TpooldTaskLate
        expr: >
          rate(tpoold_task_lateness_seconds_sum{task!~"@.*"}[15m])
          / rate(tpoold_task_lateness_seconds_count[15m]) > 60
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.task }} on {{ $labels.instance }} starts {{ $value | humanizeDuration }} late"
          description: "Its pool may be too small. See: tpoolctl pools"

      # A daemon that is down leaves its last file behind, in which the due times then pass.
      - alert: TpooldNotScheduling
        expr: time() - min without (task) (tpoold_task_next_due_time_seconds) > 300
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "tpoold on {{ $labels.instance }} is down, or is not writing its metrics"
          description: "See: systemctl status tpoold"
