"""The metrics in a function's output."""

import json
from collections import defaultdict


def emitted(output):
    """Metric name -> its values, from the embedded-format lines."""
    values = defaultdict(list)
    for line in output.splitlines():
        if line.startswith('{"_aws"'):
            document = json.loads(line)
            for metric in document["_aws"]["CloudWatchMetrics"][0]["Metrics"]:
                values[metric["Name"]] += document[metric["Name"]]
    return values


def series(output):
    """(Namespace, name, its dimensions as sorted pairs) -> values, as CloudWatch files them."""
    values = defaultdict(list)
    for line in output.splitlines():
        document = json.loads(line) if line.startswith('{"_aws"') else None
        for group in document["_aws"]["CloudWatchMetrics"] if document else ():
            for names in group["Dimensions"]:
                dimensions = tuple(sorted((name, document[name]) for name in names))
                for name in (metric["Name"] for metric in group["Metrics"]):
                    values[group["Namespace"], name, dimensions] += document[name]
    return dict(values)
