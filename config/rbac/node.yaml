apiVersion: v1
kind: ServiceAccount
metadata:
  name: piloop-node
  namespace: piloop-system
---
# node_restriction.yaml holds each node's writes to its own objects.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: piloop-node
rules:
  - {apiGroups: [piloop.dev], resources: [settings, agents], verbs: [get, list, watch]}
  - {apiGroups: [piloop.dev], resources: [nodeagents], verbs: [get, list, watch, create]}
  - {apiGroups: [piloop.dev], resources: [sessions], verbs: [get, list, watch, create, patch]}
  # Some clusters ask for delete before a Turn can be given an owner. The restriction refuses any deletion.
  - {apiGroups: [piloop.dev], resources: [turns], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [piloop.dev], resources: [nodeagents/status, sessions/status, turns/status], verbs: [update]}
  - {apiGroups: [piloop.dev], resources: [ledgers], verbs: [get, create, update]}
  - {apiGroups: [""], resources: [events], verbs: [create, patch]}
  # For its Node's labels, and to see it cordoned.
  - {apiGroups: [""], resources: [nodes], verbs: [list, watch]}
  # To know the controller by its certificate.
  - {apiGroups: [apiregistration.k8s.io], resources: [apiservices], resourceNames: [v1alpha1.subresources.piloop.dev], verbs: [get, list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: piloop-node
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: piloop-node}
subjects:
  - {kind: ServiceAccount, namespace: piloop-system, name: piloop-node}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: piloop-node
  namespace: piloop-system
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: piloop-node
  namespace: piloop-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: piloop-node}
subjects:
  - {kind: ServiceAccount, namespace: piloop-system, name: piloop-node}
---
# Bind this in each namespace whose Sessions or Agents refer to a Secret or a ConfigMap.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: piloop-node-secrets
rules:
  - {apiGroups: [""], resources: [secrets, configmaps], verbs: [get]}
---
# For the keys that Settings refer to.
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: piloop-node-secrets
  namespace: piloop-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: piloop-node-secrets}
subjects:
  - {kind: ServiceAccount, namespace: piloop-system, name: piloop-node}
