rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: the first dead letter fires, and the alert ends when no more come
    interval: 1m
    input_series:
      - series: rerail_dead_letters_total{job="rerail", instance="a", queue="email", task="send", reason="exhausted"}
        values: 0x5 1x30
    alert_rule_test:
      - {alertname: RerailDeadLetters, eval_time: 5m}
      - alertname: RerailDeadLetters
        eval_time: 7m
        exp_alerts:
          - exp_labels: {job: rerail, queue: email, task: send, severity: warning}
            exp_annotations:
              summary: Jobs of send in email were dead-lettered
              runbook: docs/runbook.md#reraildeadletters
      - {alertname: RerailDeadLetters, eval_time: 20m}

  - name: a surge is a large share of many attempts
    interval: 1m
    input_series:
      - {series: 'rerail_retries_total{job="rerail", queue="q", task="failing"}', values: 0+60x30}
      - {series: 'rerail_attempts_total{job="rerail", queue="q", task="failing", outcome="failed"}', values: 0+60x30}
      - {series: 'rerail_retries_total{job="rerail", queue="q", task="busy"}', values: 0+60x30}
      - {series: 'rerail_attempts_total{job="rerail", queue="q", task="busy", outcome="succeeded"}', values: 0+6000x30}
      - {series: 'rerail_retries_total{job="rerail", queue="q", task="rare"}', values: 0+1x30}
      - {series: 'rerail_attempts_total{job="rerail", queue="q", task="rare", outcome="failed"}', values: 0+1x30}
    alert_rule_test:
      - {alertname: RerailRetrySurge, eval_time: 8m}
      - alertname: RerailRetrySurge
        eval_time: 15m
        exp_alerts:
          - exp_labels: {job: rerail, queue: q, task: failing, severity: warning}
            exp_annotations:
              summary: Many attempts of failing in q are failing
              runbook: docs/runbook.md#rerailretrysurge

  - name: an old backlog fires through a change of leader
    interval: 1m
    input_series:
      - {series: 'rerail_oldest_waiting_seconds{job="rerail", instance="a", queue="q"}', values: 900x2 stale}
      - {series: 'rerail_oldest_waiting_seconds{job="rerail", instance="b", queue="q"}', values: _ _ _ _ 900x10}
      - {series: 'rerail_oldest_waiting_seconds{job="rerail", instance="b", queue="quick"}', values: 30x14}
    alert_rule_test:
      - {alertname: RerailOldBacklog, eval_time: 4m}
      - alertname: RerailOldBacklog
        eval_time: 6m
        exp_alerts:
          - exp_labels: {job: rerail, queue: q, severity: warning}
            exp_annotations:
              summary: A job in q has waited 15m 0s for a worker
              runbook: docs/runbook.md#rerailoldbacklog

  - name: a circuit that stays open fires through a change of leader, and a short outage doesn't
    interval: 1m
    input_series:
      - {series: 'rerail_circuit_open{job="rerail", instance="a", queue="q", circuit="smtp"}', values: 1x2 stale}
      - {series: 'rerail_circuit_open{job="rerail", instance="b", queue="q", circuit="smtp"}', values: _x4 1x4 0x5}
      - {series: 'rerail_circuit_open{job="rerail", instance="b", queue="q", circuit="brief"}', values: _x4 1x2 0x7}
    alert_rule_test:
      - {alertname: RerailCircuitOpen, eval_time: 4m}
      - alertname: RerailCircuitOpen
        eval_time: 6m
        exp_alerts:
          - exp_labels: {job: rerail, queue: q, circuit: smtp, severity: warning}
            exp_annotations:
              summary: Circuit smtp in q is open, and its jobs wait
              runbook: docs/runbook.md#rerailcircuitopen
      - {alertname: RerailCircuitOpen, eval_time: 11m}

  - name: jobs that stay parked fire, and bursts behind a limit don't
    interval: 1m
    input_series:
      - {series: 'rerail_parked_jobs{job="rerail", instance="a", queue="held"}', values: 40x35}
      - {series: 'rerail_parked_jobs{job="rerail", instance="a", queue="bursts"}', values: 900x15 0x2 900x16}
    alert_rule_test:
      - {alertname: RerailJobsParked, eval_time: 29m}
      - alertname: RerailJobsParked
        eval_time: 32m
        exp_alerts:
          - exp_labels: {job: rerail, queue: held, severity: warning}
            exp_annotations:
              summary: 40 jobs in held are parked behind a circuit, a limit or a pause
              runbook: docs/runbook.md#rerailjobsparked

  - name: one leader is enough, and none is an alert
    interval: 1m
    input_series:
      - {series: 'rerail_scheduler_leader{job="rerail", instance="a"}', values: 1x5 0x10}
      - {series: 'rerail_scheduler_leader{job="rerail", instance="b"}', values: 0x16}
      - {series: 'rerail_redis_up{job="rerail", instance="a"}', values: 1x16}
    alert_rule_test:
      - {alertname: RerailNoLeader, eval_time: 7m}
      - alertname: RerailNoLeader
        eval_time: 9m
        exp_alerts:
          - exp_labels: {job: rerail, severity: critical}
            exp_annotations:
              summary: "No scheduler leads: retries, delayed jobs and schedules stand still"
              runbook: docs/runbook.md#rerailnoleader

  - name: crashes are a loop, and recycling is not
    interval: 1m
    input_series:
      - {series: 'rerail_worker_restarts_total{job="rerail", instance="a", reason="crashed"}', values: 0+2x20}
      - {series: 'rerail_worker_restarts_total{job="rerail", instance="b", reason="max_jobs"}', values: 0+9x20}
      - {series: 'rerail_worker_restarts_total{job="rerail", instance="b", reason="crashed"}', values: 0x5 1x15}
    alert_rule_test:
      - alertname: RerailCrashLoop
        eval_time: 12m
        exp_alerts:
          - exp_labels: {job: rerail, instance: a, severity: critical}
            exp_annotations:
              summary: Workers of a keep crashing
              runbook: docs/runbook.md#rerailcrashloop

  - name: losing Redis is one alert, not two
    interval: 1m
    input_series:
      - {series: 'rerail_redis_up{job="rerail", instance="a"}', values: 1 0 1 0x10}
      - {series: 'rerail_scheduler_leader{job="rerail", instance="a"}', values: 1 0 1 0x10}
    alert_rule_test:
      - {alertname: RerailRedisDown, eval_time: 1m}
      - {alertname: RerailNoLeader, eval_time: 8m}
      - alertname: RerailRedisDown
        eval_time: 8m
        exp_alerts:
          - exp_labels: {job: rerail, instance: a, severity: critical}
            exp_annotations:
              summary: a can't reach Redis
              runbook: docs/runbook.md#rerailredisdown

  - name: a pool that is gone fires, and other services don't
    interval: 1m
    input_series:
      - {series: 'up{job="rerail", instance="a"}', values: 1 0x10}
      - {series: 'up{job="node", instance="a"}', values: 0x11}
    alert_rule_test:
      - alertname: RerailPoolDown
        eval_time: 5m
        exp_alerts:
          - exp_labels: {job: rerail, instance: a, severity: critical}
            exp_annotations:
              summary: a doesn't answer scrapes
              runbook: docs/runbook.md#rerailpooldown
