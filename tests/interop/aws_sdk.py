"""Drives the recent botocore that comes with moto. Run by moto's Python, with a task as JSON.

Prints a result for each step: all pages as one reply, or the error's code. Fails if a reply has a
field or a value that the model lacks, which botocore itself would pass over in silence.
"""
import contextlib
import gzip
import importlib.util
import itertools
import json
import sys
from pathlib import Path
from xml.etree import ElementTree

import botocore.config
import botocore.session
from botocore.endpoint_provider import EndpointProvider
from botocore.exceptions import ClientError, EndpointResolutionError


def check_scalar(value, shape):
    assert value in (getattr(shape, "enum", None) or [value]), f"{value} is no {shape.name}"


def check_xml(element, shape):
    children = [(child.tag.rpartition("}")[2], child) for child in element]
    if shape.type_name == "structure":
        members = {each.serialization.get("name", name): each
                   for name, each in shape.members.items()}
        for tag, child in children:
            if tag != "requestId":
                check_xml(child, members[tag])
    elif shape.type_name == "list":
        for tag, child in children:
            assert tag == shape.member.serialization.get("name", "member"), tag
            check_xml(child, shape.member)
    else:
        assert not children
        check_scalar(element.text, shape)


def check_json(value, shape):
    kinds = {"structure": dict, "map": dict, "list": list, "string": str, "double": float,
             "boolean": bool}
    assert type(value) is kinds[shape.type_name], f"{value} is no {shape.type_name}"
    if shape.type_name == "list":
        for each in value:
            check_json(each, shape.member)
    elif isinstance(value, dict):
        for key, each in value.items():
            check_json(each, shape.value if shape.type_name == "map" else shape.members[key])
    else:
        check_scalar(value, shape)


def check_reply(http_response, model, **_):
    if http_response.status_code != 200:
        return
    if model.service_model.protocol == "ec2":
        check_xml(ElementTree.fromstring(http_response.content), model.output_shape)
    else:
        check_json(json.loads(http_response.content), model.output_shape)


def motos_types(names):
    folder = Path(importlib.util.find_spec("moto").origin).parent / "ec2" / "resources"
    [path] = folder.glob("instance_types.json*")
    with (gzip.open if path.suffix == ".gz" else open)(path, "rb") as file:
        types = json.load(file)
    return {name: types[name] for name in names}


def endpoints(session, service):
    """Rows of a region, FIPS, dual stack, the URL and the region to sign for, by the SDK's rules.

    The last says whether the SDK's data lists the service in that region.
    """
    loader = session.get_component("data_loader")
    partitions = loader.load_data("partitions")
    rules = EndpointProvider(loader.load_service_model(service, "endpoint-rule-set-1"), partitions)
    for partition in partitions["partitions"]:
        served = session.get_available_regions(service, partition["id"])
        for region, fips, dual in itertools.product(partition["regions"], *[(False, True)] * 2):
            with contextlib.suppress(EndpointResolutionError):
                found = rules.resolve_endpoint(Region=region, UseFIPS=fips, UseDualStack=dual)
                signing = found.properties.get("authSchemes", [{}])[0].get("signingRegion", region)
                if not region.endswith("-global"):
                    yield region, fips, dual, found.url, signing, region in served


def run(session, task, service, method, params, region=None):
    if service == "moto":
        return motos_types(params)
    if method == "endpoints":
        return list(endpoints(session, service))
    client = session.create_client(
        service, region or task["region"], endpoint_url=task["url"], aws_access_key_id=task["key"],
        aws_secret_access_key=task["secret"],
        config=botocore.config.Config(retries={"total_max_attempts": 1}, proxies={}))
    client.meta.events.register("after-call", check_reply)
    try:
        if client.can_paginate(method):
            return client.get_paginator(method).paginate(**params).build_full_result()
        return getattr(client, method)(**params)
    except ClientError as error:
        return error.response["Error"]["Code"]


if __name__ == "__main__":
    task, session = json.load(sys.stdin), botocore.session.Session()
    json.dump([run(session, task, *step) for step in task["steps"]], sys.stdout,
              default=lambda time: time.timestamp())
