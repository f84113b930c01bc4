# A Prometheus rule file. The chart narrows job="watchbill" to its release, and leaves out the groups of the
# controllers that are off. Each alert has a runbook in docs/monitoring.md.
groups:
  - name: watchbill
    rules:
      - alert: WatchbillDown
        # `absent` takes labels only from a bare selector, and alerts are often routed by their namespace.
        expr: max by (job, namespace) (up{job="watchbill"}) == 0 or absent(up{job="watchbill"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No replica of Watchbill can be scraped.
          runbook: Look at the Pods' events and last logs. If they are well, check the ServiceMonitor and network policies.
      - alert: WatchbillNoLeader
        # A replica leads only while it holds every Lease.
        expr: max by (namespace) (min by (namespace, instance) (leader_election_master_status{job="watchbill"})) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No replica of Watchbill leads, so nothing is reconciled.
          runbook: The log names the Lease that is awaited. If an original operator holds it, stop that operator.
      - alert: WatchbillInformerStale
        expr: time() - watchbill_informer_last_contact_timestamp_seconds{job="watchbill"} > 180
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} hears nothing about {{ $labels.kind }} objects from the API server."
          runbook: The replica's /readyz and its log give the cause, such as a missing right or a broken connection.
      - alert: WatchbillUnreadableObjects
        expr: max by (namespace, group, kind) (watchbill_informer_undecodable_objects{job="watchbill"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} {{ $labels.kind }} objects cannot be read and are ignored."
          runbook: Find the Events with the reason Unreadable, and correct the field that they name.
      - alert: WatchbillReconcileStuck
        # Reconciles are cancelled after five minutes, so one that always hangs shows as time-outs.
        expr: >-
          max by (namespace, controller) (workqueue_longest_running_processor_seconds{job="watchbill"}) > 240
          or sum by (namespace, controller)
          (increase(controller_runtime_reconcile_timeouts_total{job="watchbill"}[15m])) > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: A reconcile of {{ $labels.controller }} does not end.
          runbook: The log names the object. Look for a slow API server, or a slow webhook on what the controller writes.
      - alert: WatchbillReconcileFailing
        expr: >-
          sum by (namespace, controller) (increase(controller_runtime_reconcile_errors_total{job="watchbill"}[5m])) > 0
        for: 20m
        labels: {severity: warning}
        annotations:
          summary: Reconciles of {{ $labels.controller }} keep failing.
          runbook: The leader's error lines name the object and the cause, and `watchbill status` shows its conditions.
      - alert: WatchbillWriteDoesNotStick
        expr: max by (namespace, kind, object, fields) (watchbill_slowed_writes{job="watchbill"}) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Something keeps undoing writes to {{ $labels.kind }} {{ $labels.object }}: {{ $labels.fields }}."
          runbook: Exempt the object from the admission policy, webhook or tool that rewrites these fields.
      - alert: WatchbillQueueGrowing
        # A standby's queues hold a key for every object, so only the leader's count.
        expr: >-
          sum by (namespace, instance, controller) (workqueue_depth{job="watchbill"}) > 100
          and sum by (namespace, instance, controller) (deriv(workqueue_depth{job="watchbill"}[10m])) >= 0
          and on (instance) min by (instance) (leader_election_master_status{job="watchbill"}) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The queue of {{ $labels.controller }} holds {{ $value }} keys and is not shrinking.
          runbook: See whether the leader lacks CPU, or the API server is slow or answers 429.
      - alert: WatchbillEventLoopBlocked
        expr: watchbill_event_loop_lag_seconds{job="watchbill"} > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps stalling for over a second, which can cost it the Lease."
          runbook: Raise its CPU request, and remove any CPU limit.
  - name: watchbill-hostpath
    rules:
      - alert: WatchbillHostPathUnavailable
        expr: min by (namespace) (abs(kubevirt_hpp_cr_ready{job="watchbill"})) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The HostPathProvisioner is neither available nor progressing.
          runbook: Its Degraded condition gives the reason. Then look at the Pods of the DaemonSet hostpath-provisioner-csi.
      - alert: WatchbillHostPathWaiting
        expr: max by (namespace) (watchbill_hostpath_waiting{job="watchbill"}) == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: A storage pool is not ready, or a change to it is being held back.
          runbook: The conditions of the HostPathProvisioner name the claim, the failed mount or the Pods that it waits for.
  - name: watchbill-managedcluster
    rules:
      - alert: WatchbillMassSilence
        # The gauge rises at most two minutes into a silence, and the default grace is five.
        expr: >-
          max by (namespace) (watchbill_managedclusters_overdue{job="watchbill"}
          and watchbill_mass_silence{job="watchbill"} == 1)
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} clusters have fallen silent together, so their eviction is held."
          runbook: Check that agents can reach the hub, by its address, its load balancer and its certificates.
      - alert: WatchbillClustersUnavailable
        expr: >-
          sum by (namespace) (watchbill_managedclusters{job="watchbill", accepted="true", available!="true"})
          / sum by (namespace) (watchbill_managedclusters{job="watchbill", accepted="true"}) > 0.1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the accepted clusters are not available."
          runbook: "`watchbill status` lists them. If many went at once, check the hub's address and certificates first."
  - name: watchbill-remediation
    rules:
      - alert: WatchbillRemediationStuck
        expr: max by (namespace, phase) (watchbill_remediations{job="watchbill", phase!="Fencing-Completed"}) > 0
        for: 20m
        labels: {severity: critical}
        annotations:
          summary: A remediation stays in the phase {{ $labels.phase }}, so a node's workloads are not released.
          runbook: Read its status.lastError and its conditions. Never remove its finalizer or taints while the node may run.
      - alert: WatchbillReleaseHeld
        expr: max by (namespace) (watchbill_remediation_held_releases{job="watchbill"}) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The workloads of {{ $value }} nodes are not released, because those nodes may still be running."
          runbook: Read the remediation's ReleaseHeld condition. Restart the node, or make sure that it is off and annotate the remediation with watchbill.io/node-is-off=true.
      - alert: WatchbillNodesCannotReboot
        expr: max by (namespace) (watchbill_remediation_incapable_nodes{job="watchbill"}) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} nodes cannot reboot themselves, and would not be remediated."
          runbook: Each needs a running agent, and a watchdog or the software reboot. Read that node's agent's log.
  - name: watchbill-deviceplugin
    rules:
      - alert: WatchbillDevicePluginNotReady
        expr: max by (namespace, kind) (watchbill_unwell_objects{job="watchbill", group="deviceplugin.intel.com"}) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} {{ $labels.kind }} objects are not ready."
          runbook: "`watchbill status` gives the reason. Check the node selector, the image and the Pod Security level."
  - name: watchbill-placement
    rules:
      - alert: WatchbillPlacementUnsatisfied
        expr: max by (namespace) (watchbill_unwell_objects{job="watchbill", kind="Placement"}) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} Placements are misconfigured or short of clusters."
          runbook: Their conditions say which. Check the namespace's set bindings, and the clusters' taints.
  - name: watchbill-workreplicaset
    rules:
      - alert: WatchbillRemovalHeld
        expr: max by (namespace, set) (watchbill_held_works{job="watchbill"}) > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "The Placements of {{ $labels.set }} have collapsed, and the removal of {{ $value }} works is held."
          runbook: The set's RemovalHeld condition names the clusters. Correct the Placement, or allow the removal.
      - alert: WatchbillRolloutInTrouble
        expr: max by (namespace) (watchbill_unwell_objects{job="watchbill", kind="ManifestWorkReplicaSet"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} ManifestWorkReplicaSets have failed clusters, are held, or lack their Placement's answer."
          runbook: The conditions name the clusters. Read the ManifestWork's status there, and correct the template.
