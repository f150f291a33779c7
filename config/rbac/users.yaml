# Transcripts are to a Session what logs are to a pod, so whoever can view reads them.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: piloop-view
  labels: {rbac.authorization.k8s.io/aggregate-to-view: "true"}
rules:
  - {apiGroups: [piloop.dev], resources: [agents, sessions, turns, ledgers, settings, nodeagents], verbs: [get, list, watch]}
  - {apiGroups: [subresources.piloop.dev], resources: [sessions/log], verbs: [get]}
---
# It adds to piloop-view, as edit includes view.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: piloop-edit
  labels: {rbac.authorization.k8s.io/aggregate-to-edit: "true"}
rules:
  - {apiGroups: [piloop.dev], resources: [agents, sessions, turns], verbs: [create, update, patch, delete, deletecollection]}
  - {apiGroups: [subresources.piloop.dev], resources: [sessions/diff, sessions/files], verbs: [get]}
  - {apiGroups: [subresources.piloop.dev], resources: [sessions/upload], verbs: [update]}
  - {apiGroups: [subresources.piloop.dev], resources: [sessions/push], verbs: [create]}
  # It only carries the four above past the API server's time limit, and grants nothing by itself.
  - {apiGroups: [subresources.piloop.dev], resources: [sessions/proxy], verbs: [get, update, create]}
