---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: nodeagents.piloop.dev
spec:
  group: piloop.dev
  names:
    categories:
    - piloop
    kind: NodeAgent
    listKind: NodeAgentList
    plural: nodeagents
    shortNames:
    - pna
    singular: nodeagent
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.conditions[?(@.type=="Schedulable")].status
      name: Schedulable
      type: string
    - jsonPath: .status.engines[?(@.name=="pi")].version
      name: Pi
      type: string
    - jsonPath: .status.capacity.turns
      name: Max Turns
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.version
      name: Version
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          NodeAgent is what the daemon on one node reports of itself. The daemon creates it.
          Deleting the NodeAgent of a silent node gives the node up, and releases its Sessions.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            default: {}
            description: spec is for administrators.
            properties:
              unschedulable:
                description: |-
                  unschedulable keeps new Sessions from the node, except forks and Sessions that name it. The
                  Sessions that it has go on. Cordoning its Kubernetes Node does the same. Unset means false.
                type: boolean
            type: object
          status:
            default:
              observedGeneration: -1
            description: status is the node's capacity and the result of its checks.
            properties:
              capacity:
                description: capacity is how much work the node takes.
                properties:
                  turns:
                    description: turns is how many Turns run at once.
                    format: int32
                    type: integer
                required:
                - turns
                type: object
              checkedSettings:
                description: checkedSettings identifies the Settings that models describes,
                  as UID/generation.
                type: string
              checks:
                description: checks are those of git, of the data directory and of
                  the event log.
                items:
                  description: Check is the result of testing one thing on a node.
                  properties:
                    message:
                      description: message names the cause and the remedy. Unset when
                        ready.
                      type: string
                    name:
                      description: name is what was tested.
                      type: string
                    ready:
                      description: ready says whether it works.
                      type: boolean
                    reason:
                      description: reason is the code with which a Turn would fail.
                        Unset when ready.
                      type: string
                    version:
                      description: version is the version that was found, where there
                        is one.
                      type: string
                  required:
                  - name
                  - ready
                  type: object
                maxItems: 16
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              conditions:
                description: conditions describe the current state. Each message names
                  the cause and the next step.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                maxItems: 16
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              endpoint:
                description: endpoint is where the controller reaches the node. Unset
                  on the local server.
                properties:
                  address:
                    description: address is a host and a port.
                    type: string
                  certificate:
                    description: |-
                      certificate is the only one that the controller accepts there, in DER. Its key is in the node
                      agent's memory alone.
                    format: byte
                    type: string
                required:
                - address
                - certificate
                type: object
              engines:
                description: 'engines has a check for each engine: whether the node
                  can run it.'
                items:
                  description: Check is the result of testing one thing on a node.
                  properties:
                    message:
                      description: message names the cause and the remedy. Unset when
                        ready.
                      type: string
                    name:
                      description: name is what was tested.
                      type: string
                    ready:
                      description: ready says whether it works.
                      type: boolean
                    reason:
                      description: reason is the code with which a Turn would fail.
                        Unset when ready.
                      type: string
                    version:
                      description: version is the version that was found, where there
                        is one.
                      type: string
                  required:
                  - name
                  - ready
                  type: object
                maxItems: 8
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              labels:
                additionalProperties:
                  type: string
                description: labels are those of the Kubernetes Node. A Session's
                  nodeSelector sees them, and the NodeAgent's own.
                type: object
              models:
                description: 'models has a check for each model in Settings: whether
                  its placeholders resolve on the node.'
                items:
                  description: ModelCheck is the check of a model.
                  properties:
                    message:
                      description: message names the cause and the remedy. Unset when
                        ready.
                      type: string
                    name:
                      description: name is what was tested.
                      type: string
                    ready:
                      description: ready says whether it works.
                      type: boolean
                    reason:
                      description: reason is the code with which a Turn would fail.
                        Unset when ready.
                      type: string
                    values:
                      description: values are those in force on the node. Unset unless
                        the model resolves.
                      items:
                        description: ModelValue is one value in force.
                        properties:
                          name:
                            description: name is the field, such as contextWindow
                              or compat.supportsStore.
                            type: string
                          source:
                            description: 'source is where it comes from: settings,
                              environment, endpoint, catalogue or default.'
                            type: string
                          value:
                            description: value is the value as text. A placeholder
                              is not resolved.
                            type: string
                        required:
                        - name
                        - source
                        - value
                        type: object
                      maxItems: 96
                      type: array
                      x-kubernetes-list-type: atomic
                    version:
                      description: version is the version that was found, where there
                        is one.
                      type: string
                  required:
                  - name
                  - ready
                  type: object
                maxItems: 64
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              observedGeneration:
                description: |-
                  observedGeneration is the generation of the spec that this status describes.
                  It is -1 until piloop has seen the object.
                format: int64
                type: integer
              pid:
                description: pid is the process that has reported this.
                type: integer
              protections:
                description: protections has a check for each thing that confinement
                  can keep an agent from doing.
                items:
                  description: Check is the result of testing one thing on a node.
                  properties:
                    message:
                      description: message names the cause and the remedy. Unset when
                        ready.
                      type: string
                    name:
                      description: name is what was tested.
                      type: string
                    ready:
                      description: ready says whether it works.
                      type: boolean
                    reason:
                      description: reason is the code with which a Turn would fail.
                        Unset when ready.
                      type: string
                    version:
                      description: version is the version that was found, where there
                        is one.
                      type: string
                  required:
                  - name
                  - ready
                  type: object
                maxItems: 16
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              unclaimed:
                description: unclaimed are some of the work directories that belong
                  to no Session. piloop never deletes them.
                items:
                  type: string
                maxItems: 16
                type: array
                x-kubernetes-list-type: atomic
              version:
                description: version is the version of piloop on the node.
                type: string
            type: object
        type: object
    selectableFields:
    - jsonPath: .status.version
    served: true
    storage: true
    subresources:
      status: {}
