"""Google's conventions: errors, times, filters and field masks."""
import datetime
import json
import re

from fakes.server import Response

STATUSES = {"authError": 401, "forbidden": 403, "rateLimitExceeded": 403, "quotaExceeded": 403,
            "notFound": 404, "alreadyExists": 409, "conditionNotMet": 412, "internalError": 500,
            "backendError": 503, "insufficientCapacity": 503, "ZONE_RESOURCE_POOL_EXHAUSTED": 503}
OPERATION_STATUSES = {"QUOTA_EXCEEDED": 403, "PERMISSIONS_ERROR": 403, "CONDITION_NOT_MET": 412,
                      "SERVICE_ACCOUNT_ACCESS_DENIED": 400}
PACIFIC = datetime.timezone(datetime.timedelta(hours=-8))


def json_response(document, status=200):
    return Response(status, json.dumps(document).encode(), {"Content-Type": "application/json"})


class ApiError(Exception):
    def __init__(self, code, message, status=None, detail=None):
        """`detail` is the reason of an ErrorInfo."""
        super().__init__(message)
        self.code, self.message, self.status = code, message, status or STATUSES.get(code, 400)
        self.detail = detail

    def response(self):
        entry = {"message": self.message, "domain": "global", "reason": self.code}
        error = {"code": self.status, "message": self.message, "errors": [entry]}
        if self.detail:
            error["details"] = [{"@type": "type.googleapis.com/google.rpc.ErrorInfo",
                                 "reason": self.detail, "domain": "compute.googleapis.com"}]
        return json_response({"error": error}, self.status)


def not_found(path):
    return ApiError("notFound", f"The resource '{path}' was not found")


def timestamp(seconds):
    return datetime.datetime.fromtimestamp(seconds, PACIFIC).isoformat(timespec="milliseconds")


def merge_patch(target, patch):
    """RFC 7396."""
    if not isinstance(patch, dict):
        return patch
    merged = dict(target) if isinstance(target, dict) else {}
    for key, value in patch.items():
        if value is None:
            merged.pop(key, None)
        else:
            merged[key] = merge_patch(merged.get(key), value)
    return merged


def _bad_filter(text):
    return ApiError("invalid", f"Invalid value for field 'filter': '{text}'.")


def _comparison(text):
    match = re.fullmatch(r'([\w.-]+)(\s*!?=\s*| eq | ne )(?:"([^"]*)"|(\S+))', text)
    if not match:
        raise _bad_filter(text)
    operator, literal = match[2].strip(), match[4] or match[3]
    pattern = literal if operator in ("eq", "ne") else re.escape(literal)

    def matches(value):
        for key in match[1].split("."):
            value = value.get(key) if isinstance(value, dict) else None
        equal = isinstance(value, str) and bool(re.fullmatch(pattern, value))
        return equal == (operator in ("=", "eq"))
    return matches


def parse_filter(text):
    """A predicate on resources. Modelled are tests of strings for equality, alone or each in
    parentheses. OR binds tighter than AND, and goes with no regular expression."""
    if not text:
        return lambda resource: True
    if not text.startswith("("):
        return _comparison(text)
    term = r'\s*(?:(AND|OR)\s*)?\(((?:"[^"]*"|[^()"])*)\)'
    terms = re.findall(term, text)
    patterns = [bool(re.match(r"\S+ (eq|ne) ", inner)) for _, inner in terms]
    if not re.fullmatch(f"(?:{term})+", text) or any(patterns) and (
            not all(patterns) or any(joint for joint, _ in terms)):
        raise _bad_filter(text)
    groups = []
    for joint, inner in terms:
        if joint != "OR":
            groups.append([])
        groups[-1].append(_comparison(inner))
    return lambda resource: all(any(test(resource) for test in group) for group in groups)


def parse_fields(text):
    """A mask such as a,b/c(d,e) as nested dicts, in which {} selects everything."""
    root = node = {}
    levels = [root]
    for token in re.findall(r"[\w*]+|[(),]", text):
        if token == "(":
            levels.append(node)
        elif token == ")":
            levels.pop()
        elif token == ",":
            node = levels[-1]
        else:
            node = node.setdefault(token, {})
    return root


def select(value, mask):
    if not mask:
        return value
    if isinstance(value, list):
        return [select(each, mask) for each in value]
    return {key: select(each, mask.get(key, mask.get("*"))) for key, each in value.items()
            if key in mask or "*" in mask}


def tags_to_labels(tags):
    """Freshet's encoding, as docs/gce.md gives it."""
    labels = {}
    for key, value in tags.items():
        text = re.sub(rb"[^a-z0-9-]", lambda byte: b"_%02x" % byte[0][0], value.encode()).decode()
        for part in range(len(text) // 63 + 1):
            labels[f"{key}-{part + 1}" if part else key] = text[63 * part:63 * part + 63]
    return labels
