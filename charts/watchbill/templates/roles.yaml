{{- /* Written by `make chart`, from charts/generator. */}}
{{ include "watchbill.role" (list $ "runtime" "") }}
  - {"apiGroups": [""], "resources": ["events"], "verbs": ["create", "patch"]}
  - {"apiGroups": ["apiextensions.k8s.io"], "resources": ["customresourcedefinitions"], "verbs": ["list", "watch"]}
{{- if $.Values.metrics.secure }}
  - {"apiGroups": ["authentication.k8s.io"], "resources": ["tokenreviews"], "verbs": ["create"]}
  - {"apiGroups": ["authorization.k8s.io"], "resources": ["subjectaccessreviews"], "verbs": ["create"]}
{{- end }}
{{- range $lease := include "watchbill.leases" $ | fromJsonArray }}
{{ include "watchbill.role" (list $ (print "lease-" (base $lease)) (dir $lease)) }}
  - {"apiGroups": ["coordination.k8s.io"], "resources": ["leases"], "verbs": ["create"]}
  - {"apiGroups": ["coordination.k8s.io"], "resources": ["leases"], "resourceNames": [{{ base $lease | toJson }}], "verbs": ["get", "list", "update", "watch"]}
{{- end }}
{{- with $values := $.Values.controllers.deviceplugin }}
{{- if hasKey (include "watchbill.enabled" $ | fromJson) "deviceplugin" }}
{{ include "watchbill.role" (list $ "deviceplugin" "") }}
  - {"apiGroups": [""], "resources": ["pods"], "verbs": ["get", "list", "watch"]}
  - {"apiGroups": ["apiextensions.k8s.io"], "resources": ["customresourcedefinitions"], "verbs": ["get"]}
  - {"apiGroups": ["apps"], "resources": ["daemonsets"], "verbs": ["create", "delete", "get", "list", "patch", "watch"]}
  - {"apiGroups": ["coordination.k8s.io"], "resources": ["leases"], "resourceNames": ["d1c7b6d5.intel.com"], "verbs": ["get", "list", "watch"]}
  - {"apiGroups": ["rbac.authorization.k8s.io"], "resources": ["clusterrolebindings", "rolebindings"], "verbs": ["list"]}
{{- if or (not $values.devices) (has "gpu" $values.devices) }}
  - {"apiGroups": ["deviceplugin.intel.com"], "resources": ["gpudeviceplugins"], "verbs": ["get", "list", "patch", "watch"]}
  - {"apiGroups": ["deviceplugin.intel.com"], "resources": ["gpudeviceplugins/finalizers"], "verbs": ["update"]}
  - {"apiGroups": ["deviceplugin.intel.com"], "resources": ["gpudeviceplugins/status"], "verbs": ["patch"]}
{{- end }}
{{- if or (not $values.devices) (has "qat" $values.devices) }}
  - {"apiGroups": ["deviceplugin.intel.com"], "resources": ["qatdeviceplugins"], "verbs": ["get", "list", "patch", "watch"]}
  - {"apiGroups": ["deviceplugin.intel.com"], "resources": ["qatdeviceplugins/finalizers"], "verbs": ["update"]}
  - {"apiGroups": ["deviceplugin.intel.com"], "resources": ["qatdeviceplugins/status"], "verbs": ["patch"]}
{{- end }}
{{- if or (not $values.devices) (has "sgx" $values.devices) }}
  - {"apiGroups": ["deviceplugin.intel.com"], "resources": ["sgxdeviceplugins"], "verbs": ["get", "list", "patch", "watch"]}
  - {"apiGroups": ["deviceplugin.intel.com"], "resources": ["sgxdeviceplugins/finalizers"], "verbs": ["update"]}
  - {"apiGroups": ["deviceplugin.intel.com"], "resources": ["sgxdeviceplugins/status"], "verbs": ["patch"]}
{{- end }}
{{- if or (not $values.devices) (has "dsa" $values.devices) }}
  - {"apiGroups": ["deviceplugin.intel.com"], "resources": ["dsadeviceplugins"], "verbs": ["get", "list", "patch", "watch"]}
  - {"apiGroups": ["deviceplugin.intel.com"], "resources": ["dsadeviceplugins/finalizers"], "verbs": ["update"]}
  - {"apiGroups": ["deviceplugin.intel.com"], "resources": ["dsadeviceplugins/status"], "verbs": ["patch"]}
{{- end }}
{{- if or (not $values.devices) (has "iaa" $values.devices) }}
  - {"apiGroups": ["deviceplugin.intel.com"], "resources": ["iaadeviceplugins"], "verbs": ["get", "list", "patch", "watch"]}
  - {"apiGroups": ["deviceplugin.intel.com"], "resources": ["iaadeviceplugins/finalizers"], "verbs": ["update"]}
  - {"apiGroups": ["deviceplugin.intel.com"], "resources": ["iaadeviceplugins/status"], "verbs": ["patch"]}
{{- end }}
{{- if or (not $values.devices) (has "dlb" $values.devices) }}
  - {"apiGroups": ["deviceplugin.intel.com"], "resources": ["dlbdeviceplugins"], "verbs": ["get", "list", "patch", "watch"]}
  - {"apiGroups": ["deviceplugin.intel.com"], "resources": ["dlbdeviceplugins/finalizers"], "verbs": ["update"]}
  - {"apiGroups": ["deviceplugin.intel.com"], "resources": ["dlbdeviceplugins/status"], "verbs": ["patch"]}
{{- end }}
{{- if or (not $values.devices) (has "fpga" $values.devices) }}
  - {"apiGroups": ["deviceplugin.intel.com"], "resources": ["fpgadeviceplugins"], "verbs": ["get", "list", "patch", "watch"]}
  - {"apiGroups": ["deviceplugin.intel.com"], "resources": ["fpgadeviceplugins/finalizers"], "verbs": ["update"]}
  - {"apiGroups": ["deviceplugin.intel.com"], "resources": ["fpgadeviceplugins/status"], "verbs": ["patch"]}
{{- end }}
{{- if or (not $values.devices) (has "npu" $values.devices) }}
  - {"apiGroups": ["deviceplugin.intel.com"], "resources": ["npudeviceplugins"], "verbs": ["get", "list", "patch", "watch"]}
  - {"apiGroups": ["deviceplugin.intel.com"], "resources": ["npudeviceplugins/finalizers"], "verbs": ["update"]}
  - {"apiGroups": ["deviceplugin.intel.com"], "resources": ["npudeviceplugins/status"], "verbs": ["patch"]}
{{- end }}
{{- end }}
{{- end }}
{{- with $values := $.Values.controllers.hostpath }}
{{- if hasKey (include "watchbill.enabled" $ | fromJson) "hostpath" }}
{{ include "watchbill.role" (list $ "hostpath" "") }}
  - {"apiGroups": [""], "resources": ["events"], "verbs": ["list", "update", "watch"]}
  - {"apiGroups": [""], "resources": ["nodes", "pods"], "verbs": ["get", "list", "watch"]}
  - {"apiGroups": [""], "resources": ["persistentvolumeclaims"], "verbs": ["get", "list", "update", "watch"]}
  - {"apiGroups": [""], "resources": ["persistentvolumes"], "verbs": ["create", "delete", "get", "list", "patch", "watch"]}
  - {"apiGroups": ["apps"], "resources": ["daemonsets"], "resourceNames": ["hostpath-provisioner-csi"], "verbs": ["get", "list", "watch"]}
  - {"apiGroups": ["config.openshift.io"], "resources": ["apiservers"], "resourceNames": ["cluster"], "verbs": ["get", "list", "watch"]}
  - {"apiGroups": ["coordination.k8s.io"], "resources": ["leases"], "resourceNames": ["hostpath-provisioner-operator-lock"], "verbs": ["get", "list", "watch"]}
  - {"apiGroups": ["hostpathprovisioner.kubevirt.io"], "resources": ["hostpathprovisioners"], "verbs": ["get", "list", "patch", "watch"]}
  - {"apiGroups": ["hostpathprovisioner.kubevirt.io"], "resources": ["hostpathprovisioners/finalizers"], "verbs": ["update"]}
  - {"apiGroups": ["rbac.authorization.k8s.io"], "resources": ["clusterrolebindings", "clusterroles"], "verbs": ["create", "get", "list", "watch"]}
  - {"apiGroups": ["rbac.authorization.k8s.io"], "resources": ["clusterrolebindings", "clusterroles"], "resourceNames": ["hostpath-provisioner-admin-csi", "hostpath-provisioner", "hostpath-provisioner-admin"], "verbs": ["delete", "patch"]}
  - {"apiGroups": ["rbac.authorization.k8s.io"], "resources": ["rolebindings"], "verbs": ["list"]}
  - {"apiGroups": ["security.openshift.io"], "resources": ["securitycontextconstraints"], "verbs": ["create", "get", "list", "watch"]}
  - {"apiGroups": ["security.openshift.io"], "resources": ["securitycontextconstraints"], "resourceNames": ["hostpath-provisioner-csi", "hostpath-provisioner"], "verbs": ["delete", "patch"]}
  - {"apiGroups": ["snapshot.storage.k8s.io"], "resources": ["volumesnapshotclasses"], "verbs": ["get", "list", "watch"]}
  - {"apiGroups": ["snapshot.storage.k8s.io"], "resources": ["volumesnapshotcontents"], "verbs": ["create", "delete", "get", "list", "patch", "update", "watch"]}
  - {"apiGroups": ["snapshot.storage.k8s.io"], "resources": ["volumesnapshotcontents/status"], "verbs": ["patch", "update"]}
  - {"apiGroups": ["snapshot.storage.k8s.io"], "resources": ["volumesnapshots"], "verbs": ["get"]}
  - {"apiGroups": ["storage.k8s.io"], "resources": ["csidrivers", "storageclasses"], "verbs": ["create", "get", "list", "watch"]}
  - {"apiGroups": ["storage.k8s.io"], "resources": ["csidrivers"], "resourceNames": ["kubevirt.io.hostpath-provisioner"], "verbs": ["delete", "patch"]}
  - {"apiGroups": ["storage.k8s.io"], "resources": ["csinodes"], "verbs": ["get", "list", "watch"]}
  - {"apiGroups": ["storage.k8s.io"], "resources": ["volumeattachments"], "verbs": ["get", "list", "patch", "watch"]}
  - {"apiGroups": ["storage.k8s.io"], "resources": ["volumeattachments/status"], "verbs": ["patch"]}
{{ include "watchbill.role" (list $ "hostpath" ($values.namespace | default $.Release.Namespace)) }}
  - {"apiGroups": [""], "resources": ["endpoints"], "verbs": ["get", "list", "watch"]}
  - {"apiGroups": [""], "resources": ["persistentvolumeclaims"], "verbs": ["create", "get", "list", "patch", "watch"]}
  - {"apiGroups": [""], "resources": ["pods"], "verbs": ["get", "list", "patch", "watch"]}
  - {"apiGroups": [""], "resources": ["serviceaccounts", "services"], "verbs": ["create", "delete", "get", "list", "patch", "watch"]}
  - {"apiGroups": ["apps"], "resources": ["daemonsets", "deployments"], "verbs": ["create", "delete", "get", "list", "patch", "watch"]}
  - {"apiGroups": ["batch"], "resources": ["jobs"], "verbs": ["create", "delete", "get", "list", "patch", "watch"]}
  - {"apiGroups": ["coordination.k8s.io"], "resources": ["leases"], "verbs": ["create", "get", "update"]}
  - {"apiGroups": ["monitoring.coreos.com"], "resources": ["prometheusrules", "servicemonitors"], "verbs": ["create", "delete", "get", "list", "patch", "watch"]}
  - {"apiGroups": ["policy"], "resources": ["poddisruptionbudgets"], "verbs": ["create", "delete", "get", "list", "patch", "watch"]}
  - {"apiGroups": ["rbac.authorization.k8s.io"], "resources": ["rolebindings", "roles"], "verbs": ["create", "delete", "get", "list", "patch", "watch"]}
  - {"apiGroups": ["storage.k8s.io"], "resources": ["csistoragecapacities"], "verbs": ["create", "delete", "get", "list", "update", "watch"]}
{{- end }}
{{- end }}
{{- with $values := $.Values.controllers.hubcertificates }}
{{- if hasKey (include "watchbill.enabled" $ | fromJson) "hubcertificates" }}
{{ include "watchbill.role" (list $ "hubcertificates" "") }}
  - {"apiGroups": ["admissionregistration.k8s.io"], "resources": ["mutatingwebhookconfigurations"], "resourceNames": ["managedclustermutators.admission.cluster.open-cluster-management.io"], "verbs": ["get", "list", "patch", "watch"]}
  - {"apiGroups": ["admissionregistration.k8s.io"], "resources": ["validatingwebhookconfigurations"], "resourceNames": ["managedclustersetbindingvalidators.admission.cluster.open-cluster-management.io"], "verbs": ["get", "list", "patch", "watch"]}
  - {"apiGroups": ["admissionregistration.k8s.io"], "resources": ["validatingwebhookconfigurations"], "resourceNames": ["managedclustervalidators.admission.cluster.open-cluster-management.io"], "verbs": ["get", "list", "patch", "watch"]}
  - {"apiGroups": ["admissionregistration.k8s.io"], "resources": ["validatingwebhookconfigurations"], "resourceNames": ["manifestworkvalidators.admission.work.open-cluster-management.io"], "verbs": ["get", "list", "patch", "watch"]}
  - {"apiGroups": ["apiextensions.k8s.io"], "resources": ["customresourcedefinitions"], "resourceNames": ["clustermanagementaddons.addon.open-cluster-management.io"], "verbs": ["get", "list", "patch", "watch"]}
  - {"apiGroups": ["apiextensions.k8s.io"], "resources": ["customresourcedefinitions"], "resourceNames": ["managedclusteraddons.addon.open-cluster-management.io"], "verbs": ["get", "list", "patch", "watch"]}
  - {"apiGroups": ["coordination.k8s.io"], "resources": ["leases"], "resourceNames": ["clustermanager-lock"], "verbs": ["get", "list", "watch"]}
  - {"apiGroups": ["rbac.authorization.k8s.io"], "resources": ["clusterrolebindings", "rolebindings"], "verbs": ["list"]}
{{ include "watchbill.role" (list $ "hubcertificates" ($values.namespace | default $.Release.Namespace)) }}
  - {"apiGroups": [""], "resources": ["configmaps"], "resourceNames": ["ca-bundle-configmap"], "verbs": ["get", "list", "patch", "watch"]}
  - {"apiGroups": [""], "resources": ["secrets"], "resourceNames": ["addon-webhook-serving-cert"], "verbs": ["get", "list", "patch", "watch"]}
  - {"apiGroups": [""], "resources": ["secrets"], "resourceNames": ["grpc-server-serving-cert"], "verbs": ["get", "list", "patch", "watch"]}
  - {"apiGroups": [""], "resources": ["secrets"], "resourceNames": ["placement-debug-serving-cert"], "verbs": ["get", "list", "patch", "watch"]}
  - {"apiGroups": [""], "resources": ["secrets"], "resourceNames": ["registration-webhook-serving-cert"], "verbs": ["get", "list", "patch", "watch"]}
  - {"apiGroups": [""], "resources": ["secrets"], "resourceNames": ["signer-secret"], "verbs": ["get", "list", "patch", "watch"]}
  - {"apiGroups": [""], "resources": ["secrets"], "resourceNames": ["work-webhook-serving-cert"], "verbs": ["get", "list", "patch", "watch"]}
{{- end }}
{{- end }}
{{- with $values := $.Values.controllers.managedcluster }}
{{- if hasKey (include "watchbill.enabled" $ | fromJson) "managedcluster" }}
{{ include "watchbill.role" (list $ "managedcluster" "") }}
  - {"apiGroups": [""], "resources": ["events"], "verbs": ["update"]}
  - {"apiGroups": [""], "resources": ["namespaces"], "verbs": ["create", "get", "list", "patch", "watch"]}
  - {"apiGroups": ["addon.open-cluster-management.io"], "resources": ["managedclusteraddons"], "verbs": ["get", "list", "watch"]}
  - {"apiGroups": ["addon.open-cluster-management.io"], "resources": ["managedclusteraddons/status"], "verbs": ["patch", "update"]}
  - {"apiGroups": ["admissionregistration.k8s.io"], "resources": ["validatingadmissionpolicies", "validatingadmissionpolicybindings"], "resourceNames": ["watchbill-managedclusters"], "verbs": ["get", "list", "watch"]}
  - {"apiGroups": ["admissionregistration.k8s.io"], "resources": ["validatingwebhookconfigurations"], "resourceNames": ["managedclustervalidators.admission.cluster.open-cluster-management.io"], "verbs": ["get", "list", "watch"]}
  - {"apiGroups": ["apiextensions.k8s.io"], "resources": ["customresourcedefinitions"], "resourceNames": ["managedclusters.cluster.open-cluster-management.io"], "verbs": ["get", "list", "watch"]}
  - {"apiGroups": ["authorization.k8s.io"], "resources": ["subjectaccessreviews"], "verbs": ["create"]}
  - {"apiGroups": ["certificates.k8s.io"], "resources": ["certificatesigningrequests"], "verbs": ["create", "get", "list", "watch"]}
  - {"apiGroups": ["certificates.k8s.io"], "resources": ["certificatesigningrequests/approval"], "verbs": ["patch"]}
  - {"apiGroups": ["certificates.k8s.io"], "resources": ["signers"], "resourceNames": ["kubernetes.io/kube-apiserver-client"], "verbs": ["approve"]}
  - {"apiGroups": ["cluster.open-cluster-management.io"], "resources": ["managedclusters"], "verbs": ["get", "list", "patch", "update", "watch"]}
  - {"apiGroups": ["cluster.open-cluster-management.io"], "resources": ["managedclusters/status"], "verbs": ["patch", "update"]}
  - {"apiGroups": ["cluster.open-cluster-management.io"], "resources": ["managedclustersetbindings", "managedclustersets"], "verbs": ["get", "list", "watch"]}
  - {"apiGroups": ["cluster.open-cluster-management.io"], "resources": ["managedclustersetbindings/status", "managedclustersets/status"], "verbs": ["patch"]}
  - {"apiGroups": ["coordination.k8s.io"], "resources": ["leases"], "verbs": ["create", "get", "list", "update", "watch"]}
  - {"apiGroups": ["coordination.k8s.io"], "resources": ["leases"], "resourceNames": ["managed-cluster-lease"], "verbs": ["get", "list", "patch", "watch"]}
  - {"apiGroups": ["coordination.k8s.io"], "resources": ["leases"], "resourceNames": ["registration-controller-lock"], "verbs": ["get", "list", "watch"]}
  - {"apiGroups": ["events.k8s.io"], "resources": ["events"], "verbs": ["create", "patch", "update"]}
  - {"apiGroups": ["rbac.authorization.k8s.io"], "resources": ["clusterrolebindings", "clusterroles", "rolebindings"], "verbs": ["create", "delete", "get", "list", "patch", "watch"]}
  - {"apiGroups": ["register.open-cluster-management.io"], "resources": ["managedclusters/accept"], "verbs": ["update"]}
  - {"apiGroups": ["register.open-cluster-management.io"], "resources": ["managedclusters/clientcertificates"], "verbs": ["renew"]}
  - {"apiGroups": ["work.open-cluster-management.io"], "resources": ["manifestworks"], "verbs": ["get", "list", "patch", "update", "watch"]}
  - {"apiGroups": ["work.open-cluster-management.io"], "resources": ["manifestworks/status"], "verbs": ["patch", "update"]}
{{- if $values.featureGates.ClusterProfile }}
  - {"apiGroups": ["multicluster.x-k8s.io"], "resources": ["clusterprofiles"], "verbs": ["create", "delete", "get", "list", "patch", "watch"]}
  - {"apiGroups": ["multicluster.x-k8s.io"], "resources": ["clusterprofiles/status"], "verbs": ["patch"]}
{{- end }}
{{- if $values.featureGates.DefaultClusterSet }}
  - {"apiGroups": ["cluster.open-cluster-management.io"], "resources": ["managedclustersets"], "verbs": ["create"]}
  - {"apiGroups": ["cluster.open-cluster-management.io"], "resources": ["managedclustersets"], "resourceNames": ["default", "global"], "verbs": ["patch"]}
  - {"apiGroups": ["cluster.open-cluster-management.io"], "resources": ["managedclustersets/join"], "resourceNames": ["default"], "verbs": ["create"]}
{{- end }}
{{- if $values.featureGates.ResourceCleanup }}
{{- range $kind := $values.gcResourceList }}
  - {"apiGroups": [{{ dir $kind | dir | trimAll "./" | toJson }}], "resources": [{{ base $kind | toJson }}], "verbs": ["delete", "list", "watch"]}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
{{- with $values := $.Values.controllers.placement }}
{{- if hasKey (include "watchbill.enabled" $ | fromJson) "placement" }}
{{ include "watchbill.role" (list $ "placement" "") }}
  - {"apiGroups": ["cluster.open-cluster-management.io"], "resources": ["addonplacementscores", "managedclusters", "managedclustersetbindings", "managedclustersets"], "verbs": ["get", "list", "watch"]}
  - {"apiGroups": ["cluster.open-cluster-management.io"], "resources": ["placementdecisions"], "verbs": ["create", "delete", "get", "list", "patch", "watch"]}
  - {"apiGroups": ["cluster.open-cluster-management.io"], "resources": ["placementdecisions/status", "placements/status"], "verbs": ["patch"]}
  - {"apiGroups": ["cluster.open-cluster-management.io"], "resources": ["placements"], "verbs": ["get", "list", "patch", "watch"]}
  - {"apiGroups": ["cluster.open-cluster-management.io"], "resources": ["placements/finalizers"], "verbs": ["update"]}
  - {"apiGroups": ["coordination.k8s.io"], "resources": ["leases"], "resourceNames": ["placement-lock"], "verbs": ["get", "list", "watch"]}
  - {"apiGroups": ["rbac.authorization.k8s.io"], "resources": ["clusterrolebindings", "rolebindings"], "verbs": ["list"]}
{{- end }}
{{- end }}
{{- with $values := $.Values.controllers.remediation }}
{{- if hasKey (include "watchbill.enabled" $ | fromJson) "remediation" }}
{{ include "watchbill.role" (list $ "remediation" "") }}
  - {"apiGroups": [""], "resources": ["nodes"], "verbs": ["get", "list", "patch", "watch"]}
  - {"apiGroups": [""], "resources": ["pods"], "verbs": ["delete", "list"]}
  - {"apiGroups": ["coordination.k8s.io"], "resources": ["leases"], "resourceNames": ["547f6cb6.medik8s.io"], "verbs": ["get", "list", "watch"]}
  - {"apiGroups": ["machine.openshift.io"], "resources": ["machines"], "verbs": ["get", "list", "watch"]}
  - {"apiGroups": ["rbac.authorization.k8s.io"], "resources": ["clusterrolebindings", "rolebindings"], "verbs": ["list"]}
  - {"apiGroups": ["self-node-remediation.medik8s.io"], "resources": ["selfnoderemediations", "selfnoderemediationtemplates"], "verbs": ["get", "list", "patch", "watch"]}
  - {"apiGroups": ["self-node-remediation.medik8s.io"], "resources": ["selfnoderemediations/status"], "verbs": ["patch"]}
  - {"apiGroups": ["storage.k8s.io"], "resources": ["volumeattachments"], "verbs": ["get", "list", "watch"]}
{{ include "watchbill.role" (list $ "remediation" ($values.namespace | default $.Release.Namespace)) }}
  - {"apiGroups": [""], "resources": ["pods"], "verbs": ["get", "list", "watch"]}
  - {"apiGroups": [""], "resources": ["secrets"], "verbs": ["create"]}
  - {"apiGroups": [""], "resources": ["secrets"], "resourceNames": ["self-node-remediation-certificates"], "verbs": ["get", "list", "watch"]}
  - {"apiGroups": ["apps"], "resources": ["daemonsets"], "verbs": ["create"]}
  - {"apiGroups": ["apps"], "resources": ["daemonsets"], "resourceNames": ["self-node-remediation-ds"], "verbs": ["delete", "get", "list", "patch", "watch"]}
  - {"apiGroups": ["self-node-remediation.medik8s.io"], "resources": ["selfnoderemediationconfigs", "selfnoderemediationtemplates"], "verbs": ["create"]}
  - {"apiGroups": ["self-node-remediation.medik8s.io"], "resources": ["selfnoderemediationconfigs"], "resourceNames": ["self-node-remediation-config"], "verbs": ["get", "list", "watch"]}
  - {"apiGroups": ["self-node-remediation.medik8s.io"], "resources": ["selfnoderemediationconfigs/finalizers"], "resourceNames": ["self-node-remediation-config"], "verbs": ["update"]}
{{ include "watchbill.role" (list $ "remediation-kube-node-lease" "kube-node-lease") }}
  - {"apiGroups": ["coordination.k8s.io"], "resources": ["leases"], "verbs": ["get", "list", "watch"]}
{{- end }}
{{- end }}
{{- with $values := $.Values.controllers.workreplicaset }}
{{- if hasKey (include "watchbill.enabled" $ | fromJson) "workreplicaset" }}
{{ include "watchbill.role" (list $ "workreplicaset" "") }}
  - {"apiGroups": ["apps"], "resources": ["controllerrevisions"], "verbs": ["create", "delete", "get", "list", "patch", "watch"]}
  - {"apiGroups": ["cluster.open-cluster-management.io"], "resources": ["managedclusters", "placementdecisions", "placements"], "verbs": ["get", "list", "watch"]}
  - {"apiGroups": ["coordination.k8s.io"], "resources": ["leases"], "resourceNames": ["work-manager-lock"], "verbs": ["get", "list", "watch"]}
  - {"apiGroups": ["rbac.authorization.k8s.io"], "resources": ["clusterrolebindings", "rolebindings"], "verbs": ["list"]}
  - {"apiGroups": ["work.open-cluster-management.io"], "resources": ["manifestworkreplicasets"], "verbs": ["get", "list", "patch", "watch"]}
  - {"apiGroups": ["work.open-cluster-management.io"], "resources": ["manifestworkreplicasets/finalizers"], "verbs": ["update"]}
  - {"apiGroups": ["work.open-cluster-management.io"], "resources": ["manifestworkreplicasets/status"], "verbs": ["patch"]}
  - {"apiGroups": ["work.open-cluster-management.io"], "resources": ["manifestworks"], "verbs": ["create", "delete", "execute-as", "get", "list", "patch", "watch"]}
{{- end }}
{{- end }}
