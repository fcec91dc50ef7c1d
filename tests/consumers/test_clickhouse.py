import json
import os
import re
import subprocess
import tempfile
import unittest

from chdb.session import Session

from incident import OCCURRENCES, ROOT, replay

ALL_TIME = "(since = '2020-01-01 00:00:00')"


class Loaded(unittest.TestCase):
    """The recipe's tables, filled with a subclass's records."""

    @classmethod
    def load(cls, records: list[bytes]) -> None:
        cls.session = cls.enterClassContext(Session(cls.enterClassContext(tempfile.TemporaryDirectory())))
        for statement in re.split(r";\n", (ROOT / "deploy/recipes/clickhouse/tables.sql").read_text())[:-1]:
            cls.session.query(statement)
        # Twice, as after a consumer's crash.
        for _ in range(2):
            cls.session.query("INSERT INTO kubeweir.incoming FORMAT JSONAsString " + b"\n".join(records).decode())

    def rows(self, query):
        return json.loads(self.session.query(query, "JSONCompact").bytes())["data"]


class Resets(Loaded):
    """The records of crates/engine/examples/resets.rs."""

    @classmethod
    def setUpClass(cls) -> None:
        cls.load(subprocess.check_output([os.environ["RESETS"]]).splitlines())

    def totals(self, since: str) -> dict[str, int]:
        return dict(self.rows(f"SELECT workload, occurrences FROM kubeweir.noisiest_workloads(since = '{since}')"))

    def test_what_is_published_again_counts_once(self) -> None:
        once = {"steady": 5, "rising": 10, "expired": 4, "recreated": 7, "rewritten": 6, "unsent": 6, "several": 14, "new": 2}
        self.assertEqual(self.totals("2020-01-01 00:00:00"), once)

    def test_records_before_since_still_tell_what_is_not_new(self) -> None:
        self.assertEqual(self.totals("2027-01-02 00:00:00"), {"rising": 2})


class ScaledUpInVain(Loaded):
    @classmethod
    def setUpClass(cls) -> None:
        down = next(record for record in map(json.loads, replay("json")) if record["type"] == "service.down")
        outages = [("2027-01-01T00:00:00.000000Z", "scaledToZero"), ("2027-01-01T00:10:00.500000Z", "noneReady")]
        records = [
            down | {"id": f"{seq:032x}", "seq": seq, "service": {"since": since, "cause": cause}}
            for seq, (since, cause) in enumerate(outages, 1)
        ]
        cls.load([json.dumps(record).encode() for record in records])

    def test_an_outage_ends_where_the_next_begins(self):
        rows = self.rows(f"SELECT cause, seconds FROM kubeweir.outages{ALL_TIME}")
        self.assertEqual(rows, [["noneReady", None], ["scaledToZero", 600.5]])


class Recipe(Loaded):
    @classmethod
    def setUpClass(cls) -> None:
        cls.load(replay("json"))

    def test_every_record_and_occurrence_counts_once(self):
        totals = self.rows("SELECT count(), sum(delta) FROM kubeweir.records FINAL")
        self.assertEqual(totals, [[len(replay("json")), OCCURRENCES]])

    def test_noisiest_workloads(self):
        rows = self.rows(f"SELECT workload, occurrences, warnings, reasons FROM kubeweir.noisiest_workloads{ALL_TIME}")
        self.assertEqual(rows, [["api", 41, 40, ["BackOff", "Started"]], ["db", 3, 3, ["FailedMount"]]])
        self.assertEqual(self.rows("SELECT * FROM kubeweir.noisiest_workloads(since = now() + INTERVAL 20 YEAR)"), [])

    def test_outages(self):
        rows = self.rows(f"SELECT service, cause, seconds, routes FROM kubeweir.outages{ALL_TIME}")
        self.assertEqual(rows, [["web", "noneReady", None, []], ["api", "noneReady", 30, ["api.example.com/"]]])

    def test_slow_volumes(self):
        rows = self.rows(f"SELECT claim, node, operation, seconds FROM kubeweir.slow_volumes{ALL_TIME}")
        self.assertEqual(rows, [["data", "node-1", "attach", 45]])

    def test_labels_keep_their_dots(self):
        rows = self.rows("SELECT DISTINCT labels FROM kubeweir.records WHERE reason = 'BackOff'")
        self.assertEqual(rows, [[{"app": "api", "app.kubernetes.io/name": "api"}]])
