# kubeweir's user and topics, for the Kubernetes cluster `prod-eu` and the Strimzi Kafka `my-cluster`.
# A test compares the ACLs with those in docs/kafka.md. The file has not been applied to a Strimzi operator.
# Before Strimzi 0.49, the apiVersion is kafka.strimzi.io/v1beta2.
#
# Mount the Secrets `kubeweir` and `my-cluster-cluster-ca-cert` that Strimzi makes, and name their files:
#
#   kafka:
#     brokers: [my-cluster-kafka-bootstrap:9093]
#     tls: {caFile: /etc/kubeweir/secrets/my-cluster-cluster-ca-cert/ca.crt}
#     sasl: {mechanism: scram-sha-512, username: kubeweir, passwordFile: /etc/kubeweir/secrets/kubeweir/password}
#
# With `authentication: {type: tls}`, give user.crt and user.key as tls.certFile and tls.keyFile, and no sasl.
apiVersion: kafka.strimzi.io/v1
kind: KafkaUser
metadata:
  name: kubeweir
  labels: {strimzi.io/cluster: my-cluster}
spec:
  authentication: {type: scram-sha-512}
  authorization:
    type: simple
    acls:
      - resource: {type: topic, name: kubeweir, patternType: literal}
        operations: [Describe, DescribeConfigs, Write]
      - resource: {type: topic, name: kubeweir-state-prod-eu, patternType: literal}
        operations: [Describe, DescribeConfigs, Read, Write]
      # The prefix covers the id that `kubeweir check` uses.
      - resource: {type: transactionalId, name: kubeweir-state-prod-eu, patternType: prefix}
        operations: [Write]
---
apiVersion: kafka.strimzi.io/v1
kind: KafkaTopic
metadata:
  name: kubeweir
  labels: {strimzi.io/cluster: my-cluster}
spec:
  partitions: 6
  replicas: 3
  config:
    min.insync.replicas: 2
    unclean.leader.election.enable: false
---
apiVersion: kafka.strimzi.io/v1
kind: KafkaTopic
metadata:
  name: kubeweir-state-prod-eu
  labels: {strimzi.io/cluster: my-cluster}
spec:
  partitions: 1
  replicas: 3
  config:
    min.insync.replicas: 2
    unclean.leader.election.enable: false
    cleanup.policy: compact
    # Kafka compacts only closed segments.
    segment.ms: 600000
    segment.bytes: 67108864
    delete.retention.ms: 3600000
