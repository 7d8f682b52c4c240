cluster_name: Vision_Lab
max_workers: 20
upscaling_speed: 2.0
idle_timeout_minutes: 7.5
provider: {type: aws, region: us-east-1, cache_stopped_nodes: true}
auth: {ssh_user: ubuntu}
head_node_type: ray.head.default
setup_commands: [pip install ray]
worker_start_ray_commands: [ray start]
available_node_types:
  ray.head.default:
    node_config: {InstanceType: m5.large}
  ray.worker.gpu:
    min_workers: 1
    resources: {licence: 2}
    labels: {team: vision}
    node_config:
      InstanceType: g5.xlarge
      ImageId: ami-0123456789abcdef0
      SubnetIds: [subnet-0a1]
      InstanceMarketOptions: {MarketType: spot, SpotOptions: {MaxPrice: "0.5"}}
      BlockDeviceMappings: [{DeviceName: /dev/sda1, Ebs: {VolumeSize: 140, Iops: 4000}}]
---
max_workers: 4
provider: {type: gcp, region: us-central1, availability_zone: us-central1-a, project_id: my-project}
available_node_types:
  gpu:
    node_config:
      machineType: n1-standard-8
      disks: [{boot: true, initializeParams: {diskSizeGb: 50, sourceImage: projects/p/global/images/family/ray}}]
      guestAccelerators: [{acceleratorType: projects/p/zones/z/acceleratorTypes/nvidia-tesla-t4, acceleratorCount: 1}]
      scheduling: [{preemptible: true}]
---
provider: {type: azure, location: eastus, resource_group: ray, cache_stopped_nodes: false}
available_node_types:
  cpu:
    max_workers: 2
    node_config:
      azure_arm_parameters: {vmSize: Standard_D4s_v5, imagePublisher: a, imageOffer: b, imageSku: c, imageVersion: latest, priority: Spot}
---
cluster_name: otter
max_workers: 9
provider: {type: aws, region: us-east-1}
head_node_type: boss
setup_commands:
  - echo 'export PATH=/opt/env/bin:$PATH' >> ~/.bashrc
  - cp /home/ubuntu/a ~/b
available_node_types:
  boss: {node_config: {InstanceType: m5.large}}
  big.GPU_worker:
    max_workers: 2
    resources: {CPU: 4, GPU: 1, "accelerator_type:T4": 1, memory: 8000000000, object_store_memory: 2000000000, Fast_Disk: 1}
    node_config:
      InstanceType: g4dn.xlarge
      ImageId: ami-0123456789abcdef0
      SubnetIds: [subnet-0a1]
      BlockDeviceMappings:
        - {DeviceName: /dev/sdf, Ebs: {VolumeSize: 2000}}   # a data disk, listed first
        - {DeviceName: /dev/sda1, Ebs: {VolumeSize: 100}}
      TagSpecifications:
        - {ResourceType: volume, Tags: [{Key: backup, Value: daily}]}
  parked: {max_workers: 0, node_config: {InstanceType: m5.large, ImageId: ami-0123456789abcdef0, SubnetIds: [subnet-0a1]}}
