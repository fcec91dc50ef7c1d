# Every key. Apart from `cluster` and `kafka.brokers`, the values are the defaults.

cluster: prod-eu                # default: the UID of the kube-system namespace
instance:                       # tells apart several instances in one cluster
listen: 127.0.0.1:9464          # /metrics, /healthz and /readyz
format: json                    # or text, cloudevents, otlp, event-exporter

watch:
  resources: [events, endpointslices, ingresses, volumeattachments]
  namespaces: []                # all of them
  selectors:                    # applied by the API server; also endpointslices, ingresses and volumeattachments
    events: {labels: "", fields: ""}

select: []                      # Kind:namespace:name, with wildcards; none means every object
ignore: []
routes: []                      # each has `when`, and may have name, drop, topics and format

dedup:
  window: 60s                   # 0s publishes every repeat at once

signals:
  settle: 2s                    # with no ready endpoint, before service.down
  startup: 2m                   # the same, for a Service that is new or scaled up from zero
  stuckAfter: 2m                # attaching or detaching, before volume.stuck; 0s is never
  snapshotEvery: 6h             # 0s: never
  heartbeatEvery: 1m            # 0s: never

context:
  resources:                    # [] turns enrichment off
    - pods
    - persistentvolumes
    - deployments
    - statefulsets
    - namespaces
    - nodes
    - services
    - replicasets
    - daemonsets
    - jobs
    - cronjobs
  wait: 1s                      # how long a change waits for context that is still on its way
  labels:
    allow: []                   # all of them
    deny: []
  annotations: []               # only the keys listed here are published

lease:
  namespace:                    # default: the pod's, or the kubeconfig context's
  name: kubeweir

kafka:
  brokers: [kafka:9092]
  topic: kubeweir
  delivery: exactly-once        # or at-least-once, for brokers without transactions
  bufferBytes: 64Mi             # what may wait for Kafka before the watches pause
  # tls:                        # on once it is there, even empty; see docs/kafka.md
  #   enabled: true             # implied by this section, and by sasl
  #   caFile: /secrets/ca.crt   # default: the system's roots
  #   certFile: /secrets/tls.crt
  #   keyFile: /secrets/tls.key
  sasl:
    # mechanism: scram-sha-512  # or plain, scram-sha-256, oauthbearer, aws-msk-iam
    # username: kubeweir
    # passwordFile: /secrets/password
  properties:
    # compression.type: zstd
