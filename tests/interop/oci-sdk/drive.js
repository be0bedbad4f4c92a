// Oracle's SDK, for test_oci_sdk.py. Reads a task as JSON and prints the result as its last line.
"use strict";
const common = require("oci-common");
const core = require("oci-core");
const limits = require("oci-limits");
const workRequests = require("oci-workrequests");

const task = JSON.parse(require("fs").readFileSync(0, "utf8"));

function credentials() {
  if (task.config) return new common.ConfigFileAuthenticationDetailsProvider(task.config);
  const builder = new common.InstancePrincipalsAuthenticationDetailsProviderBuilder();
  builder.metadataBaseUrl = `${task.url}/opc/v2/`;
  builder.federationEndpoint = task.url;
  return builder.build();
}

async function sign(provider, { method, path, date, body }) {
  const headers = new Headers({ "x-date": date });
  await new common.DefaultRequestSigner(provider)
    .signHttpRequest({ method, uri: task.url + path, headers, body });
  return headers.get("authorization");
}

async function call(provider, { method, request, region }) {
  const Client = [core.ComputeClient, core.VirtualNetworkClient, core.ComputeManagementClient,
                  workRequests.WorkRequestClient, limits.LimitsClient]
    .find(each => method in each.prototype);
  const client = new Client({ authenticationDetailsProvider: provider });
  if (region) {
    // Only where the request would go.
    client.regionId = region;
    return client.endpoint.replace(/{\w+\?[^}]*:}/g, "");
  }
  client.endpoint = task.url;
  const retryConfiguration = common.NoRetryConfigurationDetails;
  try {
    if (!method.startsWith("list")) return await client[method]({ ...request, retryConfiguration });
    const items = [];
    for await (const item of client[`${method}RecordIterator`]({ ...request, retryConfiguration }))
      items.push(item);
    return items;
  } catch (error) {
    return { status: error.statusCode, code: error.serviceCode, message: error.message };
  }
}

(async () => {
  const provider = await credentials();
  const results = [];
  for (const step of task.steps) results.push(await (step.date ? sign : call)(provider, step));
  process.stdout.write(`\n${JSON.stringify(results)}\n`, () => process.exit(0));
})();
