"""MiniStack, with three of IAM's rules that it lacks. ministack.sh serves `app` from here.

Without them, a policy that AWS would enforce has no effect, and a test passes that should fail. It
also gets a quicker listing, since DynamoDB's does not slow the writes beside it.
"""

import json
from typing import Any

from ministack.app import app
from ministack.core import iam_actions
from ministack.services import dynamodb, iam
from ministack.services.cloudformation import provisioners

__all__ = ["app"]

dynamodb_context = iam_actions.dynamodb_service_context
request_context = iam_actions.request_tag_context
managed_policy = provisioners._RESOURCE_HANDLERS["AWS::IAM::ManagedPolicy"]
delete_policy = managed_policy["delete"]
evaluate_condition = dynamodb._evaluate_condition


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


dynamodb._evaluate_condition = evaluate_quickly
iam_actions.dynamodb_service_context = with_leading_keys
iam_actions.request_tag_context = with_policy_arn
managed_policy["delete"] = delete_unless_attached
