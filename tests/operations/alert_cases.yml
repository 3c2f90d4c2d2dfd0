# Each case lists every alert that is firing, so one that fires out of turn fails it too.
# Product or instance "b" stays on the safe side of each limit.
rule_files: [../../deploy/prometheus/measures.yml, ../../deploy/prometheus/alerts.yml]
evaluation_interval: 1m
group_eval_order: [counterlend-service, counterlend-lending, counterlend-alerts]
tests:
  - name: one replica stops, then the other
    interval: 1m
    input_series:
      - { series: 'up{job="counterlend", instance="a"}', values: 1 0x20 }
      - { series: 'up{job="counterlend", instance="b"}', values: 1x9 0x10 }
    promql_expr_test:
      - expr: &firing count by (alertname, product, instance) (ALERTS{alertstate="firing"})
        eval_time: 5m
        exp_samples: []
      - expr: *firing
        eval_time: 7m
        exp_samples:
          - { labels: '{alertname="CounterlendReplicaDown", instance="a"}', value: 1 }
      - expr: *firing
        eval_time: 12m
        exp_samples:
          - { labels: '{alertname="CounterlendReplicaDown", instance="a"}', value: 1 }
          - { labels: '{alertname="CounterlendDown"}', value: 1 }

  - name: there is no target at all
    interval: 1m
    input_series:
      - { series: 'up{job="another"}', values: 1x5 }
    promql_expr_test:
      - expr: *firing
        eval_time: 2m
        exp_samples:
          - { labels: '{alertname="CounterlendDown"}', value: 1 }

  - name: the database blinks, then goes
    interval: 1m
    input_series:
      - { series: 'up{job="counterlend", instance="b"}', values: 1x80 }
      - { series: 'counterlend_database_up{instance="a"}', values: 1 0 1 0x5 }
    promql_expr_test:
      - expr: *firing
        eval_time: 1m
        exp_samples: []
      - expr: *firing
        eval_time: 5m
        exp_samples:
          - { labels: '{alertname="CounterlendDatabaseLost", instance="a"}', value: 1 }

  - name: half a percent of requests fail, then two percent, among many health checks
    interval: 1m
    input_series:
      - { series: 'up{job="counterlend", instance="b"}', values: 1x80 }
      - { series: 'counterlend_http_requests_total{route="/v1/decisions"}', values: 0+1000x30 }
      - { series: 'counterlend_http_requests_total{route="/ready"}', values: 0+9000x30 }
      - { series: 'counterlend_http_server_errors_total{status="503"}', values: 0+5x10 70+20x19 }
    promql_expr_test:
      - expr: *firing
        eval_time: 10m
        exp_samples: []
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - { labels: '{alertname="CounterlendRequestsFailing"}', value: 1 }

  - name: a single 500
    interval: 1m
    input_series:
      - { series: 'up{job="counterlend", instance="b"}', values: 1x80 }
      - { series: 'counterlend_http_server_errors_total{status="500"}', values: 0x4 1x30 }
    promql_expr_test:
      - expr: *firing
        eval_time: 4m
        exp_samples: []
      - expr: *firing
        eval_time: 6m
        exp_samples:
          - { labels: '{alertname="CounterlendInternalError"}', value: 1 }
      - expr: *firing
        eval_time: 25m
        exp_samples: []

  - name: batches are slow, then one decision in twenty is
    interval: 1m
    input_series:
      - { series: 'up{job="counterlend", instance="b"}', values: 1x80 }
      - { series: 'counterlend_http_request_seconds_bucket{route="/v1/decisions", le="0.1"}', values: 0+100x15 1595+95x20 }
      - { series: 'counterlend_http_request_seconds_bucket{route="/v1/decisions", le="1"}', values: 0+100x36 }
      - { series: 'counterlend_http_request_seconds_bucket{route="/v1/decisions", le="+Inf"}', values: 0+100x36 }
      - { series: 'counterlend_http_request_seconds_bucket{route="/v1/decisions/batch", le="0.1"}', values: 0x36 }
      - { series: 'counterlend_http_request_seconds_bucket{route="/v1/decisions/batch", le="1"}', values: 0+100x36 }
      - { series: 'counterlend_http_request_seconds_bucket{route="/v1/decisions/batch", le="+Inf"}', values: 0+100x36 }
    promql_expr_test:
      - expr: *firing
        eval_time: 15m
        exp_samples: []
      - expr: *firing
        eval_time: 32m
        exp_samples:
          - { labels: '{alertname="CounterlendSlowDecisions"}', value: 1 }

  - name: one replica misses a release
    interval: 1m
    input_series:
      - { series: 'up{job="counterlend", instance="b"}', values: 1x80 }
      - { series: 'counterlend_live_release{product="a", model_version="1", policy_version="1", instance="a"}', values: 1x10 }
      - { series: 'counterlend_live_release{product="a", model_version="1", policy_version="1", instance="b"}', values: 1 0x9 }
      - { series: 'counterlend_live_release{product="a", model_version="2", policy_version="1", instance="b"}', values: 0 1x9 }
      - { series: 'counterlend_live_release{product="b", model_version="1", policy_version="1", instance="b"}', values: 1 1 0x8 }
      - { series: 'counterlend_live_release{product="b", model_version="2", policy_version="1", instance="b"}', values: 0 1x9 }
    promql_expr_test:
      - expr: *firing
        eval_time: 2m
        exp_samples: []
      - expr: *firing
        eval_time: 5m
        exp_samples:
          - { labels: '{alertname="CounterlendMixedReleases", product="a"}', value: 1 }

  - name: a new refusal, and an old one
    interval: 1m
    input_series:
      - { series: 'up{job="counterlend", instance="b"}', values: 1x80 }
      - { series: 'counterlend_releases_refused_total{product="a"}', values: 0x4 1x70 }
      - { series: 'counterlend_releases_refused_total{product="b"}', values: 3x75 }
    promql_expr_test:
      - expr: *firing
        eval_time: 4m
        exp_samples: []
      - expr: *firing
        eval_time: 6m
        exp_samples:
          - { labels: '{alertname="CounterlendReleaseRefused", product="a"}', value: 1 }
      - expr: *firing
        eval_time: 70m
        exp_samples: []

  - name: an alias move needs an admin
    interval: 1m
    input_series:
      - { series: 'up{job="counterlend", instance="b"}', values: 1x80 }
      - { series: 'counterlend_releases_held_total{product="a"}', values: 0x4 1x10 }
      - { series: 'counterlend_releases_held_total{product="b"}', values: 3x15 }
    promql_expr_test:
      - expr: *firing
        eval_time: 4m
        exp_samples: []
      - expr: *firing
        eval_time: 6m
        exp_samples:
          - { labels: '{alertname="CounterlendReleaseHeld", product="a"}', value: 1 }

  - name: the registry stops answering
    interval: 1m
    input_series:
      - { series: 'up{job="counterlend", instance="b"}', values: 1x80 }
      - { series: 'counterlend_registry_staleness_seconds{instance="a"}', values: 1+60x10 }
      - { series: 'counterlend_registry_staleness_seconds{instance="b"}', values: 0x10 }
    promql_expr_test:
      - expr: *firing
        eval_time: 4m
        exp_samples: []
      - expr: *firing
        eval_time: 7m
        exp_samples:
          - { labels: '{alertname="CounterlendRegistryStale"}', value: 1 }

  - name: the scrape has no key
    interval: 1m
    input_series:
      - { series: 'up{job="counterlend", instance="b"}', values: 1x80 }
      - { series: 'counterlend_live_release{product="a", model_version="1", policy_version="1", instance="a"}', values: 1x20 }
    promql_expr_test:
      - expr: *firing
        eval_time: 10m
        exp_samples: []
      - expr: *firing
        eval_time: 16m
        exp_samples:
          - { labels: '{alertname="CounterlendBusinessFiguresMissing"}', value: 1 }

  - name: the key covers one product of two
    interval: 1m
    input_series:
      - { series: 'up{job="counterlend", instance="b"}', values: 1x80 }
      - { series: 'counterlend_live_release{product="a", model_version="1", policy_version="1", instance="a"}', values: 1x40 }
      - { series: 'counterlend_live_release{product="b", model_version="1", policy_version="1", instance="a"}', values: 1x40 }
      - { series: 'counterlend_holdout_paused{product="b"}', values: 0x40 }
      - { series: 'counterlend_holdout_paused{product="a"}', values: 0x17 stale }
    promql_expr_test:
      - expr: *firing
        eval_time: 17m
        exp_samples: []
      - expr: *firing
        eval_time: 35m
        exp_samples:
          - { labels: '{alertname="CounterlendBusinessFiguresMissing"}', value: 1 }

  - name: two replicas report one budget
    interval: 1m
    input_series:
      - { series: 'up{job="counterlend", instance="b"}', values: 1x80 }
      - { series: 'counterlend_holdout_budget{product="a", unit="money", instance="a"}', values: 100x20 }
      - { series: 'counterlend_holdout_budget{product="a", unit="money", instance="b"}', values: 100x20 }
      - { series: 'counterlend_holdout_budget_spent{product="a", unit="money", instance="a"}', values: 89x9 91x10 }
      - { series: 'counterlend_holdout_budget_spent{product="a", unit="money", instance="b"}', values: 89x9 91x10 }
      - { series: 'counterlend_holdout_budget{product="b", unit="money", instance="a"}', values: 0x20 }
      - { series: 'counterlend_holdout_budget_spent{product="b", unit="money", instance="a"}', values: 5x20 }
    promql_expr_test:
      - expr: *firing
        eval_time: 9m
        exp_samples: []
      - expr: *firing
        eval_time: 16m
        exp_samples:
          - { labels: '{alertname="CounterlendHoldoutBudgetNearlySpent", product="a"}', value: 1 }

  - name: draws at twice, 1.1 times and none of the expected number, and too few to tell
    interval: 1m
    input_series:
      - { series: 'up{job="counterlend", instance="b"}', values: 1x80 }
      - { series: 'counterlend_holdout_expected_draws_total{product="a"}', values: 0+10x30 }
      - { series: 'counterlend_holdout_draws_total{product="a"}', values: 0+20x30 }
      - { series: 'counterlend_holdout_expected_draws_total{product="b"}', values: 0+10x30 }
      - { series: 'counterlend_holdout_draws_total{product="b"}', values: 0+11x30 }
      - { series: 'counterlend_holdout_expected_draws_total{product="none"}', values: 0+10x30 }
      - { series: 'counterlend_holdout_draws_total{product="none"}', values: 0x30 }
      - { series: 'counterlend_holdout_expected_draws_total{product="few"}', values: 0+0.001x30 }
      - { series: 'counterlend_holdout_draws_total{product="few"}', values: 0 1x29 }
    promql_expr_test:
      - expr: *firing
        eval_time: 10m
        exp_samples: []
      - expr: *firing
        eval_time: 30m
        exp_samples:
          - { labels: '{alertname="CounterlendHoldoutDrawsUnexpected", product="a"}', value: 1 }
          - { labels: '{alertname="CounterlendHoldoutDrawsUnexpected", product="none"}', value: 1 }

  - name: a pause is forgotten
    interval: 4m
    input_series:
      - { series: 'up{job="counterlend", instance="b"}', values: 1x400 }
      - { series: 'counterlend_holdout_paused{product="a"}', values: 1x400 }
      - { series: 'counterlend_holdout_paused{product="b"}', values: 0x400 }
    promql_expr_test:
      - expr: *firing
        eval_time: 23h
        exp_samples: []
      - expr: *firing
        eval_time: 25h
        exp_samples:
          - { labels: '{alertname="CounterlendHoldoutPaused", product="a"}', value: 1 }

  - name: approvals fall from 60% to 20%, and to 50%, and among too few to tell
    interval: 4m
    input_series:
      - { series: 'up{job="counterlend", instance="b"}', values: 1x181 }
      - { series: 'counterlend_decisions_total{product="a", mode="live", decision="approve"}', values: 0+60x150 9020+20x30 }
      - { series: 'counterlend_decisions_total{product="a", mode="live", decision="decline"}', values: 0+40x150 6080+80x30 }
      - { series: 'counterlend_decisions_total{product="b", mode="live", decision="approve"}', values: 0+60x150 9050+50x30 }
      - { series: 'counterlend_decisions_total{product="b", mode="live", decision="decline"}', values: 0+40x150 6050+50x30 }
      - { series: 'counterlend_decisions_total{product="few", mode="live", decision="approve"}', values: 0+1x150 150x30 }
      - { series: 'counterlend_decisions_total{product="few", mode="live", decision="decline"}', values: 0x150 1+1x30 }
    promql_expr_test:
      - expr: *firing
        eval_time: 10h
        exp_samples: []
      - expr: *firing
        eval_time: 11h30m
        exp_samples:
          - { labels: '{alertname="CounterlendApprovalRateShifted", product="a"}', value: 1 }

  - name: one estimate's check fails, and another's holds
    interval: 1m
    input_series:
      - { series: 'up{job="counterlend", instance="b"}', values: 1x30 }
      - { series: 'counterlend_identification_failing{product="a", estimate="x", check="density"}', values: 1x30 }
      - { series: 'counterlend_identification_failing{product="a", estimate="y", check="overlap"}', values: 0x30 }
    promql_expr_test:
      - expr: *firing
        eval_time: 10m
        exp_samples: []
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - { labels: '{alertname="CounterlendAssumptionFailing", product="a"}', value: 1 }

  - name: the monitors raise each kind of alert, which two replicas report alike
    interval: 1m
    input_series:
      - { series: 'up{job="counterlend", instance="b"}', values: 1x30 }
      - { series: 'counterlend_monitor_alert{instance="a", product="a", monitor="drift", code="sign_flip", subject="x"}', values: 1x30 }
      - { series: 'counterlend_monitor_alert{instance="b", product="a", monitor="drift", code="sign_flip", subject="x"}', values: 1x30 }
      - { series: 'counterlend_monitor_alert{product="b", monitor="drift", code="sign_flip"}', values: 0x30 }
      - { series: 'counterlend_monitor_alert{product="b", monitor="fairness", code="approval_ratio"}', values: 0x30 }
      - { series: 'counterlend_monitor_alert{product="c", monitor="drift", code="feature_shift", subject="x"}', values: 1x30 }
      - { series: 'counterlend_monitor_alert{product="d", monitor="drift", code="early_arrears"}', values: 1x30 }
      - { series: 'counterlend_monitor_alert{product="e", monitor="drift", code="policy_shift"}', values: 1x30 }
      - { series: 'counterlend_monitor_alert{product="f", monitor="drift", code="stale_outcomes"}', values: 1x30 }
      - { series: 'counterlend_monitor_alert{product="g", monitor="fairness", code="residual_gap", subject="state"}', values: 1x30 }
    promql_expr_test:
      - expr: *firing
        eval_time: 4m
        exp_samples: []
      - expr: *firing
        eval_time: 6m
        exp_samples:
          - { labels: '{alertname="CounterlendInputBroken", product="a"}', value: 1 }
          - { labels: '{alertname="CounterlendApplicantsShifted", product="c"}', value: 1 }
          - { labels: '{alertname="CounterlendDefaultsShifted", product="d"}', value: 1 }
          - { labels: '{alertname="CounterlendUnderwritingShifted", product="e"}', value: 1 }
          - { labels: '{alertname="CounterlendOutcomeFeedStale", product="f"}', value: 1 }
          - { labels: '{alertname="CounterlendGroupsDiffer", product="g"}', value: 1 }

  - name: one monitor keeps failing and goes stale, and another recovers at its next try
    interval: 5m
    input_series:
      - { series: 'up{job="counterlend", instance="b"}', values: 1x180 }
      - { series: 'counterlend_monitor_failing{product="a", monitor="drift"}', values: 1x180 }
      - { series: 'counterlend_monitor_computed_timestamp_seconds{product="a", monitor="drift"}', values: 1x180 }
      - { series: 'counterlend_monitor_failing{product="b", monitor="drift"}', values: 1x6 0x173 }
      - { series: 'counterlend_monitor_computed_timestamp_seconds{product="b", monitor="drift"}', values: 1x71 21600x108 }
    promql_expr_test:
      - expr: *firing
        eval_time: 55m
        exp_samples: []
      - expr: *firing
        eval_time: 13h30m
        exp_samples:
          - { labels: '{alertname="CounterlendMonitorFailing", product="a"}', value: 1 }
      - expr: *firing
        eval_time: 14h30m
        exp_samples:
          - { labels: '{alertname="CounterlendMonitorFailing", product="a"}', value: 1 }
          - { labels: '{alertname="CounterlendMonitorStale", product="a"}', value: 1 }
