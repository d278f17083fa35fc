# hydrowatch's own services. The cluster brings Kafka, PostgreSQL and Prometheus: see docs/how-to/deploy.md.
# One list, so that the workers can share one definition of their pod.
apiVersion: v1
kind: List
items:
  # Lets Prometheus find every worker, ready or not, by the DNS name "hydrowatch".
  - apiVersion: v1
    kind: Service
    metadata: {name: hydrowatch}
    spec:
      clusterIP: None
      publishNotReadyAddresses: true
      selector: {app.kubernetes.io/name: hydrowatch}
      ports: [{name: http, port: 8470}]

  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: hydrowatch-ingest}
    spec:
      # Only one may read the sources at a time.
      replicas: 1
      strategy: {type: Recreate}
      selector:
        matchLabels: &ingest {app.kubernetes.io/name: hydrowatch, app.kubernetes.io/component: ingest}
      template:
        metadata: {labels: *ingest}
        spec: &pod
          automountServiceAccountToken: false
          # Kubernetes would set HYDROWATCH_PORT and the like, which hydrowatch refuses as unknown settings.
          enableServiceLinks: false
          terminationGracePeriodSeconds: 60
          securityContext:
            runAsNonRoot: true
            runAsUser: 10001
            runAsGroup: 10001
            seccompProfile: {type: RuntimeDefault}
          containers:
            - name: hydrowatch
              image: hydrowatch
              args: [serve, $(SERVICE), --config, /etc/hydrowatch/hydrowatch.toml]
              env:
                - name: SERVICE
                  valueFrom:
                    fieldRef: {fieldPath: "metadata.labels['app.kubernetes.io/component']"}
              envFrom:
                - secretRef: {name: hydrowatch}
              ports: [{name: http, containerPort: 8470}]
              startupProbe:
                httpGet: {path: /healthz, port: http}
                periodSeconds: 2
                failureThreshold: 60
              livenessProbe:
                httpGet: {path: /healthz, port: http}
                periodSeconds: 30
                timeoutSeconds: 10
              readinessProbe:
                httpGet: {path: /readyz, port: http}
                timeoutSeconds: 5
              resources:
                requests: {cpu: 100m, memory: 384Mi}
                limits: {cpu: "2", memory: 2Gi, ephemeral-storage: 10Gi}
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: {drop: [ALL]}
              volumeMounts:
                - {name: settings, mountPath: /etc/hydrowatch, readOnly: true}
                - {name: inventory, mountPath: /etc/hydrowatch-inventory, readOnly: true}
                - {name: scratch, mountPath: /tmp}
          volumes:
            - {name: settings, configMap: {name: hydrowatch-settings}}
            - {name: inventory, configMap: {name: hydrowatch-inventory}}
            - {name: scratch, emptyDir: {}}

  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: hydrowatch-levels}
    spec:
      selector:
        matchLabels: &levels {app.kubernetes.io/name: hydrowatch, app.kubernetes.io/component: levels}
      template: {metadata: {labels: *levels}, spec: *pod}

  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: hydrowatch-percentiles}
    spec:
      selector:
        matchLabels: &percentiles {app.kubernetes.io/name: hydrowatch, app.kubernetes.io/component: percentiles}
      template: {metadata: {labels: *percentiles}, spec: *pod}

  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: hydrowatch-forecaster}
    spec:
      selector:
        matchLabels: &forecaster {app.kubernetes.io/name: hydrowatch, app.kubernetes.io/component: forecaster}
      template: {metadata: {labels: *forecaster}, spec: *pod}

  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: hydrowatch-router}
    spec:
      selector:
        matchLabels: &router {app.kubernetes.io/name: hydrowatch, app.kubernetes.io/component: router}
      template: {metadata: {labels: *router}, spec: *pod}

  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: hydrowatch-detector}
    spec:
      selector:
        matchLabels: &detector {app.kubernetes.io/name: hydrowatch, app.kubernetes.io/component: detector}
      template: {metadata: {labels: *detector}, spec: *pod}

  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: hydrowatch-locator}
    spec:
      selector:
        matchLabels: &locator {app.kubernetes.io/name: hydrowatch, app.kubernetes.io/component: locator}
      template: {metadata: {labels: *locator}, spec: *pod}

  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: hydrowatch-calls}
    spec:
      selector:
        matchLabels: &calls {app.kubernetes.io/name: hydrowatch, app.kubernetes.io/component: calls}
      template: {metadata: {labels: *calls}, spec: *pod}

  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: hydrowatch-recorder}
    spec:
      selector:
        matchLabels: &recorder {app.kubernetes.io/name: hydrowatch, app.kubernetes.io/component: recorder}
      template: {metadata: {labels: *recorder}, spec: *pod}

  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: hydrowatch-notifier}
    spec:
      # Set this to 1 once the secret has HYDROWATCH_NOTIFY_URLS.
      replicas: 0
      selector:
        matchLabels: &notifier {app.kubernetes.io/name: hydrowatch, app.kubernetes.io/component: notifier}
      template: {metadata: {labels: *notifier}, spec: *pod}
