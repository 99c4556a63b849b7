# Each rule adds up the gateways of one job, so one upstream's trouble is one alert.
groups:
  - name: gateway-retry
    rules:
      - alert: GatewayRetryRatioHigh
        expr: |
          sum by (job, upstream) (rate(gateway_retries_total{reason!="hedge"}[5m]))
            / sum by (job, upstream) (rate(gateway_retry_requests_total[5m])) > 0.1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "Retries to {{ $labels.upstream }} are {{ $value | humanizePercentage }} of its requests."

      # The window is shorter than "for", so that one burst cannot fire the alert.
      - alert: GatewayRetryBudgetRefusing
        expr: |
          sum by (job, upstream) (rate(gateway_retry_requests_total{outcome="budget"}[2m])) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "The budget of {{ $labels.upstream }} refuses {{ $value | humanize }} retries a second."

      - alert: GatewayUpstreamHeld
        expr: |
          sum by (job, upstream) (gateway_retry_upstream_down) > 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.upstream }} is down, and {{ $value }} gateway(s) hold its requests."

      - alert: GatewayRequestsExhausted
        expr: |
          sum by (job, upstream) (
            rate(gateway_retry_requests_total{outcome=~"exhausted|deadline|budget|down"}[2m])
          ) / sum by (job, upstream) (rate(gateway_retry_requests_total[2m])) > 0.01
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "{{ $value | humanizePercentage }} of the requests to {{ $labels.upstream }} run out of retries, time or budget."

      - alert: GatewayRepliesBroken
        expr: |
          sum by (job, upstream) (rate(gateway_retry_requests_total{outcome=~"cut|internal"}[2m]))
            / sum by (job, upstream) (rate(gateway_retry_requests_total[2m])) > 0.01
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "{{ $value | humanizePercentage }} of the requests to {{ $labels.upstream }} get a cut reply or nginx's own 500."

      # All that a frozen upstream shows, if clients give up before nginx does.
      - alert: GatewayClientsLeaving
        expr: |
          sum by (job, upstream) (rate(gateway_retry_requests_total{outcome="client_closed"}[2m]))
            / sum by (job, upstream) (rate(gateway_retry_requests_total[2m])) > 0.1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value | humanizePercentage }} of the clients of {{ $labels.upstream }} leave before their reply."

      # The other servers hide this one from the clients, and from every other rule.
      - alert: GatewayServerAvoided
        expr: |
          sum by (job, upstream, server) (gateway_retry_server_avoided) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value }} gateway(s) avoid server {{ $labels.server }} of {{ $labels.upstream }}."

      # Outages too short for GatewayUpstreamHeld. Every gateway counts the same ones, hence "max".
      - alert: GatewayUpstreamFlapping
        expr: |
          max by (job, upstream) (round(increase(gateway_retry_outages_total[15m]))) > 3
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.upstream }} went down {{ $value }} times in 15 minutes."

      - alert: GatewayRequestsOftenHeld
        expr: |
          sum by (job, upstream) (rate(gateway_retry_hold_seconds_count[5m]))
            / sum by (job, upstream) (rate(gateway_retry_requests_total[5m])) > 0.05
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value | humanizePercentage }} of the requests to {{ $labels.upstream }} are held for outages or pauses."

      - alert: GatewayHedgesLosing
        expr: |
          sum by (job, upstream) (rate(gateway_retry_hedges_won_total[30m]))
            / sum by (job, upstream) (rate(gateway_retries_total{reason="hedge"}[30m])) < 0.1
        for: 1h
        labels:
          severity: info
        annotations:
          summary: "Only {{ $value | humanizePercentage }} of the hedges to {{ $labels.upstream }} answer first."
