# All node agents share a ServiceAccount, so RBAC cannot tell them apart. A pod's token names its node.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: piloop-node
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [piloop.dev], apiVersions: ["*"], operations: [CREATE, UPDATE, DELETE], resources: ["*/*"]}
      - {apiGroups: [coordination.k8s.io], apiVersions: ["*"], operations: [CREATE, UPDATE], resources: [leases]}
  matchConditions:
    - name: node-agent
      expression: request.userInfo.username == 'system:serviceaccount:piloop-system:piloop-node'
  variables:
    - name: node
      expression: request.userInfo.?extra[?'authentication.kubernetes.io/node-name'][?0].orValue('')
  validations:
    - reason: Forbidden
      message: a node agent may delete nothing
      expression: request.operation != 'DELETE'
    - reason: Forbidden
      message: a node agent may write only what is its own node's, with a token that is bound to that node
      expression: >-
        variables.node != '' && (
          request.kind.kind == 'Ledger' ? variables.node in object.booked :
          request.kind.kind == 'Lease' ? object.metadata.name == 'piloop-node-' + variables.node :
          request.kind.kind == 'NodeAgent' ? object.metadata.name == variables.node :
          oldObject == null || [oldObject, object].all(each, each.?status.?nodeName.orValue('') == variables.node))
    # A subagent runs only if its node has a parent that waits for it, so a made-up one does nothing.
    - reason: Forbidden
      message: a node agent may create only the Session and the Turn of a subagent
      expression: >-
        oldObject != null || !(request.kind.kind in ['Session', 'Turn']) || (
          object.metadata.name.matches('-sub-[0-9a-f]{10}-[1-8]$') &&
          (request.kind.kind == 'Session' ? has(object.spec.parent) : object.spec.sessionName == object.metadata.name))
    - reason: Forbidden
      message: a node agent may change no spec
      expression: request.kind.kind in ['Lease', 'Ledger'] || oldObject == null || object.spec == oldObject.spec
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: piloop-node
spec:
  policyName: piloop-node
  validationActions: [Deny]
