"""AWS's JSON 1.1 protocol. Requests are checked against botocore's model of the service."""
import functools
import json

from botocore.loaders import Loader
from botocore.model import ServiceModel
from botocore.validate import ParamValidator

from fakes.ec2_wire import ApiError

CONTENT_TYPE = "application/x-amz-json-1.1"


@functools.cache
def _model(service):
    return ServiceModel(Loader().load_service_model(service, "service-2"))


def parse(request, service, invalid):
    """Returns the action and its parameters. `invalid` is the service's code for bad ones."""
    action = request.headers["X-Amz-Target"].partition(".")[2]
    model = _model(service)
    if action not in model.operation_names or request.headers["Content-Type"] != CONTENT_TYPE:
        raise ApiError("UnknownOperationException", "")
    try:
        params = json.loads(request.body)
    except ValueError:
        raise ApiError("SerializationException", "") from None
    report = ParamValidator().validate(params, model.operation_model(action).input_shape)
    if report.has_errors():
        raise ApiError(invalid, report.generate_report())
    return action, params


def reply_body(action, reply):
    return json.dumps({key: value for key, value in reply.items() if value is not None}).encode()


def error_body(error):
    return json.dumps({"__type": error.code, "Message": error.message}).encode()
