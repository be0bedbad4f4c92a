"""The part of AWS's Price List service that goes with the fake EC2.

A type has many products. The one for plain Linux on demand comes in the midst of the others, and
each of those has another price, so that a filter that is left out shows.
"""
import hashlib
import json

from fakes import ec2_json
from fakes.ec2_types import is_metal
from fakes.ec2_wire import ApiError, cut_page

NAME, TARGET, CONTENT_TYPE = "pricing", "AWSPriceListService", ec2_json.CONTENT_TYPE
REGIONS = ("us-east-1", "eu-central-1", "ap-south-1")  # where it is served, for all regions
THROTTLED = "ThrottlingException"
MAX_RESULTS = 100
ON_DEMAND, RESERVED, HOURLY, UPFRONT = "JRTCKXETXF", "6QCMYABX3D", "6YS6EN2CT7", "2TG2D8R56U"
PLAIN = {"operatingSystem": "Linux", "preInstalledSw": "NA", "tenancy": "Shared",
         "capacitystatus": "Used", "marketoption": "OnDemand",
         "licenseModel": "No License required"}
# How a product differs from the plain one, and its price as a multiple.
VARIANTS = [
    ({"operatingSystem": "Windows"}, 2.08), ({"preInstalledSw": "SQL Std"}, 6.6),
    ({"tenancy": "Dedicated"}, 1.1), ({"tenancy": "Host"}, 0),
    ({"capacitystatus": "UnusedCapacityReservation"}, 1.01), ({}, 1),
    ({"capacitystatus": "AllocatedCapacityReservation"}, 0), ({"marketoption": "CapacityBlock"}, 0),
    ({"operatingSystem": "RHEL"}, 1.34),
]
OTHER_REGIONS = {"eu-west-3": 1.19, "sa-east-1": 1.54}


def _term(sku, code, rates, **attributes):
    offer = f"{sku}.{code}"
    return {offer: {
        "priceDimensions": {f"{offer}.{rate}": {
            "unit": "Hrs" if rate == HOURLY else "Quantity", "appliesTo": [],
            "rateCode": f"{offer}.{rate}", "pricePerUnit": {"USD": f"{price:.10f}"}}
            for rate, price in rates.items()},
        "sku": sku, "effectiveDate": "2025-01-01T00:00:00Z", "offerTermCode": code,
        "termAttributes": attributes}}


def _entry(family, attributes, price):
    sku = hashlib.sha256(repr(attributes).encode()).hexdigest()[:16].upper()
    terms = {"OnDemand": _term(sku, ON_DEMAND, {HOURLY: price})}
    if price and attributes["capacitystatus"] == "Used":
        terms["Reserved"] = _term(sku, RESERVED, {UPFRONT: price * 2600, HOURLY: price * 0.3},
                                  LeaseContractLength="1yr", OfferingClass="standard",
                                  PurchaseOption="Partial Upfront")
    return json.dumps({
        "product": {"productFamily": family, "attributes": attributes, "sku": sku},
        "serviceCode": "AmazonEC2", "terms": terms, "version": "20250101000000",
        "publicationDate": "2025-01-01T00:00:00Z"})


def _products(cloud):
    """Bare metal is a family of its own, and has its price under Dedicated tenancy."""
    before, after = OTHER_REGIONS.items()
    for region, scale in dict([before, (cloud.region, 1), after, (cloud.region, 1)]).items():
        for name, kind in cloud.types.items():
            family, plain = "Compute Instance", PLAIN
            if is_metal(name):
                family, plain = "Compute Instance (bare metal)", {**PLAIN, "tenancy": "Dedicated"}
            for change, factor in VARIANTS:
                if kind.price is not None and not (change and change.items() <= plain.items()):
                    yield family, {
                        "servicecode": "AmazonEC2", "instanceType": name, "regionCode": region,
                        "vcpu": str(kind.vcpus), "memory": f"{kind.memory_mib / 1024:g} GiB",
                        **plain, **change}, kind.price * scale * factor


def _passes(condition, family, attributes):
    """A field that no product has is no error, and matches nothing."""
    fields = {key.lower(): value.lower()
              for key, value in {"productFamily": family, **attributes}.items()}
    value, wanted = fields.get(condition["Field"].lower()), condition["Value"].lower()
    verdicts = {"TERM_MATCH": value == wanted, "EQUALS": value == wanted,
                "CONTAINS": wanted in (value or ""), "ANY_OF": value in wanted.split(","),
                "NONE_OF": value not in wanted.split(",")}
    if condition["Type"] not in verdicts:
        raise ApiError("InvalidParameterException", f"Invalid filter type {condition['Type']}")
    return verdicts[condition["Type"]]


def get_products(cloud, params):
    size = params.get("MaxResults", MAX_RESULTS)
    if size > MAX_RESULTS or params.get("FormatVersion", "aws_v1") != "aws_v1":
        raise ApiError("InvalidParameterException", "Input parameters are invalid.")
    found = [product for product in _products(cloud) if params["ServiceCode"] == "AmazonEC2"
             and all(_passes(each, *product[:2]) for each in params.get("Filters", ()))]
    page, token = cut_page(found, params.get("NextToken"), min(size, cloud.page_size or size),
                           "InvalidNextTokenException")
    return {"FormatVersion": "aws_v1", "NextToken": token,
            "PriceList": [_entry(*product) for product in page]}


def parse(request):
    return ec2_json.parse(request, "pricing", "InvalidParameterException")


reply_body, error_body = ec2_json.reply_body, ec2_json.error_body
ACTIONS = {"GetProducts": get_products}
