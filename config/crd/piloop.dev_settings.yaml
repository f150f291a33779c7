---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: settings.piloop.dev
spec:
  group: piloop.dev
  names:
    categories:
    - piloop
    kind: Settings
    listKind: SettingsList
    plural: settings
    shortNames:
    - pset
    singular: setting
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.loopEngine.provider
      name: Engine
      type: string
    - jsonPath: .status.defaultModel
      name: Model
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          Settings is the administrator's configuration: the engine, the sandbox and the models.
          Its Ready condition is the Settings test, which sums up the checks of every node.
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
            description: spec is the configuration. Every field can change.
            properties:
              defaultBudget:
                description: defaultBudget gives each Session the caps that its own
                  budget leaves out. Unset means none.
                properties:
                  maxCostUSD:
                    description: maxCostUSD caps the cost. The Session's model must
                      have prices.
                    maxLength: 20
                    type: string
                    x-kubernetes-validations:
                    - message: must be a decimal number in quotes, with a point and
                        no sign, such as "5.00"
                      rule: self.matches('^[0-9]+([.][0-9]+)?$')
                  maxTotalTokens:
                    description: maxTotalTokens caps the sum of input, output and
                      cache tokens.
                    format: int64
                    minimum: 1
                    type: integer
                type: object
              defaultModel:
                description: defaultModel names the model for Sessions that choose
                  none. Unset means the first of models.
                maxLength: 253
                minLength: 1
                type: string
              gitIdentity:
                description: gitIdentity is the author of the agent's commits. Unset
                  means piloop <piloop@localhost>.
                properties:
                  email:
                    description: email is the author's address.
                    maxLength: 256
                    type: string
                  name:
                    description: name is the author's.
                    maxLength: 256
                    type: string
                type: object
              loopEngine:
                default: {}
                description: loopEngine chooses what runs the agent loop.
                properties:
                  provider:
                    default: pi
                    description: |-
                      provider is pi, or builtin, which needs no Node and has approvals and steering. It is copied to
                      each new Session once; a change leaves existing Sessions as they are.
                    enum:
                    - pi
                    - builtin
                    type: string
                type: object
              models:
                description: models lists what Agents and Sessions can select. A change
                  applies from the next Turn.
                items:
                  description: |-
                    Model is one model at one endpoint. The catalogue fills in whatever is unset, and the status of
                    Settings shows the result.
                  properties:
                    api:
                      description: |-
                        api is the protocol that the endpoint speaks. Unset means openai-completions beside a baseURL, and
                        else the catalogue's.
                      enum:
                      - openai-completions
                      - openai-responses
                      - anthropic-messages
                      - google-generative-ai
                      type: string
                    apiKey:
                      description: |-
                        apiKey is a ${VAR} placeholder, resolved from the node agent's environment for each Turn.
                        Unset means no key beside a baseURL, and else the provider's usual variable.
                      maxLength: 1024
                      type: string
                    apiKeySecretRef:
                      description: apiKeySecretRef takes the key from a Secret in
                        the namespace piloop-system, in place of apiKey.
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
                          - message: 'must be an object''s name: lower-case letters,
                              digits, ''-'' and ''.'''
                            rule: self.matches('^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$')
                      required:
                      - key
                      - name
                      type: object
                    baseURL:
                      description: |-
                        baseURL is the endpoint, such as http://localhost:11434/v1. Each ${VAR} in it is resolved
                        from the node agent's environment, for each Turn. Unset means the catalogue's provider for id.
                      maxLength: 2048
                      type: string
                      x-kubernetes-validations:
                      - message: must be a URL that starts with http:// or https://,
                          or a placeholder such as ${MODEL_URL}
                        rule: self.matches('^(https?://|[$][{])[^[:space:]]+$')
                    compat:
                      description: 'compat overrides what is known of the endpoint''s
                        dialect, under Pi''s names, as in {supportsStore: false}.'
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    contextWindow:
                      description: |-
                        contextWindow is how many tokens the model can read. The conversation is compacted as it
                        nears this size. Unset means the catalogue's, else what the endpoint reports, else 128000.
                      format: int64
                      minimum: 8192
                      type: integer
                    cost:
                      description: cost has the model's prices. Where the catalogue
                        has none either, no cost is shown, and none can be capped.
                      properties:
                        cacheRead:
                          description: cacheRead is the price of tokens from the prompt
                            cache. Unset means that of input.
                          maxLength: 20
                          type: string
                          x-kubernetes-validations:
                          - message: must be a decimal number in quotes, with a point
                              and no sign, such as "5.00"
                            rule: self.matches('^[0-9]+([.][0-9]+)?$')
                        cacheWrite:
                          description: cacheWrite is the price of tokens that go into
                            it. Unset means that of input.
                          maxLength: 20
                          type: string
                          x-kubernetes-validations:
                          - message: must be a decimal number in quotes, with a point
                              and no sign, such as "5.00"
                            rule: self.matches('^[0-9]+([.][0-9]+)?$')
                        input:
                          description: input is the price of tokens that the model
                            reads.
                          maxLength: 20
                          type: string
                          x-kubernetes-validations:
                          - message: must be a decimal number in quotes, with a point
                              and no sign, such as "5.00"
                            rule: self.matches('^[0-9]+([.][0-9]+)?$')
                        output:
                          description: output is the price of tokens that it writes.
                          maxLength: 20
                          type: string
                          x-kubernetes-validations:
                          - message: must be a decimal number in quotes, with a point
                              and no sign, such as "5.00"
                            rule: self.matches('^[0-9]+([.][0-9]+)?$')
                      required:
                      - input
                      - output
                      type: object
                    headers:
                      additionalProperties:
                        type: string
                      description: |-
                        headers are added to each request by the relay, out of the agent's sight. Each ${VAR} in a
                        value is resolved like apiKey.
                      maxProperties: 32
                      type: object
                    id:
                      description: id is sent to the provider verbatim. Unset means
                        name. With no baseURL it can be provider/id.
                      maxLength: 253
                      type: string
                      x-kubernetes-validations:
                      - message: must be the provider's name for the model, in ASCII,
                          with no space around it
                        rule: self.matches('^[!-~]([ -~]*[!-~])?$')
                    input:
                      description: input lists what the model can read. Unset means
                        the catalogue's, else text.
                      items:
                        description: InputKind is something that a model can read.
                        enum:
                        - text
                        - image
                        type: string
                      minItems: 1
                      type: array
                      x-kubernetes-list-type: set
                    maxConcurrent:
                      description: maxConcurrent is how many requests each node has
                        in flight. Others queue. Unset means no limit.
                      format: int32
                      minimum: 1
                      type: integer
                    maxTokens:
                      description: maxTokens bounds the output of one model request.
                        Unset means the catalogue's, else 16384.
                      format: int64
                      minimum: 1
                      type: integer
                    name:
                      description: name is what an Agent or a Session selects.
                      maxLength: 253
                      type: string
                      x-kubernetes-validations:
                      - message: must be one word of visible ASCII characters, such
                          as main or qwen3:8b
                        rule: self.matches('^[!-~]+$')
                    reasoning:
                      description: reasoning says that the model can think before
                        it answers. Unset means the catalogue's, else false.
                      type: boolean
                    retries:
                      default: 3
                      description: |-
                        retries is how often a request is repeated after a temporary failure, such as a 503 or an empty answer.
                        The wait starts at a second and doubles. A rate limit is waited out, whatever this says.
                      format: int32
                      maximum: 20
                      minimum: 0
                      type: integer
                    thinkingLevels:
                      description: |-
                        thinkingLevels are those that the model takes. Any other is rounded up to one of them, or else down.
                        Unset means the catalogue's, else off to high.
                      items:
                        description: ThinkingLevel is how much a model thinks before
                          it answers.
                        enum:
                        - "off"
                        - minimal
                        - low
                        - medium
                        - high
                        - xhigh
                        - max
                        type: string
                      minItems: 1
                      type: array
                      x-kubernetes-list-type: set
                  required:
                  - name
                  type: object
                  x-kubernetes-validations:
                  - fieldPath: .apiKey
                    message: must be a placeholder such as ${MODEL_KEY}, never the
                      key itself; export that variable where piloop starts, use apiKeySecretRef,
                      or leave apiKey out for a keyless server
                    rule: '!has(self.apiKey) || self.apiKey.matches(''^[$][{][A-Za-z_][A-Za-z0-9_]*[}]$'')'
                  - fieldPath: .baseURL
                    message: must not hold a user or a password; give the credential
                      through apiKey
                    rule: '!has(self.baseURL) || !self.baseURL.matches(''^https?://[^/]*@'')'
                  - fieldPath: .apiKeySecretRef
                    message: cannot be given together with apiKey
                    rule: '!has(self.apiKey) || !has(self.apiKeySecretRef)'
                  - fieldPath: .maxTokens
                    message: must not exceed contextWindow
                    rule: '!has(self.maxTokens) || !has(self.contextWindow) || self.maxTokens
                      <= self.contextWindow'
                maxItems: 64
                minItems: 1
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              sandbox:
                default: {}
                description: sandbox chooses where the agent's tools run.
                properties:
                  allowUnconfined:
                    description: |-
                      allowUnconfined lets Turns run on a node that cannot confine files, with all the access of the
                      node agent's user. Nodes that can confine them always do. Unset means false.
                    type: boolean
                  hostPathRoots:
                    description: |-
                      hostPathRoots are where Sessions and Agents may name repositories and skills on the node.
                      Unset means nowhere.
                    items:
                      description: AbsolutePath is a path on a node.
                      maxLength: 1024
                      type: string
                      x-kubernetes-validations:
                      - message: must be an absolute path; ~ and variables are not
                          expanded
                        rule: self.matches('^(/|[A-Za-z]:)')
                    maxItems: 64
                    type: array
                  provider:
                    default: local
                    description: 'provider must be local: a work directory on the
                      node.'
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: 'pi_sandbox_provider_not_supported: Pi runs in a work
                        directory on the node, not in a docker, kubernetes or self-hosted
                        sandbox; set it to local'
                      rule: self == 'local'
                  readPaths:
                    description: |-
                      readPaths can be read by every agent, beside the system and the toolchains on PATH.
                      The data directory stays out of reach, even within one of them.
                    items:
                      description: AbsolutePath is a path on a node.
                      maxLength: 1024
                      type: string
                      x-kubernetes-validations:
                      - message: must be an absolute path; ~ and variables are not
                          expanded
                        rule: self.matches('^(/|[A-Za-z]:)')
                    maxItems: 64
                    type: array
                  writePaths:
                    description: writePaths can be read and written by every agent,
                      beside its own workspace.
                    items:
                      description: AbsolutePath is a path on a node.
                      maxLength: 1024
                      type: string
                      x-kubernetes-validations:
                      - message: must be an absolute path; ~ and variables are not
                          expanded
                        rule: self.matches('^(/|[A-Za-z]:)')
                    maxItems: 64
                    type: array
                type: object
            required:
            - models
            type: object
            x-kubernetes-validations:
            - fieldPath: .defaultModel
              message: must be the name of an entry in spec.models; leave it out to
                use the first
              rule: '!has(self.defaultModel) || self.models.exists(m, m.name == self.defaultModel)'
          status:
            default:
              observedGeneration: -1
            description: status is the result of the Settings test.
            properties:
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
              defaultModel:
                description: defaultModel is the model that Sessions get when they
                  choose none.
                type: string
              models:
                description: models has the values in force for each model, as the
                  first node that can resolve it has them.
                items:
                  description: ModelStatus has the values in force for a model.
                  properties:
                    name:
                      description: name is that of the entry in spec.models.
                      type: string
                    values:
                      description: values are named like the fields of that entry.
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
                  required:
                  - name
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
            type: object
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - message: 'there is one Settings object: set metadata.name to default'
          rule: self.metadata.name == 'default'
    selectableFields:
    - jsonPath: .spec.loopEngine.provider
    served: true
    storage: true
    subresources:
      status: {}
