# For promtool: every alert fires for the node that is ill, and none for the one that is well.
rule_files: [../../etc/alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'node_textfile_mtime_seconds{instance="well",file="/var/lib/bindd.prom"}', values: 0+60x40}
      - {series: 'node_textfile_mtime_seconds{instance="ill",file="/var/lib/bindd.prom"}', values: 0x40}
      - {series: 'bindd_info{instance="well",mode="enforcing"}', values: 1x40}
      - {series: 'bindd_info{instance="ill",mode="enforcing"}', values: 1x40}
      - {series: 'bindd_requests_total{instance="well",outcome="failed"}', values: 3x40}
      - {series: 'bindd_requests_total{instance="ill",outcome="failed"}', values: 0+1x40}
      - {series: 'bindd_requests_total{instance="well",outcome="busy"}', values: 0+1x40}
      - {series: 'bindd_requests_total{instance="ill",outcome="busy"}', values: 0+1x40}
      - {series: 'bindd_requests_total{instance="well",outcome="granted"}', values: 0+1x40}
      - {series: 'bindd_requests_total{instance="ill",outcome="granted"}', values: 5x40}
      - {series: 'bindd_troubled_jobs{instance="well",trouble="unbound"}', values: 0x37 1x3}
      - {series: 'bindd_troubled_jobs{instance="ill",trouble="unbound"}', values: 1x40}
      - {series: 'bindd_troubled_jobs{instance="well",trouble="overlaps"}', values: 0x40}
      - {series: 'bindd_troubled_jobs{instance="ill",trouble="overlaps"}', values: 2x40}
      - {series: 'bindd_jobs{instance="well",state="lingering"}', values: 0x30 1x10}
      - {series: 'bindd_jobs{instance="ill",state="lingering"}', values: 1x40}
      - {series: 'bindd_unknown_jobs{instance="well"}', values: 0x40}
      - {series: 'bindd_unknown_jobs{instance="ill"}', values: 1x40}
    alert_rule_test:
      - alertname: BinddAgentSilent
        eval_time: 40m
        exp_alerts:
          - exp_labels: {instance: ill, severity: critical, file: /var/lib/bindd.prom}
            exp_annotations:
              summary: The agent has not answered for five minutes. Run bindctl doctor.
      - alertname: BinddCannotConfine
        eval_time: 40m
        exp_alerts:
          - exp_labels: {instance: ill, severity: critical, outcome: failed}
            exp_annotations:
              summary: A request failed for a fault of the node. Read journalctl -u bindd.
      - alertname: BinddJobsUnbound
        eval_time: 40m
        exp_alerts:
          - exp_labels: {instance: ill, severity: warning, trouble: unbound}
            exp_annotations:
              summary: Jobs run without CPUs of their own. Run bindctl audit.
      - alertname: BinddJobsOverlap
        eval_time: 40m
        exp_alerts:
          - exp_labels: {instance: ill, severity: warning, trouble: overlaps}
            exp_annotations:
              summary: The scheduler gave the same CPUs to several jobs. Drop this rule if it is meant to.
      - alertname: BinddJobsLinger
        eval_time: 40m
        exp_alerts:
          - exp_labels: {instance: ill, severity: warning, state: lingering}
            exp_annotations:
              summary: Processes outlived their job, and keep its CPUs. See bindctl status.
      - alertname: BinddJobsUnknown
        eval_time: 40m
        exp_alerts:
          - exp_labels: {instance: ill, severity: warning}
            exp_annotations:
              summary: The scheduler runs jobs that the agent does not know. See bindctl status.
      - alertname: BinddRefusesJobs
        eval_time: 40m
        exp_alerts:
          - exp_labels: {instance: ill, severity: warning, outcome: busy}
            exp_annotations:
              summary: The node is sent jobs that do not fit, and starts none. Check how its scheduler learns what fits.
