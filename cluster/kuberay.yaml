# An autoscaling RayCluster, for KubeRay 1.6 or later. See docs/clusters.md.
#
#   kubectl apply --filename cluster/kuberay.yaml
#   kubectl port-forward service/drsweep-head-svc 8265
#   export RAY_AUTH_TOKEN="$(kubectl get secret drsweep -o jsonpath='{.data.auth_token}' | base64 -d)"
#
# Before the first start, replace the image (built from cluster/Dockerfile), my-bucket and the role
# (docs/storage.md has its policy). The GPU nodes need NVIDIA's driver 580 or later.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: drsweep
  annotations:
    eks.amazonaws.com/role-arn: arn:aws:iam::111122223333:role/drsweep  # may use the bucket
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: drsweep
data:
  DRSWEEP_STORE: s3://my-bucket/lab
  DRSWEEP_DATA: s3://my-bucket/raw
  DRSWEEP_ADDRESS: http://127.0.0.1:8265
  DRSWEEP_CACHE: /cache
---
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: drsweep
spec:
  rayVersion: "2.61.0"
  authOptions:
    mode: token
  enableInTreeAutoscaling: true
  autoscalerOptions:
    version: v2
    idleTimeoutSeconds: 300
  headGroupSpec:
    rayStartParams:
      num-cpus: "4"  # the other cores are the driver's and Ray's own
    template:
      spec:
        serviceAccountName: drsweep
        restartPolicy: Never
        containers:
          - name: ray-head
            image: REGISTRY/drsweep:0.2.0
            envFrom: [{configMapRef: {name: drsweep}}]
            resources:
              requests: {cpu: "6", memory: 24Gi, ephemeral-storage: 60Gi}
              limits: {cpu: "6", memory: 24Gi}
            volumeMounts: [{name: cache, mountPath: /cache}]
        volumes: [{name: cache, emptyDir: {}}]
  workerGroupSpecs:
    - groupName: gpu
      replicas: 0
      minReplicas: 0
      maxReplicas: 8
      rayStartParams: {}
      template:
        spec:
          serviceAccountName: drsweep
          restartPolicy: Never
          tolerations: [{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]
          containers:
            - name: ray-worker
              image: REGISTRY/drsweep:0.2.0
              envFrom: [{configMapRef: {name: drsweep}}]
              resources:
                requests: {cpu: "7", memory: 26Gi, nvidia.com/gpu: "1", ephemeral-storage: 60Gi}
                limits: {cpu: "7", memory: 26Gi, nvidia.com/gpu: "1"}
              volumeMounts: [{name: cache, mountPath: /cache}]
          volumes: [{name: cache, emptyDir: {}}]
