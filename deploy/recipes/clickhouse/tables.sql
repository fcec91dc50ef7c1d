-- kubeweir's `json` records in ClickHouse. Insert each message into kubeweir.incoming, and query the views.

CREATE DATABASE IF NOT EXISTS kubeweir;

-- A record that is delivered twice has the same id both times, so FINAL counts it once.
CREATE TABLE IF NOT EXISTS kubeweir.records
(
    id String,
    seq UInt64,
    type LowCardinality(String),
    time DateTime64(6, 'UTC'),
    observed_at DateTime64(6, 'UTC'),
    cluster LowCardinality(String),
    severity LowCardinality(String),
    initial Bool,
    kind LowCardinality(String),
    namespace LowCardinality(String),
    name String,
    workload_kind LowCardinality(String),
    workload String,
    node String,
    zone LowCardinality(String),
    labels Map(LowCardinality(String), String),
    namespace_labels Map(LowCardinality(String), String),
    reason LowCardinality(String),
    message String,
    delta UInt64,
    -- The whole record, for every field that has no column.
    record String CODEC(ZSTD)
)
ENGINE = ReplacingMergeTree
-- Not by `time`, which is whatever the writer of an Event says.
PARTITION BY toDate(observed_at)
ORDER BY (cluster, type, id);

CREATE TABLE IF NOT EXISTS kubeweir.incoming (record String) ENGINE = Null;

CREATE MATERIALIZED VIEW IF NOT EXISTS kubeweir.parse TO kubeweir.records AS
SELECT
    JSONExtractString(record, 'id') AS id,
    JSONExtractUInt(record, 'seq') AS seq,
    JSONExtractString(record, 'type') AS type,
    parseDateTime64BestEffortOrZero(JSONExtractString(record, 'time'), 6, 'UTC') AS time,
    parseDateTime64BestEffortOrZero(JSONExtractString(record, 'observedAt'), 6, 'UTC') AS observed_at,
    JSONExtractString(record, 'cluster') AS cluster,
    JSONExtractString(record, 'severity') AS severity,
    JSONExtractBool(record, 'initial') AS initial,
    JSONExtractString(record, 'object', 'kind') AS kind,
    JSONExtractString(record, 'object', 'namespace') AS namespace,
    JSONExtractString(record, 'object', 'name') AS name,
    JSONExtractString(record, 'workload', 'kind') AS workload_kind,
    JSONExtractString(record, 'workload', 'name') AS workload,
    JSONExtractString(record, 'node', 'name') AS node,
    JSONExtractString(record, 'node', 'zone') AS zone,
    JSONExtract(record, 'labels', 'Map(String, String)') AS labels,
    JSONExtract(record, 'namespaceLabels', 'Map(String, String)') AS namespace_labels,
    JSONExtractString(record, 'event', 'reason') AS reason,
    JSONExtractString(record, 'event', 'message') AS message,
    JSONExtractUInt(record, 'event', 'delta') AS delta,
    record
FROM kubeweir.incoming;

-- The records of Events, each with the occurrences that it `added` to this table.
--
-- That is its `delta`, unless it is `initial`. After a reset or a damaged state, kubeweir publishes every live Event
-- again with its whole count, and only what earlier records did not tell is new.
CREATE OR REPLACE VIEW kubeweir.occurrences AS
WITH
    type IN ('event.occurred', 'event.repeated') AS is_event,
    observed_at >= {since:DateTime('UTC')} AS is_wanted
