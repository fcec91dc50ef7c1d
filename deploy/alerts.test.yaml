# For `promtool test rules`. Samples are a minute apart. Each alert is shown quiet, then firing.
rule_files: [chart/files/alerts.yaml]

tests:
  - name: every replica is gone, and another job's do not count
    interval: 1m
    input_series:
      - {series: 'kubeweir_ready{job="kubeweir"}', values: 1x4 stale}
      - {series: 'kubeweir_ready{job="other"}', values: 1x10}
    alert_rule_test:
      - {alertname: KubeweirAbsent, eval_time: 7m}
      - alertname: KubeweirAbsent
        eval_time: 8m
        exp_alerts:
          - exp_labels: {job: kubeweir, severity: critical}
            exp_annotations: {summary: No kubeweir replica answers a scrape.}

  - name: a failover is quiet, and a Lease that nobody takes is not
    interval: 1m
    input_series:
      - {series: 'kubeweir_leader{job="kubeweir", instance="a"}', values: 1 0 0 0 0 0}
      - {series: 'kubeweir_leader{job="kubeweir", instance="b"}', values: 0 0 1 1 0 0}
    alert_rule_test:
      - {alertname: KubeweirNoLeader, eval_time: 1m}
      - {alertname: KubeweirNoLeader, eval_time: 2m}
      - alertname: KubeweirNoLeader
        eval_time: 5m
        exp_alerts:
          - exp_labels: {job: kubeweir, severity: critical}
            exp_annotations: {summary: "No kubeweir replica holds the Lease, so nothing is published."}

  - name: trouble with Kafka is not blamed on the watches
    interval: 1m
    input_series:
      - {series: 'kubeweir_leader{job="kubeweir"}', values: 1x10}
      - {series: 'kubeweir_kafka_away{job="kubeweir"}', values: 1x4 0x5}
      - {series: 'kubeweir_publishing_halted{job="kubeweir"}', values: 0x4 1x5}
      - {series: 'kubeweir_watch_current{job="kubeweir", resource="events"}', values: 0x10}
    alert_rule_test:
      - {alertname: KubeweirKafkaAway, eval_time: 1m}
      - alertname: KubeweirKafkaAway
        eval_time: 2m
        exp_alerts:
          - exp_labels: {job: kubeweir, severity: critical}
            exp_annotations: {summary: Kafka does not answer kubeweir.}
      - {alertname: KubeweirPublishingHalted, eval_time: 5m}
      - alertname: KubeweirPublishingHalted
        eval_time: 6m
        exp_alerts:
          - exp_labels: {job: kubeweir, severity: critical}
            exp_annotations: {summary: Kafka refuses kubeweir until someone fixes the cause.}
      - {alertname: KubeweirWatchBehind, eval_time: 4m}
      - {alertname: KubeweirWatchBehind, eval_time: 10m}

  - name: only the leader's published watches can be behind
    interval: 1m
    input_series:
      - {series: 'kubeweir_leader{job="kubeweir", instance="a"}', values: 1x20}
      - {series: 'kubeweir_leader{job="kubeweir", instance="b"}', values: 0x20}
      - {series: 'kubeweir_watch_current{job="kubeweir", instance="a", resource="events"}', values: 1x4 0x15}
      - {series: 'kubeweir_watch_current{job="kubeweir", instance="b", resource="events"}', values: 0x20}
      - {series: 'kubeweir_watch_current{job="kubeweir", instance="a", resource="pods"}', values: 0x20}
      - {series: 'kubeweir_watch_denied{job="kubeweir", instance="a", resource="pods"}', values: 1x20}
    alert_rule_test:
      - {alertname: KubeweirWatchBehind, eval_time: 7m}
      - alertname: KubeweirWatchBehind
        eval_time: 8m
        exp_alerts:
          - exp_labels: {job: kubeweir, resource: events, severity: critical}
            exp_annotations: {summary: kubeweir is not receiving changes to events.}
      - {alertname: KubeweirWatchDenied, eval_time: 14m}
      - alertname: KubeweirWatchDenied
        eval_time: 15m
        exp_alerts:
          - exp_labels: {job: kubeweir, resource: pods, severity: warning}
            exp_annotations: {summary: RBAC does not let kubeweir watch pods.}

  - name: the buffer fills, beside a standby that has none
    interval: 1m
    input_series:
      - {series: 'kubeweir_buffer_bytes{job="kubeweir", instance="a"}', values: 0+20x5}
      - {series: 'kubeweir_buffer_limit_bytes{job="kubeweir", instance="a"}', values: 100x5}
      - {series: 'kubeweir_buffer_bytes{job="kubeweir", instance="b"}', values: 0x5}
      - {series: 'kubeweir_buffer_limit_bytes{job="kubeweir", instance="b"}', values: 0x5}
    alert_rule_test:
      - {alertname: KubeweirBufferFilling, eval_time: 3m}
      - alertname: KubeweirBufferFilling
        eval_time: 4m
        exp_alerts:
          - exp_labels: {job: kubeweir, severity: warning}
            exp_annotations: {summary: "kubeweir's buffer is 80% full. When it is full, the watches pause."}

  - name: batches turn slow after 20 minutes
    interval: 1m
    input_series:
      - {series: 'kubeweir_publish_lag_seconds_bucket{job="kubeweir", le="10"}', values: 0+10x20 200x20}
      - {series: 'kubeweir_publish_lag_seconds_bucket{job="kubeweir", le="60"}', values: 0+10x40}
      - {series: 'kubeweir_publish_lag_seconds_bucket{job="kubeweir", le="+Inf"}', values: 0+10x40}
    alert_rule_test:
      - {alertname: KubeweirLagging, eval_time: 25m}
      - alertname: KubeweirLagging
        eval_time: 35m
        exp_alerts:
          - exp_labels: {job: kubeweir, severity: warning}
            exp_annotations: {summary: Changes take more than 10 s to reach Kafka.}

  - name: one gap comes before the first scrape, and another later
    interval: 1m
    input_series:
      - {series: 'process_start_time_seconds{job="kubeweir"}', values: 0x60}
      - {series: 'kubeweir_records_published_total{job="kubeweir", type="stream.gap"}', values: 1x29 2x30}
    alert_rule_test:
      - alertname: KubeweirGap
        eval_time: 1m
        exp_alerts: &gap
          - exp_labels: {job: kubeweir, severity: warning}
            exp_annotations: {summary: "Some changes are missing from the feed. A stream.gap record gives the period."}
      - {alertname: KubeweirGap, eval_time: 20m}
      - {alertname: KubeweirGap, eval_time: 31m, exp_alerts: *gap}
      - {alertname: KubeweirGap, eval_time: 50m}

  - name: an object cannot be decoded, and later Events are forgotten
    interval: 1m
    input_series:
      - {series: 'kubeweir_frames_left_out_total{job="kubeweir", reason="unchanged"}', values: 0+9x40}
      - {series: 'kubeweir_frames_left_out_total{job="kubeweir", reason="undecodable"}', values: 0x4 1x35}
      - {series: 'kubeweir_over_limit_total{job="kubeweir", limit="events"}', values: 0x29 7x10}
    alert_rule_test:
      - alertname: KubeweirCountsInexact
        eval_time: 6m
        exp_alerts: &inexact
          - exp_labels: {job: kubeweir, severity: warning}
            exp_annotations:
              summary: kubeweir passed over objects that it could not decode, or forgot Events that still exist.
      - {alertname: KubeweirCountsInexact, eval_time: 25m}
      - {alertname: KubeweirCountsInexact, eval_time: 31m, exp_alerts: *inexact}

  - name: objects are turned away
    interval: 1m
    input_series:
      - {series: 'kubeweir_over_limit_total{job="kubeweir", limit="open_series"}', values: 0+9x10}
      - {series: 'kubeweir_over_limit_total{job="kubeweir", limit="object_bytes"}', values: 0x4 3x5}
    alert_rule_test:
      - {alertname: KubeweirObjectsTurnedAway, eval_time: 4m}
      - alertname: KubeweirObjectsTurnedAway
        eval_time: 6m
        exp_alerts:
          - exp_labels: {job: kubeweir, severity: warning}
            exp_annotations:
              summary: kubeweir holds as many Services, Ingresses and attachments as it may, and publishes no new ones.

  - name: a route fails
    interval: 1m
    input_series:
      - {series: 'kubeweir_route_failures_total{job="kubeweir", route="pager"}', values: 0x4 3x5}
    alert_rule_test:
      - {alertname: KubeweirRouteFailing, eval_time: 4m}
      - alertname: KubeweirRouteFailing
        eval_time: 6m
        exp_alerts:
          - exp_labels: {job: kubeweir, route: pager, severity: warning}
            exp_annotations: {summary: The expression of kubeweir's route pager fails on some records.}

  - name: the Lease changes hands once, and then every minute
    interval: 1m
    input_series:
      - {series: 'kubeweir_leader_terms_total{job="kubeweir"}', values: 0x9 1x29 2+1x10}
    alert_rule_test:
      - {alertname: KubeweirLeaderFlapping, eval_time: 35m}
      - alertname: KubeweirLeaderFlapping
        eval_time: 50m
        exp_alerts:
          - exp_labels: {job: kubeweir, severity: warning}
            exp_annotations: {summary: kubeweir's Lease keeps changing hands.}

  - name: an outage and a stuck volume count, and a scale to zero does not
    interval: 1m
    input_series:
      - {series: 'kubeweir_services_down{job="kubeweir", cause="scaledToZero"}', values: 4x20}
      - {series: 'kubeweir_services_down{job="kubeweir", cause="noneReady"}', values: 0x9 2x10}
      - {series: 'kubeweir_volumes_stuck{job="kubeweir", operation="attach"}', values: 0x20}
      - {series: 'kubeweir_volumes_stuck{job="kubeweir", operation="detach"}', values: 0x9 1x10}
    alert_rule_test:
      - {alertname: KubeweirServicesDown, eval_time: 14m}
      - alertname: KubeweirServicesDown
        eval_time: 15m
        exp_alerts:
          - exp_labels: {job: kubeweir, severity: warning}
            exp_annotations: {summary: "Services that have lost all their ready endpoints: 2."}
      - {alertname: KubeweirVolumesStuck, eval_time: 14m}
      - alertname: KubeweirVolumesStuck
        eval_time: 15m
        exp_alerts:
          - exp_labels: {job: kubeweir, operation: detach, severity: warning}
            exp_annotations: {summary: "Volumes that do not detach: 1."}
