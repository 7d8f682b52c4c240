configurations:
  extra_clearml_conf: "sdk.aws.s3.secret = hunter2"
  extra_vm_bash_script: apt-get install -y git
  queues:
    gpu: [[spot_t4, 6], [plain_t4, 2]]
  resource_configurations:
    spot_t4: {instance_type: g4dn.xlarge, is_spot: true, ami_id: ami-0123456789abcdef0, subnet_id: subnet-0a1, availability_zone: us-east-1a}
    plain_t4: {instance_type: g4dn.xlarge, is_spot: false, ami_id: ami-0123456789abcdef0, subnet_id: subnet-0a1, ebs_volume_size: 100}
hyper_params:
  cloud_credentials_key: hunter2
  cloud_credentials_secret: hunter2
  default_docker_image: nvidia/cuda:12.4.1-runtime-ubuntu22.04
  git_user: robot
  git_pass: hunter2
  max_idle_time_min: 15
  polling_interval_time_min: 5
---
configurations:
  extra_vm_bash_script: |
    export HF_TOKEN=hunter2
    export DATA_ROOT=/data
    grep -q nothing /etc/hostname
    echo still running
  extra_clearml_conf: "agent.docker_force_pull: true"
  queues:
    train: [[cheap, 4], [dear, "2"]]
  resource_configurations:
    cheap: {instance_type: g4dn.xlarge, is_spot: true, ami_id: ami-0123456789abcdef0, subnet_id: subnet-0a1, ebs_device_name: /dev/sda1, tags: "team=otters", cpu_only: true}
    dear: {instance_type: g5.xlarge, is_spot: false, ami_id: ami-0123456789abcdef0, subnet_id: subnet-0a1, extra_configurations: {IamInstanceProfile: {Name: reader}}}
hyper_params: {max_idle_time_min: 10, max_spin_up_time_min: 30, default_docker_image: "example/train:1 --ipc=host", git_user: otter, git_pass: hunter2}
