version: 1
cluster: demo
scheduler:
  kind: htcondor
  address: 10.0.0.5

defaults:
  capacity_type: [spot, on-demand]
  secrets: {CONDOR_TOKEN: "ssm:/headcount/demo/condor-token"}
  aws: {subnets: [subnet-0a1, subnet-0b2], image: ami-0123456789abcdef0, root_volume: {size_gib: 100}}

pools:
  cpu:
    max_nodes: 200
    features: [Site=aws]   # a job asks for it with: requirements = Site == "aws"
    aws: {instance_types: [c5.xlarge, m5.xlarge, c5.4xlarge]}
  gpu:
    max_nodes: 4
    aws: {instance_types: [g4dn.xlarge]}
