# The cluster of `make run`: three c5 nodes, a p4d node that the cloud cannot supply, a g5 node
# whose first pool has run out, and an r6 node whose boot the tour breaks.
cluster: reference
clouds:
  demo-cloud: {provider: local}
nodesets:
  c5:
    nodes: c5-[1-3]
    cpus: 16
    memory: 30G
    pools:
      - {name: c5.4xlarge, cloud: demo-cloud}
  p4d:
    nodes: p4d-1
    cpus: 96
    memory: 1100G
    gpus: 8
    pools:
      - {name: p4d.24xlarge, cloud: demo-cloud, capacity: 0}
  g5:
    nodes: g5-1
    cpus: 4
    memory: 15G
    gpus: 1
    pools:
      - {name: spot, cloud: demo-cloud, capacity: 0, price: 0.40}
      - {name: on-demand, cloud: demo-cloud, price: 1.01}
  r6:
    nodes: r6-1
    cpus: 2
    memory: 15G
    pools:
      - {name: r6i.large, cloud: demo-cloud}
