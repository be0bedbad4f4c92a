# Twelve instance types in three zones, on spot where there is any. `freshet types --update` fetches
# their CPUs, memory, GPUs and prices.
cluster: lab
slurm: {conf: /etc/slurm/slurm.conf}
boot: {listen: "0.0.0.0:6830"}
budget: {per_hour: 400, per_month: 20000}
clouds:
  aws:
    provider: ec2
    region: us-east-1
    pool_defaults:
      template: node
      subnet: [subnet-a, subnet-b, subnet-c]
      market: [spot, on-demand]
nodesets:
  small: {max: 100, pools: [{cloud: aws, type: c6i.large}]}
  compute: {max: 64, pools: [{cloud: aws, type: [c6i.4xlarge, c6a.4xlarge, c5.4xlarge]}]}
  wide: {max: 16, pools: [{cloud: aws, type: c6i.32xlarge}]}
  general: {max: 32, pools: [{cloud: aws, type: m6i.4xlarge}]}
  memory: {max: 8, pools: [{cloud: aws, type: r6i.16xlarge}]}
  hpc: {max: 16, pools: [{cloud: aws, type: hpc6a.48xlarge, market: on-demand}]}
  t4: {max: 16, partition: gpu, pools: [{cloud: aws, type: g4dn.xlarge}]}
  a10g: {max: 8, partition: gpu, pools: [{cloud: aws, type: g5.12xlarge}]}
  l4: {max: 8, partition: gpu, pools: [{cloud: aws, type: g6.12xlarge}]}
  a100: {max: 2, partition: gpu, pools: [{cloud: aws, type: p4d.24xlarge, market: on-demand}]}
