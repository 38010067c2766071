# Prometheus alert rules for the metrics that bindd-metrics.timer writes.
groups:
  - name: bindd
    rules:
      - alert: BinddAgentSilent
        expr: time() - node_textfile_mtime_seconds{file=~"(.*/)?bindd.prom"} > 300
        labels: {severity: critical}
        annotations:
          summary: The agent has not answered for five minutes. Run bindctl doctor.
      - alert: BinddCannotConfine
        expr: increase(bindd_requests_total{outcome="failed"}[15m]) > 0
        labels: {severity: critical}
        annotations:
          summary: A request failed for a fault of the node. Read journalctl -u bindd.
      - alert: BinddJobsUnbound
        expr: bindd_troubled_jobs{trouble="unbound"} > 0 and on (instance) bindd_info{mode="enforcing"}
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Jobs run without CPUs of their own. Run bindctl audit.
      - alert: BinddJobsOverlap
        expr: bindd_troubled_jobs{trouble="overlaps"} > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The scheduler gave the same CPUs to several jobs. Drop this rule if it is meant to.
      - alert: BinddJobsLinger
        expr: bindd_jobs{state="lingering"} > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Processes outlived their job, and keep its CPUs. See bindctl status.
      - alert: BinddJobsUnknown
        expr: bindd_unknown_jobs > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The scheduler runs jobs that the agent does not know. See bindctl status.
      - alert: BinddRefusesJobs
        expr: >
          increase(bindd_requests_total{outcome="busy"}[30m]) > 10
          and ignoring (outcome)
          increase(bindd_requests_total{outcome="granted"}[30m]) == 0
        labels: {severity: warning}
        annotations:
          summary: The node is sent jobs that do not fit, and starts none. Check how its scheduler learns what fits.
