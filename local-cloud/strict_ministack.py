"""MiniStack, with rules of IAM and Lambda that it lacks. ministack.sh serves `app` from here.

Without IAM's, a policy that AWS would enforce has no effect, and a test passes that should fail. It
also gets a quicker listing, since DynamoDB's does not slow the writes beside it.
"""

import json
import time
from typing import Any

from ministack.app import app
from ministack.core import iam_actions
from ministack.services import dynamodb, iam, lambda_svc, sqs
from ministack.services.cloudformation import provisioners

__all__ = ["app"]

dynamodb_context = iam_actions.dynamodb_service_context
request_context = iam_actions.request_tag_context
managed_policy = provisioners._RESOURCE_HANDLERS["AWS::IAM::ManagedPolicy"]
delete_policy = managed_policy["delete"]
evaluate_condition = dynamodb._evaluate_condition
json_response = dynamodb.json_response
receive_messages = sqs._receive_messages_for_esm

# By its key, each item as it was last seen, with its size and its JSON. A write makes a new item.
measured: dict[str, tuple[Any, int, str]] = {}
# By its URL, when each queue last gave its function a batch that was not full.
last_batch: dict[str, float] = {}


def with_leading_keys(body: bytes) -> dict[str, Any]:
    """Adds the partition keys of the items that a request writes or gets."""
    request = json.loads(body or b"{}")
    actions = [it for item in request.get("TransactItems", []) for it in item.values()]
    items = [it.get("Item") or it.get("Key") or {} for it in [request, *actions]]
    keys = [item["pk"]["S"] for item in items if "pk" in item]
    return {**dynamodb_context(body), "dynamodb:LeadingKeys": keys}


def with_policy_arn(service: str, action: str, body: bytes, query: Any) -> dict[str, Any]:
    """Adds the policy that a request attaches or detaches."""
    arn = iam_actions._query_param(query, "PolicyArn") if service == "iam" else None
    return {**request_context(service, action, body, query), "iam:PolicyARN": arn}


def delete_unless_attached(arn: str, properties: Any) -> None:
    holders = [*iam._roles.values(), *iam._users.values(), *iam._groups.values()]
    if any(arn in holder.get("AttachedPolicies", []) for holder in holders):
        raise ValueError("Cannot delete a policy attached to entities.")
    delete_policy(arn, properties)


def evaluate_quickly(expression: str, item: Any, values: Any, *more: Any, **named: Any) -> Any:
    """Saves parsing a listing's condition again for each item."""
    if expression == "pk = :kind":
        return item.get("pk") == values[":kind"]
    return evaluate_condition(expression, item, values, *more, **named)


def measure(item: Any) -> tuple[Any, int, str]:
    """Saves working an item's size and JSON out again for each listing."""
    key = f"{item.get('pk')}{item.get('sk')}"
    if key not in measured or measured[key][0] is not item:
        measured[key] = item, dynamodb._item_size_bytes(item), json.dumps(item)
    return measured[key]


def page_quickly(items: list[Any], limit: int | None, *_: Any) -> tuple[list[Any], bool]:
    """Returns what fits in a reply of 1 MB, and whether there may be more."""
    room = 1 << 20
    for count, item in enumerate(items):
        room -= measure(item)[1]
        if count == limit or (count and room < 0):
            return items[:count], True
    return items, len(items) == limit


def respond_quickly(data: dict[str, Any], *more: Any, **named: Any) -> Any:
    items = ",".join(measure(item)[2] for item in data.get("Items", []))
    if not items:
        return json_response(data, *more, **named)
    status, headers, body = json_response({**data, "Items": None}, *more, **named)
    return status, headers, body.replace(b"null", f"[{items}]".encode(), 1)


def receive_once_in_a_window(url: str, size: int) -> Any:
    """Lambda gathers messages for a trigger's batching window, unless they fill a batch."""
    queue = ":" + url.rsplit("/", 1)[1]
    triggers = [it for *_, it in lambda_svc._iter_all_esms()]
    triggers = [it for it in triggers if it["EventSourceArn"].endswith(queue)]
    window = max(it.get("MaximumBatchingWindowInSeconds", 0) for it in triggers)
    if time.monotonic() < last_batch.get(url, 0) + window:
        return []
    batch: list[Any] = []
    # MiniStack stops at ten, which is only the limit of one call to SQS.
    while len(batch) < size and (more := receive_messages(url, size - len(batch))):
        batch += more
    if 0 < len(batch) < size:
        last_batch[url] = time.monotonic()
    return batch


dynamodb._evaluate_condition = evaluate_quickly
dynamodb._paginate_evaluated_items = page_quickly
dynamodb.json_response = respond_quickly
sqs._receive_messages_for_esm = receive_once_in_a_window
iam_actions.dynamodb_service_context = with_leading_keys
iam_actions.request_tag_context = with_policy_arn
managed_policy["delete"] = delete_unless_attached
