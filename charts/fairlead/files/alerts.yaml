# For the Prometheus Operator. Without it, the part under "spec" is a rule file.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: fairlead
  namespace: kube-system
  labels:
    app.kubernetes.io/name: fairlead
spec:
  groups:
    - name: fairlead
      rules:
        - alert: FairleadHasNoLeader
          # Only a leader that has started its work exports this.
          expr: absent(fairlead_services)
          for: 10m
          labels:
            severity: critical
          annotations:
            summary: No Fairlead replica is working, or none is scraped.
            description: Load balancers keep serving but no longer follow the nodes. Read the pods' logs, and run "fairlead doctor".
        - alert: FairleadServicesDegraded
          expr: sum by (condition, reason) (fairlead_degraded_services{reason!="OwnershipConflict"}) > 0
          for: 15m
          labels:
            severity: warning
          annotations:
            summary: Services have {{ $labels.condition }} false, with reason {{ $labels.reason }}.
            description: '{{ $value }} affected. "fairlead status" names them and gives each error.'
        - alert: FairleadServicesNotServing
          # A Service without a load balancer is degraded or provisioning, and has that alert.
          expr: sum by (reason) (fairlead_serving_services{status="False",reason!="LoadBalancerUnavailable"}) > 0
          for: 15m
          labels:
            severity: warning
          annotations:
            summary: Services have a port that cannot take traffic, with reason {{ $labels.reason }}.
            description: '{{ $value }} affected. "fairlead status" names them, and "fairlead trace" shows where the traffic stops.'
        - alert: FairleadOwnershipConflict
          expr: sum(fairlead_degraded_services{reason="OwnershipConflict"}) > 0
          for: 15m
          labels:
            severity: warning
          annotations:
            summary: Services ask for a load balancer that someone else holds.
            description: '{{ $value }} affected. "fairlead status" names them and each holder.'
        - alert: FairleadServicesStuckProvisioning
          expr: sum(fairlead_services{state="provisioning"}) > 0
          for: 30m
          labels:
            severity: warning
          annotations:
            summary: Services have been waiting for the cloud for 30 minutes.
            description: '{{ $value }} waiting. "fairlead status" names them.'
        - alert: FairleadCertificateExpiresSoon
          # Issuers renew long before, so by now a renewal is failing.
          expr: min by (service_namespace, service_name, certificate) (fairlead_certificate_expiry_timestamp_seconds) - time() < 7 * 24 * 3600
          for: 15m
          labels:
            severity: warning
          annotations:
            summary: Service {{ $labels.service_namespace }}/{{ $labels.service_name }} serves a certificate that expires within a week, or has expired.
            description: 'It is {{ $labels.certificate }}. "fairlead status" shows its Secret, and why a renewal was not taken.'
        - alert: FairleadCloudCallsDenied
          expr: sum by (operation) (rate(fairlead_cloud_calls_total{result="denied"}[15m])) > 0
          for: 20m
          labels:
            severity: critical
          annotations:
            summary: The cloud keeps denying {{ $labels.operation }}.
            description: The credentials have expired or lack a permission. Run "fairlead doctor" with them.
        - alert: FairleadCloudUnavailable
          expr: sum(rate(fairlead_cloud_calls_total{result="unavailable"}[10m])) / sum(rate(fairlead_cloud_calls_total[10m])) > 0.25
          for: 15m
          labels:
            severity: warning
          annotations:
            summary: '{{ $value | humanizePercentage }} of cloud calls get no usable answer.'
            description: Check the cloud's status page, and the way from Fairlead's pod to its API.
        - alert: FairleadRateLimitLow
          # DigitalOcean's own count. Below 50, drift checks of load balancers stop.
          # "and" leaves out a standby's lapsed reading.
          expr: min(max_over_time(fairlead_cloud_rate_limit_remaining_calls{limit="token"}[10m]) and fairlead_cloud_rate_limit_remaining_calls) < 60
          for: 10m
          labels:
            severity: warning
          annotations:
            summary: The DigitalOcean token is running out of API calls.
            description: Give Fairlead a token of its own, or raise --drift-interval.
        - alert: FairleadRateLimited
          expr: sum(rate(fairlead_cloud_rate_limit_wait_seconds_total[10m])) > 0.5
          for: 20m
          labels:
            severity: warning
          annotations:
            summary: Changes keep waiting for the cloud's rate limit.
            description: Look for another heavy user of the account, or ask the cloud for a higher limit.
        - alert: FairleadReconcileSlow
          expr: histogram_quantile(0.9, sum by (le, resource) (rate(fairlead_reconcile_duration_seconds_bucket[15m]))) > 30
          for: 20m
          labels:
            severity: warning
          annotations:
            summary: One in ten passes over {{ $labels.resource }} takes more than 30 seconds.
            description: The cloud is slow or rate limited, so changes reach it late.
        - alert: FairleadDriftKeepsReturning
          expr: sum(increase(fairlead_drift_repairs_total[20m])) > 0
          for: 1h
          labels:
            severity: warning
          annotations:
            summary: Something keeps changing what Fairlead manages.
            description: The DriftRepaired events say what. "fairlead doctor" looks for another controller.
        - alert: FairleadOrphans
          expr: max by (kind) (fairlead_orphaned_resources) > 0
          for: 2h
          labels:
            severity: info
          annotations:
            summary: Resources of kind {{ $labels.kind }} have outlived their Services.
            description: '{{ $value }} found. "fairlead orphans" lists them.'
        - alert: FairleadOrphanScanFailing
          expr: sum(increase(fairlead_orphan_scan_failures_total[4h])) > 2.5
          labels:
            severity: info
          annotations:
            summary: Orphans cannot be counted, so their metric is stale.
            description: '"fairlead orphans" shows the error.'
