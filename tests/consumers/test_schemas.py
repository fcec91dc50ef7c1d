import json
import unittest

import yaml
from jsonschema import Draft7Validator

from incident import ROOT, replay


def validator(name: str) -> Draft7Validator:
    schema = json.loads((ROOT / "config" / name).read_text())
    Draft7Validator.check_schema(schema)
    return Draft7Validator(schema)


def leaves(node, path=()):
    """The paths of a schema's, or a mapping's, fields."""
    node = node.get("items", node)
    if "properties" not in node:
        return {path: node["type"]}
    return {leaf: kind for name, field in node["properties"].items() for leaf, kind in leaves(field, (*path, name)).items()}


class Schemas(unittest.TestCase):
    def test_every_example_config_passes(self):
        examples = list((ROOT / "config").glob("*.yaml"))
        self.assertGreater(len(examples), 3)
        for example in examples:
            with self.subTest(example.name):
                validator("schema.json").validate(yaml.safe_load(example.read_text()))

    def test_mistakes_in_a_config_do_not(self):
        for mistake in ["windows: 1", "dedup: {window: 60}", "format: xml", "routes: [{drop: true}]", "ignore: [Pod]"]:
            self.assertFalse(validator("schema.json").is_valid(yaml.safe_load(mistake)), mistake)

    def test_real_records_pass(self):
        records, schema = [json.loads(line) for line in replay("json")], validator("records.schema.json")
        bodies = {record["type"].split(".")[0] for record in records}
        self.assertEqual(bodies, {"event", "endpoints", "service", "ingress", "volume"})
        for record in records:
            schema.validate(record)
            self.assertFalse(schema.is_valid({**record, "unknown": 1}))

    def test_the_elasticsearch_template_maps_every_field_and_keeps_labels_flat(self):
        template = json.loads((ROOT / "deploy/recipes/elasticsearch-template.json").read_text())
        mapped, fields = leaves(template["template"]["mappings"]), leaves(validator("records.schema.json").schema)
        self.assertEqual(mapped.keys(), fields.keys())
        self.assertEqual({mapped[path] for path, kind in fields.items() if kind == "object"}, {"flattened"})
