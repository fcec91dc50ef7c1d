# Alerts for a scrape job named `kubeweir`. The chart puts its release's job and namespace in that selector's place.
# Each alert has an entry under its name in docs/operations.md.
groups:
  - name: kubeweir.feed
    rules:
      - alert: KubeweirAbsent
        expr: absent(kubeweir_ready{job="kubeweir"})
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: No kubeweir replica answers a scrape.

      - alert: KubeweirNoLeader
        expr: sum by (namespace, job) (kubeweir_leader{job="kubeweir"}) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No kubeweir replica holds the Lease, so nothing is published.

      - alert: KubeweirPublishingHalted
        expr: max by (namespace, job) (kubeweir_publishing_halted{job="kubeweir"}) == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Kafka refuses kubeweir until someone fixes the cause.

      - alert: KubeweirKafkaAway
        expr: max by (namespace, job) (kubeweir_kafka_away{job="kubeweir"}) == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Kafka does not answer kubeweir.

      # Trouble with Kafka stops the watches too, and has alerts of its own.
      - alert: KubeweirWatchBehind
        expr: |
          min by (namespace, job, resource) (
            kubeweir_watch_current{job="kubeweir", resource=~"events|endpointslices|ingresses|volumeattachments"}
            and ignoring (resource) kubeweir_leader{job="kubeweir"} == 1
            unless ignoring (resource) (
              kubeweir_kafka_away{job="kubeweir"} + kubeweir_publishing_halted{job="kubeweir"} > 0
            )
          ) == 0
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: kubeweir is not receiving changes to {{ $labels.resource }}.

      - alert: KubeweirBufferFilling
        expr: |
          max by (namespace, job) (
            kubeweir_buffer_bytes{job="kubeweir"} / (kubeweir_buffer_limit_bytes{job="kubeweir"} > 0)
          ) > 0.5
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: kubeweir's buffer is {{ $value | humanizePercentage }} full. When it is full, the watches pause.

      - alert: KubeweirLagging
        expr: |
          histogram_quantile(0.9,
            sum by (namespace, job, le) (rate(kubeweir_publish_lag_seconds_bucket{job="kubeweir"}[5m]))
          ) > 10
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Changes take more than 10 s to reach Kafka.

      # A gap tends to follow a start, before the first scrape, and increase() would then not see the counter rise.
      - alert: KubeweirGap
        expr: |
          sum by (namespace, job) (
            kubeweir_records_published_total{job="kubeweir", type="stream.gap"}
              > min_over_time(kubeweir_records_published_total{job="kubeweir", type="stream.gap"}[15m])
            or kubeweir_records_published_total{job="kubeweir", type="stream.gap"}
              and ignoring (type) time() - process_start_time_seconds{job="kubeweir"} < 900
          ) > 0
        labels: {severity: warning}
        annotations:
          summary: Some changes are missing from the feed. A stream.gap record gives the period.

      - alert: KubeweirCountsInexact
        expr: |
          sum by (namespace, job) (
            increase(kubeweir_over_limit_total{job="kubeweir", limit="events"}[15m])
            + ignoring (limit, reason)
            increase(kubeweir_frames_left_out_total{job="kubeweir", reason="undecodable"}[15m])
          ) > 0
        labels: {severity: warning}
        annotations:
          summary: kubeweir passed over objects that it could not decode, or forgot Events that still exist.

      - alert: KubeweirObjectsTurnedAway
        expr: sum by (namespace, job) (increase(kubeweir_over_limit_total{job="kubeweir", limit="object_bytes"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: kubeweir holds as many Services, Ingresses and attachments as it may, and publishes no new ones.

      - alert: KubeweirRouteFailing
        expr: sum by (namespace, job, route) (increase(kubeweir_route_failures_total{job="kubeweir"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: The expression of kubeweir's route {{ $labels.route }} fails on some records.

      - alert: KubeweirLeaderFlapping
        expr: sum by (namespace, job) (increase(kubeweir_leader_terms_total{job="kubeweir"}[30m])) > 5
        labels: {severity: warning}
        annotations:
          summary: kubeweir's Lease keeps changing hands.

      - alert: KubeweirWatchDenied
        expr: max by (namespace, job, resource) (kubeweir_watch_denied{job="kubeweir"}) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: RBAC does not let kubeweir watch {{ $labels.resource }}.

  - name: kubeweir.cluster
    rules:
      - alert: KubeweirServicesDown
        expr: sum by (namespace, job) (kubeweir_services_down{job="kubeweir", cause!="scaledToZero"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Services that have lost all their ready endpoints: {{ $value }}."

      - alert: KubeweirVolumesStuck
        expr: sum by (namespace, job, operation) (kubeweir_volumes_stuck{job="kubeweir"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Volumes that do not {{ $labels.operation }}: {{ $value }}."
