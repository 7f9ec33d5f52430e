# Example alerts for tpoold. Point metrics_file at a *.prom file in the folder that
# node_exporter's textfile collector reads, and add this file to rule_files in Prometheus.
groups:
  - name: tpoold
    rules:
      - alert: TpooldTaskFailing
        expr: tpoold_task_consecutive_failures{task!~"@.*"} > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.task }} on {{ $labels.instance }} has failed {{ $value }} time(s) in a row"
          description: "See: tpoolctl logs {{ $labels.task }}"

      - alert: TpooldTaskOverdue
        expr: tpoold_task_overdue == 1
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.task }} on {{ $labels.instance }} has not succeeded within expect_success"
          description: "See: tpoolctl show {{ $labels.task }}"

      - alert: TpooldRunsDropped
        expr: increase(tpoold_task_dropped_total[15m]) > 0
        labels:
          severity: warning
        annotations:
          summary: "Runs of {{ $labels.task }} on {{ $labels.instance }} were rejected and never ran"
          description: "See: journalctl TPOOLD_EVENT=rejected"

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
