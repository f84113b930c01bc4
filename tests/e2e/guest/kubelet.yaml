apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
resolvConf: ""
makeIPTablesUtilChains: false
runtimeRequestTimeout: 10m
# No image can be pulled again.
imageMinimumGCAge: 24h
# The tests restart containers often, and should not wait out minutes of back-off.
featureGates: {KubeletCrashLoopBackOffMax: true}
crashLoopBackOff: {maxContainerRestartPeriod: 10s}
