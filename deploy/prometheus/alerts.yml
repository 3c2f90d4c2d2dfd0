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
