# Each alert has an entry in docs/runbook.md. After a change, run: promtool test rules alerts_test.yml
groups:
  - name: rerail
    rules:
      - alert: RerailDeadLetters
        expr: sum by (job, queue, task) (increase(rerail_dead_letters_total[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "Jobs of {{ $labels.task }} in {{ $labels.queue }} were dead-lettered"
          runbook: docs/runbook.md#reraildeadletters

      - alert: RerailRetrySurge
        # More than a quarter of the attempts are retried, and more than one in ten seconds.
        expr: |
          sum by (job, queue, task) (rate(rerail_retries_total[5m])) > 0.1
          and
          sum by (job, queue, task) (rate(rerail_retries_total[5m]))
            > 0.25 * sum by (job, queue, task) (rate(rerail_attempts_total[5m]))
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Many attempts of {{ $labels.task }} in {{ $labels.queue }} are failing"
          runbook: docs/runbook.md#rerailretrysurge

      - alert: RerailOldBacklog
        # Looking back a minute keeps the alert up through a change of leader.
        expr: max by (job, queue) (max_over_time(rerail_oldest_waiting_seconds[1m])) > 600
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A job in {{ $labels.queue }} has waited {{ $value | humanizeDuration }} for a worker"
          runbook: docs/runbook.md#rerailoldbacklog

      - alert: RerailCircuitOpen
        expr: max by (job, queue, circuit) (max_over_time(rerail_circuit_open[1m])) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Circuit {{ $labels.circuit }} in {{ $labels.queue }} is open, and its jobs wait"
          runbook: docs/runbook.md#rerailcircuitopen

      - alert: RerailJobsParked
        # A limit parks jobs in every burst. Half an hour without a break is more than a burst.
        expr: max by (job, queue) (max_over_time(rerail_parked_jobs[1m])) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} jobs in {{ $labels.queue }} are parked behind a circuit, a limit or a pause"
          runbook: docs/runbook.md#rerailjobsparked

      - alert: RerailNoLeader
        # Nobody can lead without Redis, and that has its own alert.
        expr: max by (job) (rerail_scheduler_leader) == 0 and max by (job) (rerail_redis_up) == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No scheduler leads: retries, delayed jobs and schedules stand still"
          runbook: docs/runbook.md#rerailnoleader

      - alert: RerailCrashLoop
        expr: sum by (job, instance) (increase(rerail_worker_restarts_total{reason="crashed"}[10m])) > 5
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Workers of {{ $labels.instance }} keep crashing"
          runbook: docs/runbook.md#rerailcrashloop

      - alert: RerailRedisDown
        expr: rerail_redis_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} can't reach Redis"
          runbook: docs/runbook.md#rerailredisdown

      - alert: RerailPoolDown
        expr: up{job=~"rerail.*"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} doesn't answer scrapes"
          runbook: docs/runbook.md#rerailpooldown
