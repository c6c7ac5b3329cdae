# A CPU head and spot GPU workers that come and go with the sweep. See docs/clusters.md.
#
#   ray up cluster/aws.yaml          from the root of the checkout
#   ray dashboard cluster/aws.yaml   forwards the dashboard to http://127.0.0.1:8265 over SSH
#   ray down cluster/aws.yaml
#
# Before the first start, replace my-bucket, the two instance profiles (docs/storage.md has their policy) and
# both ImageIds. Ray's default image has a driver too old for torch, which needs 580 or later. This prints the
# current Deep Learning Base GPU AMI, whose release notes give its driver:
#
#   aws ssm get-parameter --region us-west-2 --query Parameter.Value --output text --name \
#     /aws/service/deeplearning/ami/x86_64/base-oss-nvidia-driver-gpu-ubuntu-22.04/latest/ami-id
cluster_name: drsweep
auth_mode: token
max_workers: 8
idle_timeout_minutes: 5

# Without a security group here, Ray makes one that opens SSH, and the nodes to each other, and no more.
provider:
  type: aws
  region: us-west-2
  cache_stopped_nodes: false

auth:
  ssh_user: ubuntu

docker:
  image: rayproject/ray:2.61.0-py311-gpu
  container_name: drsweep
  run_options:
    - --env=DRSWEEP_STORE=s3://my-bucket/lab
    - --env=DRSWEEP_DATA=s3://my-bucket/raw
    - --env=DRSWEEP_ADDRESS=http://127.0.0.1:8265
    - --env=RAY_USAGE_STATS_ENABLED=0
    - --ulimit=nofile=65536:65536

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 4}  # the other four cores are the driver's and Ray's own
    node_config:
      InstanceType: m6i.2xlarge
      ImageId: ami-REPLACE-ME
      IamInstanceProfile: {Name: drsweep-head}  # may start workers, pass them their role, and use the bucket
      BlockDeviceMappings: [{DeviceName: /dev/sda1, Ebs: {VolumeSize: 256, VolumeType: gp3}}]
  gpu:
    min_workers: 0
    max_workers: 8
    resources: {CPU: 8, GPU: 1}
    node_config:
      InstanceType: g5.2xlarge
      ImageId: ami-REPLACE-ME
      InstanceMarketOptions: {MarketType: spot}
      IamInstanceProfile: {Name: drsweep-worker}  # may use the bucket
      BlockDeviceMappings: [{DeviceName: /dev/sda1, Ebs: {VolumeSize: 350, VolumeType: gp3}}]

file_mounts:
  ~/drsweep: .
rsync_filter: [.gitignore]
rsync_exclude: ["**/.git"]

setup_commands:
  - pip install --quiet --constraint ~/drsweep/constraints.txt ~/drsweep
head_setup_commands: []

# These run in a container that has just started. To change a running cluster, take it down and up again.
head_start_ray_commands:
  - ray start --head --port=6379 --dashboard-host=127.0.0.1 --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray start --address=$RAY_HEAD_IP:6379
