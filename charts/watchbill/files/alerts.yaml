# A Prometheus rule file. The chart narrows job="watchbill" to its release, and leaves out the groups of the
# controllers that are off. `runbook` has the first steps, and `runbook_url` leads to the whole runbook: put the
# address of your copy of that page in place of its path, as the chart does with prometheusRule.runbookUrl.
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
          runbook_url: docs/runbooks.md#watchbilldown
      - alert: WatchbillNoLeader
        # A replica leads only while it holds every Lease.
        expr: max by (namespace) (min by (namespace, instance) (leader_election_master_status{job="watchbill"})) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No replica of Watchbill leads, so nothing is reconciled.
          runbook: The log names the Lease that is awaited. If an upstream operator holds it, stop that operator.
          runbook_url: docs/runbooks.md#watchbillnoleader
      - alert: WatchbillWaitingForUpstream
        expr: max by (namespace, lease) (watchbill_waiting_for_upstream{job="watchbill"}) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A controller waits, because its upstream operator holds the Lease {{ $labels.lease }}.
          runbook: "`watchbill status` names the holder. Stop that operator, or switch the controller off."
          runbook_url: docs/runbooks.md#watchbillwaitingforupstream
      - alert: WatchbillInformerStale
        expr: time() - watchbill_informer_last_contact_timestamp_seconds{job="watchbill"} > 180
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} hears nothing about {{ $labels.kind }} objects from the API server."
          runbook: The replica's /readyz and its log give the cause, such as a missing right or a broken connection.
          runbook_url: docs/runbooks.md#watchbillinformerstale
      - alert: WatchbillUnreadableObjects
        expr: max by (namespace, group, kind, object) (watchbill_informer_undecodable_object{job="watchbill"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The {{ $labels.kind }} {{ $labels.object }} cannot be read and is ignored.
          runbook: Find its Event with the reason Unreadable, and correct the field that it names.
          runbook_url: docs/runbooks.md#watchbillunreadableobjects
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
          runbook_url: docs/runbooks.md#watchbillreconcilestuck
      - alert: WatchbillReconcileFailing
        expr: >-
          sum by (namespace, controller) (increase(controller_runtime_reconcile_errors_total{job="watchbill"}[5m])) > 0
        for: 20m
        labels: {severity: warning}
        annotations:
          summary: Reconciles of {{ $labels.controller }} keep failing.
          runbook: The leader's error lines name the object and the cause, and `watchbill status` shows its conditions.
          runbook_url: docs/runbooks.md#watchbillreconcilefailing
      - alert: WatchbillTaskFailing
        # /readyz fails only until each restart, so an alert on the Pod's readiness would miss this.
        expr: sum by (namespace, controller, task) (increase(watchbill_task_failures_total{job="watchbill"}[15m])) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: The background task {{ $labels.task }} of {{ $labels.controller }} keeps failing.
          runbook: The replicas' error lines with that task have the traceback. Report it to the plug-in's authors.
          runbook_url: docs/runbooks.md#watchbilltaskfailing
      - alert: WatchbillWriteDoesNotStick
        expr: max by (namespace, kind, object, fields) (watchbill_slowed_writes{job="watchbill"}) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Something keeps undoing writes to {{ $labels.kind }} {{ $labels.object }}: {{ $labels.fields }}."
          runbook: Exempt the object from the admission policy, webhook or tool that rewrites these fields.
          runbook_url: docs/runbooks.md#watchbillwritedoesnotstick
      - alert: WatchbillQueueGrowing
        # A standby's queues hold a key for every object, and so do those of a controller that waits for upstream.
        expr: >-
          sum by (namespace, instance, controller) (workqueue_depth{job="watchbill"}) > 100
          and sum by (namespace, instance, controller) (deriv(workqueue_depth{job="watchbill"}[10m])) >= 0
          and on (instance) min by (instance) (leader_election_master_status{job="watchbill"}) == 1
          unless on (instance, controller) watchbill_waiting_for_upstream{job="watchbill"} == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The queue of {{ $labels.controller }} holds {{ $value }} keys and is not shrinking.
          runbook: See whether the leader lacks CPU, or the API server is slow or answers 429.
          runbook_url: docs/runbooks.md#watchbillqueuegrowing
      - alert: WatchbillEventLoopBlocked
        expr: watchbill_event_loop_lag_seconds{job="watchbill"} > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps stalling for over a second, which can cost it the Lease."
          runbook: Raise its CPU request, and remove any CPU limit.
          runbook_url: docs/runbooks.md#watchbilleventloopblocked
  - name: watchbill-hostpath
    rules:
      - alert: WatchbillHostPathUnavailable
        expr: min by (namespace) (abs(kubevirt_hpp_cr_ready{job="watchbill"})) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The HostPathProvisioner is neither available nor progressing.
          runbook: Its Degraded condition gives the reason. Then look at the Pods of the DaemonSet hostpath-provisioner-csi.
          runbook_url: docs/runbooks.md#watchbillhostpathunavailable
      - alert: WatchbillHostPathWaiting
        expr: max by (namespace) (watchbill_hostpath_waiting{job="watchbill"}) == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: A storage pool is not ready, or a change to it is being held back.
          runbook: The conditions of the HostPathProvisioner name the claim, the failed mount or the Pods that it waits for.
          runbook_url: docs/runbooks.md#watchbillhostpathwaiting
  - name: watchbill-hubcertificates
    rules:
      - alert: WatchbillHubCertificateExpiring
        # We renew a certificate when ten days are left. The operator does at six, so beside it the limit is five.
        expr: >-
          max by (namespace, secret) (watchbill_hub_certificate_expiry_timestamp_seconds{job="watchbill"}) - time() < 7 * 86400
          unless (
            max by (namespace, secret) (watchbill_hub_certificate_expiry_timestamp_seconds{job="watchbill"}) - time() > 5 * 86400
            and on (namespace) watchbill_waiting_for_upstream{job="watchbill", lease="clustermanager-lock"} == 1
          )
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: The hub's certificate in the Secret {{ $labels.secret }} is unusable, or expires within a week.
          runbook: The leader's log says why it is not renewed. Once it expires, add-ons and the remaining webhooks fail.
          runbook_url: docs/runbooks.md#watchbillhubcertificateexpiring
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
          runbook_url: docs/runbooks.md#watchbillmasssilence
      - alert: WatchbillClusterDeletionStuck
        expr: >-
          time() - min by (namespace, cluster) (watchbill_managedcluster_deletion_timestamp_seconds{job="watchbill"}) > 1800
        labels: {severity: warning}
        annotations:
          summary: The deletion of the cluster {{ $labels.cluster }} has not ended after 30 minutes.
          runbook: The cluster's Deleting condition names the objects that it waits for, or the error.
          runbook_url: docs/runbooks.md#watchbillclusterdeletionstuck
      - alert: WatchbillNoAdmissionCheck
        expr: max by (namespace) (watchbill_admission_check_missing{job="watchbill"}) == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Nothing checks who may accept a cluster, so no new one is accepted.
          runbook: Review the clusters that wait, and then restore the admission policy watchbill-managedclusters.
          runbook_url: docs/runbooks.md#watchbillnoadmissioncheck
      - alert: WatchbillClustersUnavailable
        expr: >-
          sum by (namespace) (watchbill_managedclusters{job="watchbill", accepted="true", available!="true"})
          / sum by (namespace) (watchbill_managedclusters{job="watchbill", accepted="true"}) > 0.1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $value | humanizePercentage }} of the accepted clusters are not available
            {{- range $index, $cluster := query `topk(10, max by (object) (watchbill_unhealthy_object{job="watchbill",
            kind="ManagedCluster", state=~"Unavailable|Unreachable|Joining|Restored"}))` | sortByLabel "object" }}
            {{- if $index }},{{ else }}, among them{{ end }} {{ $cluster | label "object" }}{{ end }}.
          runbook: "`watchbill status managedclusters` lists them. If many went at once, check the hub's address and certificates first."
          runbook_url: docs/runbooks.md#watchbillclustersunavailable
  - name: watchbill-remediation
    rules:
      - alert: WatchbillRemediationStuck
        expr: >-
          max by (namespace, object)
          (watchbill_unhealthy_object{job="watchbill", kind="SelfNodeRemediation", state!="Fenced"})
        for: 20m
        labels: {severity: critical}
        annotations:
          summary: The remediation {{ $labels.object }} does not end, so its node's workloads are not released.
          runbook: Read its status.lastError and its conditions. Never remove its finalizer or taints while the node may run.
          runbook_url: docs/runbooks.md#watchbillremediationstuck
      - alert: WatchbillReleaseHeld
        expr: max by (namespace, object) (watchbill_remediation_held_release{job="watchbill"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The remediation {{ $labels.object }} releases no workload, because its node may still be running.
          runbook: Read the remediation's ReleaseHeld condition. Restart the node, or make sure that it is off and annotate the remediation with watchbill.io/node-is-off=true.
          runbook_url: docs/runbooks.md#watchbillreleaseheld
      - alert: WatchbillNodesCannotReboot
        expr: max by (namespace, object) (watchbill_remediation_incapable_node{job="watchbill"})
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: The node {{ $labels.object }} cannot reboot itself, and would not be remediated.
          runbook: It needs a running agent, and a watchdog or the software reboot. Read its agent's log.
          runbook_url: docs/runbooks.md#watchbillnodescannotreboot
  - name: watchbill-deviceplugin
    rules:
      - alert: WatchbillDevicePluginNotReady
        expr: max by (namespace, kind, object) (watchbill_unhealthy_object{job="watchbill", group="deviceplugin.intel.com"})
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: The {{ $labels.kind }} {{ $labels.object }} is not ready.
          runbook: "`watchbill status` gives the reason. Check the node selector, the image and the Pod Security level."
          runbook_url: docs/runbooks.md#watchbilldevicepluginnotready
  - name: watchbill-placement
    rules:
      - alert: WatchbillPlacementUnsatisfied
        expr: max by (namespace, object) (watchbill_unhealthy_object{job="watchbill", kind="Placement"})
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: The Placement {{ $labels.object }} is misconfigured or short of clusters.
          runbook: "`watchbill explain placement` says what keeps each cluster out. Check the set bindings and the taints."
          runbook_url: docs/runbooks.md#watchbillplacementunsatisfied
  - name: watchbill-workreplicaset
    rules:
      - alert: WatchbillRemovalHeld
        expr: max by (namespace, set) (watchbill_held_works{job="watchbill"}) > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "The removal of {{ $value }} works of {{ $labels.set }} is held."
          runbook: The set's RemovalHeld condition names the cause and the clusters. Correct the Placement or restore its decision, or allow the removal with `watchbill rollout confirm`.
          runbook_url: docs/runbooks.md#watchbillremovalheld
      - alert: WatchbillRolloutInTrouble
        expr: max by (namespace, object) (watchbill_unhealthy_object{job="watchbill", kind="ManifestWorkReplicaSet"})
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The rollout of {{ $labels.object }} has failed clusters, is aborted or held, or lacks its Placement's answer.
          runbook: "`watchbill rollout status` names the clusters, with their agents' messages. Correct the template, or go back with `watchbill rollout undo`."
          runbook_url: docs/runbooks.md#watchbillrolloutintrouble
