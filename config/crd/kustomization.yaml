apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - piloop.dev_agents.yaml
  - piloop.dev_ledgers.yaml
  - piloop.dev_nodeagents.yaml
  - piloop.dev_sessions.yaml
  - piloop.dev_settings.yaml
  - piloop.dev_turns.yaml
