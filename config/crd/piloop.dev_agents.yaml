---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: agents.piloop.dev
spec:
  group: piloop.dev
  names:
    categories:
    - piloop
    kind: Agent
    listKind: AgentList
    plural: agents
    shortNames:
    - pag
    singular: agent
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.model
      name: Model
      type: string
    - jsonPath: .spec.description
      name: Description
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: 'Agent is a reusable role: a model, instructions and tools. Sessions
          refer to it by name.'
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
            description: spec is the role. Every field can change, and a change applies
              from the next Turn.
            properties:
              description:
                description: description says what the role is for. Only the model
                  of an Agent that can delegate to this one sees it.
                maxLength: 4096
                type: string
              mcpServers:
                description: mcpServers add their tools, whatever the list of tools
                  says.
                items:
                  description: MCPServer is a server of the Model Context Protocol.
                  properties:
                    args:
                      description: args are the command's arguments. No shell sees
                        them.
                      items:
                        type: string
                      maxItems: 64
                      type: array
                    command:
                      description: command is a program that speaks on stdio. It runs
                        confined, like the agent's tools.
                      maxLength: 1024
                      minLength: 1
                      type: string
                    env:
                      description: env is added to the command's environment.
                      items:
                        description: NamedValue is an environment variable or a header.
                          No ${VAR} in it is expanded.
                        properties:
                          name:
                            description: name is the variable's or the header's.
                            maxLength: 128
                            pattern: ^[A-Za-z_][-A-Za-z0-9_]*$
                            type: string
                          value:
                            description: value is literal text. Unset means empty,
                              unless valueFrom is set.
                            maxLength: 16384
                            type: string
                          valueFrom:
                            description: valueFrom takes the value from a Secret,
                              as each Turn starts.
                            properties:
                              secretKeyRef:
                                description: secretKeyRef is a Secret in the referrer's
                                  namespace. The value is redacted in events and status.
                                properties:
                                  key:
                                    description: key is the value's key in it.
                                    maxLength: 253
                                    minLength: 1
                                    type: string
                                  name:
                                    description: name is the Secret.
                                    maxLength: 253
                                    type: string
                                    x-kubernetes-validations:
                                    - message: 'must be an object''s name: lower-case
                                        letters, digits, ''-'' and ''.'''
                                      rule: self.matches('^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$')
                                required:
                                - key
                                - name
                                type: object
                            required:
                            - secretKeyRef
                            type: object
                        required:
                        - name
                        type: object
                        x-kubernetes-validations:
                        - fieldPath: .valueFrom
                          message: cannot be given together with value
                          rule: '!has(self.value) || !has(self.valueFrom)'
                      maxItems: 16
                      type: array
                      x-kubernetes-list-map-keys:
                      - name
                      x-kubernetes-list-type: map
                    headers:
                      description: headers are sent to the url.
                      items:
                        description: NamedValue is an environment variable or a header.
                          No ${VAR} in it is expanded.
                        properties:
                          name:
                            description: name is the variable's or the header's.
                            maxLength: 128
                            pattern: ^[A-Za-z_][-A-Za-z0-9_]*$
                            type: string
                          value:
                            description: value is literal text. Unset means empty,
                              unless valueFrom is set.
                            maxLength: 16384
                            type: string
                          valueFrom:
                            description: valueFrom takes the value from a Secret,
                              as each Turn starts.
                            properties:
                              secretKeyRef:
                                description: secretKeyRef is a Secret in the referrer's
                                  namespace. The value is redacted in events and status.
                                properties:
                                  key:
                                    description: key is the value's key in it.
                                    maxLength: 253
                                    minLength: 1
                                    type: string
                                  name:
                                    description: name is the Secret.
                                    maxLength: 253
                                    type: string
                                    x-kubernetes-validations:
                                    - message: 'must be an object''s name: lower-case
                                        letters, digits, ''-'' and ''.'''
                                      rule: self.matches('^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$')
                                required:
                                - key
                                - name
                                type: object
                            required:
                            - secretKeyRef
                            type: object
                        required:
                        - name
                        type: object
                        x-kubernetes-validations:
                        - fieldPath: .valueFrom
                          message: cannot be given together with value
                          rule: '!has(self.value) || !has(self.valueFrom)'
                      maxItems: 16
                      type: array
                      x-kubernetes-list-map-keys:
                      - name
                      x-kubernetes-list-type: map
                    name:
                      description: 'name is part of the name of each of its tools:
                        mcp__NAME__TOOL.'
                      maxLength: 32
                      pattern: ^[a-z0-9]+(-[a-z0-9]+)*$
                      type: string
                    permissionPolicy:
                      description: |-
                        permissionPolicy holds for each of the server's tools that has none in tools. Unset means always_allow.
                        Pi refuses an Agent with any other.
                      enum:
                      - always_allow
                      - always_ask
                      - never_allow
                      type: string
                    tools:
                      description: tools gives single tools a policy of their own.
                      items:
                        description: MCPTool is the policy for one tool of an MCP
                          server.
                        properties:
                          name:
                            description: name is the server's own name for it, without
                              mcp__NAME__. A name that the server lacks fails the
                              Turn.
                            maxLength: 128
                            minLength: 1
                            type: string
                          permissionPolicy:
                            description: permissionPolicy is as for the Agent's own
                              tools.
                            enum:
                            - always_allow
                            - always_ask
                            - never_allow
                            type: string
                        required:
                        - name
                        - permissionPolicy
                        type: object
                      maxItems: 128
                      type: array
                      x-kubernetes-list-map-keys:
                      - name
                      x-kubernetes-list-type: map
                    url:
                      description: url is a server that speaks streamable HTTP.
                      maxLength: 2048
                      pattern: ^https?://[^\s/@]+(/\S*)?$
                      type: string
                  required:
                  - name
                  type: object
                  x-kubernetes-validations:
                  - message: set either command, with args and env, or url, with headers
                    rule: 'has(self.command) ? !has(self.url) && !has(self.headers)
                      : has(self.url) && !has(self.args) && !has(self.env)'
                maxItems: 16
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              model:
                description: |-
                  model names an entry in the models of Settings. Unset means the default model or, as a subagent,
                  that of its parent. So do sonnet, opus and haiku, unless an entry's id has that word.
                maxLength: 253
                type: string
              skills:
                description: skills are shown to the model by name and description,
                  and read when it needs them.
                items:
                  description: Skill is a directory with a SKILL.md, whose frontmatter
                    has a description.
                  properties:
                    configMapName:
                      description: configMapName names a ConfigMap in this namespace,
                        whose keys become the skill's files.
                      maxLength: 253
                      type: string
                      x-kubernetes-validations:
                      - message: 'must be an object''s name: lower-case letters, digits,
                          ''-'' and ''.'''
                        rule: self.matches('^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$')
                    hostPath:
                      description: hostPath is the skill's directory on the node,
                        under sandbox.hostPathRoots in Settings.
                      maxLength: 1024
                      type: string
                      x-kubernetes-validations:
                      - message: must be an absolute path; ~ and variables are not
                          expanded
                        rule: self.matches('^(/|[A-Za-z]:)')
                    name:
                      description: name is unique among the Agent's skills.
                      maxLength: 64
                      pattern: ^[a-z0-9]+(-[a-z0-9]+)*$
                      type: string
                    path:
                      description: path is the skill's directory below the work directory,
                        such as app/.agents/skills/review.
                      maxLength: 1024
                      type: string
                      x-kubernetes-validations:
                      - message: must be relative to the work directory, with no part
                          that is .. or .git
                        rule: self.matches('^[^/[:cntrl:]][^[:cntrl:]]*$') && !self.matches('(^|/)([.][.]|[.]git)(/|$)')
                  required:
                  - name
                  type: object
                  x-kubernetes-validations:
                  - message: set exactly one of configMapName, path and hostPath
                    rule: '[has(self.configMapName), has(self.path), has(self.hostPath)].exists_one(set,
                      set)'
                maxItems: 64
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              subagents:
                description: |-
                  subagents names the Agents, in this namespace, that this one can give tasks to with the tool subagent.
                  Unset means that it has no such tool. As a subagent itself it has none either.
                items:
                  description: ObjectName refers to another object in the same namespace.
                  maxLength: 253
                  type: string
                  x-kubernetes-validations:
                  - message: 'must be an object''s name: lower-case letters, digits,
                      ''-'' and ''.'''
                    rule: self.matches('^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$')
                maxItems: 32
                type: array
                x-kubernetes-list-type: set
              system:
                description: system is added to the engine's own system prompt.
                maxLength: 262144
                type: string
              thinking:
                description: |-
                  thinking is how much the model thinks. Any level but off needs a model with reasoning.
                  Unset means medium for such a model.
                enum:
                - "off"
                - minimal
                - low
                - medium
                - high
                - xhigh
                - max
                type: string
              tools:
                description: tools is an allow-list. Unset means read, bash, edit
                  and write; an empty list means none.
                items:
                  description: Tool offers one tool to the model.
                  properties:
                    enabled:
                      default: true
                      description: 'enabled set to false keeps the tool from being
                        offered. Pi refuses such an Agent: leave the tool out.'
                      type: boolean
                    name:
                      description: name is the tool. With Pi, grep needs rg on the
                        node's PATH and find needs fd.
                      enum:
                      - read
                      - bash
                      - edit
                      - write
                      - grep
                      - find
                      - ls
                      type: string
                    permissionPolicy:
                      default: always_allow
                      description: |-
                        permissionPolicy says whether each call waits for approval (always_ask), or the tool is not
                        offered (never_allow). Pi refuses an Agent with any policy but always_allow.
                      enum:
                      - always_allow
                      - always_ask
                      - never_allow
                      type: string
                  required:
                  - name
                  type: object
                maxItems: 16
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
            type: object
        type: object
    selectableFields:
    - jsonPath: .spec.model
    served: true
    storage: true
    subresources: {}