SELECT *, delta AS added FROM kubeweir.records FINAL WHERE is_event AND is_wanted AND NOT initial
UNION ALL
SELECT * EXCEPT (event_uid, event_count, series, counted, folded_until, folded_into), toUInt64(if(
    -- A record that folds several Events names only the last. It has also told all that the others had by then.
    time < folded_until OR (time = folded_until AND event_uid != folded_into),
    0,
    least(toInt64(delta), greatest(event_count - counted, 0))
)) AS added
FROM
(
    SELECT
        *,
        maxIf(time, delta > greatest(event_count - counted, 0) AND NOT initial) OVER earlier AS folded_until,
        argMaxIf(event_uid, seq, delta > greatest(event_count - counted, 0) AND NOT initial) OVER earlier AS folded_into
    FROM
    (
        SELECT
            *,
            JSONExtractString(record, 'event', 'uid') AS event_uid,
            JSONExtractInt(record, 'event', 'count') AS event_count,
            (JSONExtractRaw(record, 'object'), severity, reason, message, JSONExtractString(record, 'event', 'reporter')) AS series,
            -- An Event is the same if its UID is, or if its name and first timestamp are.
            greatest(max(event_count) OVER same_uid, max(event_count) OVER same_start) AS counted
        FROM
        (
            SELECT * FROM kubeweir.records
            WHERE is_event AND (cluster, namespace, kind, name) IN (
                SELECT cluster, namespace, kind, name FROM kubeweir.records WHERE is_event AND is_wanted AND initial
            )
            -- The first copy of each record, where FINAL would keep the last.
            ORDER BY seq LIMIT 1 BY id
        )
        WINDOW
            same_uid AS (PARTITION BY cluster, event_uid ORDER BY seq ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING),
            same_start AS (
                PARTITION BY cluster, namespace, JSONExtractString(record, 'event', 'name'), JSONExtractString(record, 'event', 'firstSeen')
                ORDER BY seq ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
            )
    )
    WINDOW earlier AS (PARTITION BY cluster, series ORDER BY seq ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)
)
WHERE is_wanted AND initial;

-- Occurrences are the sum of `added`. A count of rows would miss the repeats that were folded.
CREATE OR REPLACE VIEW kubeweir.noisiest_workloads AS
SELECT
    cluster,
    namespace,
    workload_kind,
    workload,
    sum(added) AS occurrences,
    sumIf(added, severity = 'warning') AS warnings,
    topKWeighted(3)(reason, added) AS reasons
FROM kubeweir.occurrences(since = {since:DateTime('UTC')})
WHERE workload != '' AND added > 0
GROUP BY cluster, namespace, workload_kind, workload
ORDER BY occurrences DESC;

-- The records of one outage share its `since`. `seconds` is NULL until it ends, which the next outage of
-- the same Service also does: a change to or from `scaledToZero` has no `service.recovered`.
CREATE OR REPLACE VIEW kubeweir.outages AS
SELECT
    cluster,
    namespace,
    name AS service,
    parseDateTime64BestEffortOrZero(JSONExtractString(record, 'service', 'since'), 6, 'UTC') AS began,
    argMin(JSONExtractString(record, 'service', 'cause'), seq) AS cause,
    coalesce(
        max(JSONExtract(record, 'service', 'downSeconds', 'Nullable(Float64)')),
        dateDiff('microsecond', began, minOrNull(began) OVER later) / 1e6
    ) AS seconds,
    groupUniqArrayArray(
        arrayMap(route -> route.1 || route.2, JSONExtract(record, 'service', 'routes', 'Array(Tuple(host String, path String))'))
    ) AS routes
FROM kubeweir.records FINAL
WHERE type IN ('service.down', 'service.recovered', 'service.deleted')
    AND JSONHas(record, 'service', 'since')
    AND observed_at >= {since:DateTime('UTC')}
GROUP BY cluster, namespace, service, began
WINDOW later AS (PARTITION BY cluster, namespace, service ORDER BY began ROWS BETWEEN 1 FOLLOWING AND 1 FOLLOWING)
ORDER BY began DESC;

CREATE OR REPLACE VIEW kubeweir.slow_volumes AS
SELECT
    cluster,
    JSONExtractString(record, 'volume', 'claim', 'namespace') AS claim_namespace,
    JSONExtractString(record, 'volume', 'claim', 'name') AS claim,
    name AS volume,
    node,
    if(type = 'volume.attached', 'attach', 'detach') AS operation,
    JSONExtractFloat(record, 'volume', 'seconds') AS seconds,
    time AS ended
FROM kubeweir.records FINAL
WHERE type IN ('volume.attached', 'volume.detached') AND seconds > 0 AND observed_at >= {since:DateTime('UTC')}
ORDER BY seconds DESC;
