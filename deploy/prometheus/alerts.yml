# Each alert is one measure against one limit. `page` means that applications are going unanswered
# or money is at risk now; `ticket` can wait for working hours.
groups:
  - name: counterlend-alerts
    rules:
      - alert: CounterlendDown
        expr: counterlend:replicas_up == 0
        for: 1m
        labels: { severity: page }
        annotations:
          summary: No replica answers Prometheus.
          action: >-
            Read the scrape error on Prometheus's Targets page. If it is 401, give Prometheus a new
            metrics key. Otherwise read the service's log and start it; callers can safely retry.

      - alert: CounterlendReplicaDown
        expr: up{job="counterlend"} == 0
        for: 5m
        labels: { severity: ticket }
        annotations:
          summary: "{{ $labels.instance }} does not answer Prometheus."
          action: Read that replica's log and restart it, or remove it from prometheus.yml.

      - alert: CounterlendDatabaseLost
        expr: counterlend_database_up == 0
        for: 1m
        labels: { severity: page }
        annotations:
          summary: "{{ $labels.instance }} cannot read the database, so it decides nothing."
          action: >-
            The log line "database lost" has the cause. Check the database's process, disk and
            connection limit. The service resumes by itself, so do not restart it.

      - alert: CounterlendRequestsFailing
        expr: counterlend:server_errors:ratio5m > 0.01
        for: 2m
        labels: { severity: page }
        annotations:
          summary: "{{ $value | humanizePercentage }} of requests get 500 or 503."
          action: >-
            503 is a slow or full database, or overload: check the database's disk, then add
            workers or replicas. For 500, search the log for "request failed".

      - alert: CounterlendInternalError
        expr: sum(increase(counterlend_http_server_errors_total{status="500"}[15m])) > 0
        labels: { severity: ticket }
        annotations:
          summary: A request got 500, which is always a fault in Counterlend.
          action: Search the log for "request failed", and report its error and trace.

      - alert: CounterlendSlowDecisions
        expr: counterlend:decision_seconds:p99_5m > 0.25
        for: 10m
        labels: { severity: ticket }
        annotations:
          summary: One decision in 100 takes over {{ $value | humanizeDuration }}.
          action: >-
            If the workers' cores are full, add workers or replicas. Otherwise check the database's
            disk, because each reply waits for a commit.

      - alert: CounterlendMixedReleases
        expr: counterlend:live_releases > 1
        for: 2m
        labels: { severity: page }
        annotations:
          summary: Workers disagree about the live release of {{ $labels.product }}.
          action: >-
            Find the replica that is behind in the dashboard's live releases. Search its log for
            "release cannot be loaded", then upgrade or restart it, or run `counterlend rollback`.

      - alert: CounterlendReleaseRefused
        expr: max by (product) (increase(counterlend_releases_refused_total[1h])) > 0
        labels: { severity: ticket }
        annotations:
          summary: A version of {{ $labels.product }} was refused. The live release is unchanged.
          action: >-
            Tell whoever promoted it. The reason is in the command's output or, if an alias was
            moved, in the log line "release refused" and the MLflow tag counterlend.gate.

      - alert: CounterlendReleaseHeld
        expr: max by (product) (increase(counterlend_releases_held_total[1h])) > 0
        labels: { severity: ticket }
        annotations:
          summary: The alias of {{ $labels.product }} was moved, which an admin must confirm.
          action: >-
            The log line "release awaits confirmation" names the version. If the move was meant,
            run `counterlend promote`.

      - alert: CounterlendRegistryStale
        expr: max(counterlend_registry_staleness_seconds) > 300
        for: 1m
        labels: { severity: ticket }
        annotations:
          summary: MLflow has not answered for {{ $value | humanizeDuration }}.
          action: >-
            Check the MLflow server, its allowed hosts and MLFLOW_TRACKING_URI. Decisions and
            rollback still work; training and moved aliases do not.

      - alert: CounterlendBusinessFiguresMissing
        expr: >-
          count(max by (product) (counterlend_live_release))
          - (count(max by (product) (counterlend_holdout_paused)) or vector(0)) > 0
        for: 15m
        labels: { severity: ticket }
        annotations:
          summary: Prometheus gets no holdout or decision figures for some live products.
          action: >-
            Give Prometheus a metrics key that is not limited to some products. Until then, the
            alerts on lending cannot fire.

      - alert: CounterlendHoldoutBudgetNearlySpent
        expr: counterlend:holdout_budget_spent:ratio > 0.9
        for: 5m
        labels: { severity: ticket }
        annotations:
          summary: "{{ $labels.product }} has spent {{ $value | humanizePercentage }} of this month's holdout budget."
          action: >-
            Draws stop by themselves at the limit, and later applicants go unmeasured. To sample
            the whole month, lower epsilon or raise the budget with `counterlend policy apply`.

      - alert: CounterlendHoldoutDrawsUnexpected
        expr: abs(counterlend:holdout_draws:z1d) > 5
        for: 10m
        labels: { severity: page }
        annotations:
          summary: The day's draws for {{ $labels.product }} are too far from their probabilities to be chance.
          action: >-
            Run `counterlend holdout pause`, then read GET /v1/holdout for a pattern, such as one
            caller trying applicant ids. Do not rely on holdout estimates until the cause is known.

      - alert: CounterlendHoldoutPaused
        expr: min by (product) (counterlend_holdout_paused) == 1
        for: 1d
        labels: { severity: ticket }
        annotations:
          summary: The holdout of {{ $labels.product }} has been paused for a day.
          action: Run `counterlend holdout resume`, or set epsilon to 0 if the holdout has ended.

      - alert: CounterlendApprovalRateShifted
        expr: abs(counterlend:approval_rate:change1h_7d) > 0.15
        for: 15m
        labels: { severity: page }
        annotations:
          summary: The hour's approval rate for {{ $labels.product }} is over 15 points from the week's.
          action: >-
            Look for a release in `counterlend history`, and roll it back if this was not meant.
            Otherwise check the callers' data for a changed unit or a field that has gone empty.

      - alert: CounterlendAssumptionFailing
        expr: max by (product, estimate, check) (counterlend_identification_failing) == 1
        for: 15m
        labels: { severity: ticket }
        annotations:
          summary: The {{ $labels.check }} check of {{ $labels.estimate }} fails for {{ $labels.product }}.
          action: >-
            Read the finding in `counterlend estimate list`, and do not rely on the estimate until
            the cause is known. Retrain for a model's effect; register any other again, or retire it.

      # The monitors have already tested these for size and significance. The report has the figures.
      - alert: CounterlendInputBroken
        expr: >-
          max by (product, code, subject)
          (counterlend_monitor_alert{code=~"feature_missing|out_of_range|sign_flip"}) == 1
        for: 5m
        labels: { severity: page }
        annotations:
          summary: "{{ $labels.product }} is scoring {{ $labels.subject }} wrongly ({{ $labels.code }})."
          action: >-
            Read `counterlend report drift`, and have the caller check how it sends this field.
            Until it is mended, a rule applied with `counterlend policy apply` can refer those cases.

      - alert: CounterlendApplicantsShifted
        expr: >-
          max by (product, code, subject)
          (counterlend_monitor_alert{code=~"feature_shift|score_shift|unseen_category"}) == 1
        for: 5m
        labels: { severity: ticket }
        annotations:
          summary: The applicants for {{ $labels.product }} have changed ({{ $labels.code }} {{ $labels.subject }}).
          action: >-
            Read `counterlend report drift`, and rule out a changed unit or code at the caller. If
            the change is real, watch early arrears, and retrain once these loans mature.

      - alert: CounterlendDefaultsShifted
        expr: >-
          max by (product, code, subject)
          (counterlend_monitor_alert{code=~"conditional_drift|miscalibrated|early_arrears"}) == 1
        for: 5m
        labels: { severity: ticket }
        annotations:
          summary: The loans of {{ $labels.product }} do not behave as their PDs say ({{ $labels.code }}).
          action: >-
            Read `counterlend report drift`, and rule out a change in the servicer's reporting. Then
            run `counterlend retrain`, and review the cut-off with `counterlend report cutoff`.

      - alert: CounterlendUnderwritingShifted
        expr: >-
          max by (product, code, subject)
          (counterlend_monitor_alert{code=~"override_rate|policy_shift"}) == 1
        for: 5m
        labels: { severity: ticket }
        annotations:
          summary: People's decisions on {{ $labels.product }} have changed ({{ $labels.code }}).
          action: >-
            Read `counterlend report drift`, then the reasons on recent reviews. If reviewers know
            something that the model does not, make it a feature or a rule.

      - alert: CounterlendOutcomeFeedStale
        expr: max by (product) (counterlend_monitor_alert{code="stale_outcomes"}) == 1
        for: 5m
        labels: { severity: ticket }
        annotations:
          summary: Reports on the loans of {{ $labels.product }} are overdue, so defaults are understated.
          action: >-
            Check the servicer's export and the job that sends it, then load what was missed with
            `counterlend outcomes import`.

      - alert: CounterlendGroupsDiffer
        expr: max by (product, code, subject) (counterlend_monitor_alert{monitor="fairness"}) == 1
        for: 5m
        labels: { severity: ticket }
        annotations:
          summary: Groups by {{ $labels.subject }} fare differently on {{ $labels.product }} ({{ $labels.code }}).
          action: >-
            Read `counterlend report fairness` for the groups and what explains the gap, and take it
            to whoever answers for fair lending.

      # A run that was killed shows as failed only until the next try starts.
      - alert: CounterlendMonitorFailing
        expr: max by (product, monitor) (max_over_time(counterlend_monitor_failing[15m])) == 1
        for: 1h
        labels: { severity: ticket }
        annotations:
          summary: The {{ $labels.monitor }} monitor of {{ $labels.product }} keeps failing, so its alerts are old.
          action: >-
            Run that report with `counterlend report` to see the error, or search the log for "job
            failed". The service tries again every 30 minutes.

      - alert: CounterlendMonitorStale
        expr: >-
          time() - max by (product, monitor) (counterlend_monitor_computed_timestamp_seconds) > 46800
        for: 1h
        labels: { severity: ticket }
        annotations:
          summary: The {{ $labels.monitor }} monitor of {{ $labels.product }} has given no result for two rounds.
          action: >-
            Check that a replica's background process is running, and that it has the memory for a
            report. Until then, run the report with `counterlend report`.
