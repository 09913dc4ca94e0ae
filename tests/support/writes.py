"""What a request to DynamoDB writes."""

import json
import re


def written_items(body):
    """The whole items of a PutItem, or of each statement of a grouped write."""
    request = json.loads(body)
    return [request["Item"]] if "Item" in request else list(map(_item, request["Statements"]))


def _item(statement):
    # The last parameter of an UPDATE is the revision that it expects.
    names = dict.fromkeys(re.findall(r"""['"](\w+)['"](?::| =) \?""", statement["Statement"]))
    return dict(zip(names, statement["Parameters"], strict=False))
