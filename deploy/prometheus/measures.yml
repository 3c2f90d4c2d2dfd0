# What the alerts compare with their limits. Counters are summed over replicas; figures that come
# from the database are the same on each, so those take the maximum.
groups:
  - name: counterlend-service
    rules:
      - record: counterlend:replicas_up
        expr: sum(up{job="counterlend"}) or vector(0)
      - record: counterlend:server_errors:ratio5m
        expr: >-
          sum(rate(counterlend_http_server_errors_total[5m]))
          / sum(rate(counterlend_http_requests_total{route!~"/health|/ready|/metrics"}[5m]))
      - record: counterlend:decision_seconds:p99_5m
        expr: >-
          histogram_quantile(0.99,
          sum by (le) (rate(counterlend_http_request_seconds_bucket{route="/v1/decisions"}[5m])))
      - record: counterlend:live_releases
        expr: >-
          count by (product)
          (max by (product, model_version, policy_version) (counterlend_live_release) == 1)
      - record: counterlend:holdout_budget_spent:ratio
        expr: >-
          max by (product, unit) (counterlend_holdout_budget_spent)
          / (max by (product, unit) (counterlend_holdout_budget) > 0)

  - name: counterlend-lending
    interval: 1m
    rules:
      # Draws are Bernoulli trials, whose variance is at most their mean, so this understates the
      # true z-score. With fewer than 25 expected, the normal approximation is not trusted.
      - record: counterlend:holdout_draws:z1d
        expr: >-
          (sum by (product) (increase(counterlend_holdout_draws_total[1d]))
          - sum by (product) (increase(counterlend_holdout_expected_draws_total[1d])))
          / sqrt(sum by (product) (increase(counterlend_holdout_expected_draws_total[1d])) >= 25)
      # At 200 decisions, the standard error of an approval rate is at most 3.5 points.
      - record: counterlend:approval_rate:change1h_7d
        expr: >-
          sum by (product) (increase(counterlend_decisions_total{mode="live", decision="approve"}[1h]))
          / (sum by (product) (increase(counterlend_decisions_total{mode="live"}[1h])) >= 200)
          - sum by (product) (increase(counterlend_decisions_total{mode="live", decision="approve"}[7d]))
          / sum by (product) (increase(counterlend_decisions_total{mode="live"}[7d]))
