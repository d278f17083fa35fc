apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [hydrowatch.yaml]
images:
  - name: hydrowatch
    newName: registry.example.org/hydrowatch
    newTag: 0.3.0
# A change to these settings gives the ConfigMap a new name, which restarts the workers.
configMapGenerator:
  - name: hydrowatch-settings
    files: [hydrowatch.toml]
