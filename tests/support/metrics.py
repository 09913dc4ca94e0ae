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
