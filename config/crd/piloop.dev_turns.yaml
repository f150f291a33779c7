---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: turns.piloop.dev
spec:
  group: piloop.dev
  names:
    categories:
    - piloop
    kind: Turn
    listKind: TurnList
    plural: turns
    shortNames:
    - trn
    singular: turn
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.sessionName
      name: Session
      type: string
    - jsonPath: .status.order
      name: Order
      type: integer
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.conditions[?(@.type=="Succeeded")].reason
      name: Reason
      type: string
    - jsonPath: .status.usage.inputTokens
      name: In
      type: integer
    - jsonPath: .status.usage.outputTokens
      name: Out
      type: integer
    - jsonPath: .status.usage.costUSD
      name: USD
      type: string
    - jsonPath: .status.filesChanged
      name: Files
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.model
      name: Model
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=="Succeeded")].message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          Turn is one user message and all that the agent does in answer. It runs at most once.
          The Turns of a Session run one at a time, in the order in which they were created.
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
            description: spec is the message, and the bounds on answering it.
            properties:
              after:
                description: |-
                  after names Turns, in any Session of this namespace, to wait for. In the prompt, {previous} then becomes
                  their outputs, in this order, and {previous.NAME} that of one; {{previous}} is the text {previous}.
                  Unset means no such wait, and a prompt that is sent as it is. It cannot change.
                items:
                  description: Dependency is a Turn that another waits for.
                  properties:
                    condition:
                      default: Succeeded
                      description: condition is Succeeded, so that any other outcome
                        fails this Turn, or Finished, for any outcome.
                      enum:
                      - Succeeded
                      - Finished
                      type: string
                    name:
                      description: name is the Turn. If it does not exist yet, that
                        is waited for too.
                      maxLength: 253
                      type: string
                      x-kubernetes-validations:
                      - message: 'must be an object''s name: lower-case letters, digits,
                          ''-'' and ''.'''
                        rule: self.matches('^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$')
                  required:
                  - name
                  type: object
                maxItems: 64
                type: array
                x-kubernetes-list-type: atomic
              cancel:
                description: cancel ends the Turn, or keeps it from starting. Unset
                  means false. It can only become true.
                type: boolean
              decision:
                description: decision answers the call in status.approval. Replace
                  it to answer the next.
                properties:
                  message:
                    description: message tells the model why the call is denied.
                    maxLength: 4096
                    type: string
                  result:
                    description: result is allow or deny.
                    enum:
                    - allow
                    - deny
                    type: string
                  toolUseID:
                    description: toolUseID is the call. A decision on any other has
                      no effect.
                    maxLength: 64
                    pattern: ^sevt_[A-Z0-9]+$
                    type: string
                required:
                - result
                - toolUseID
                type: object
                x-kubernetes-validations:
                - fieldPath: .result
                  message: 'cannot change: this call has been decided'
                  rule: self.toolUseID != oldSelf.toolUseID || self.result == oldSelf.result
              prompt:
                description: 'prompt is the user''s message: not blank, at most 512
                  KiB, and at most 1 MiB as JSON. It cannot change.'
                type: string
              sessionName:
                description: |-
                  sessionName names the Session in this namespace that the Turn belongs to. It cannot change.
                  If the Session does not exist yet, the Turn waits for it.
                maxLength: 253
                type: string
                x-kubernetes-validations:
                - message: cannot change; create another Turn
                  rule: self == oldSelf
                - message: 'must be an object''s name: lower-case letters, digits,
                    ''-'' and ''.'''
                  rule: self.matches('^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$')
              startTimeout:
                default: 24h
                description: |-
                  startTimeout is the longest that the Turn may wait to start, counted from its creation.
                  It can change while the Turn waits.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be a positive duration in ms, s, m or h, such as 90s
                    or 1h30m
                  rule: self.matches('^([0-9]{1,6}([.][0-9]+)?(ms|s|m|h))+$') && duration(self)
                    > duration('0s')
              steer:
                description: |-
                  steer delivers the prompt into the Session's running Turn, after its current model request and tool calls.
                  This Turn then shares the running Turn's outcome and output, and cancelling this Turn cancels both.
                  With Pi, or with nothing running, it is an ordinary Turn. Unset means false. It cannot change.
                type: boolean
              timeout:
                default: 30m
                description: |-
                  timeout is the longest that the Turn may run, counted from its start.
                  A change has no effect once the Turn has started.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be a positive duration in ms, s, m or h, such as 90s
                    or 1h30m
                  rule: self.matches('^([0-9]{1,6}([.][0-9]+)?(ms|s|m|h))+$') && duration(self)
                    > duration('0s')
              ttlSecondsAfterFinished:
                description: |-
                  ttlSecondsAfterFinished deletes the Turn so long after it has finished, its processes are gone and
                  nothing waits for it. Its events stay with the Session. Unset means that it is kept. It can change.
                format: int32
                minimum: 0
                type: integer
              verify:
                description: |-
                  verify is a shell script that must exit with 0, after the agent's answer, for the Turn to succeed.
                  It runs confined like the agent, within the timeout: in the repository if there is just one, and
                  else in the work directory. Unset means that the answer is enough. It cannot change.
                maxLength: 16384
                type: string
            required:
            - prompt
            - sessionName
            type: object
            x-kubernetes-validations:
            - fieldPath: .prompt
              message: is over 512 KiB; put the material in a file in the workspace,
                and refer to it
              rule: size(bytes(self.prompt)) <= 524288
            - fieldPath: .prompt
              message: is blank; say what the agent should do
              rule: self.prompt.matches(r'[^\s\v\pZ\x{FEFF}]')
            - fieldPath: .prompt
              message: cannot change, because a Turn runs once; create another Turn
              rule: self.prompt == oldSelf.prompt
            - fieldPath: .cancel
              message: cannot be taken back; create another Turn
              rule: '!has(oldSelf.cancel) || !oldSelf.cancel || (has(self.cancel)
                && self.cancel)'
            - fieldPath: .verify
              message: cannot change; create another Turn
              rule: has(self.verify) == has(oldSelf.verify) && (!has(self.verify)
                || self.verify == oldSelf.verify)
            - fieldPath: .prompt
              message: is over 1 MiB as JSON, where a control character, <, > and
                & take six bytes each; put the material in a file in the workspace,
                and refer to it
              optionalOldSelf: true
              rule: oldSelf.hasValue() || size(bytes(self.prompt)) < 174000 || size(bytes(self.prompt))
                + size(self.prompt.findAll(r'["\\\n\r\t]')) + 5 * size(self.prompt.findAll(r'[^\t\n\r
                !-%\x27-;=?-\x{2027}\x{202A}-\x{10FFFF}]')) <= 1048576
            - fieldPath: .prompt
              message: has a control character from U+007F to U+009F, or U+FFFE or
                U+FFFF, which kubectl cannot print; remove it
              optionalOldSelf: true
              rule: oldSelf.hasValue() || !self.prompt.matches(r'[\x7F-\x84\x86-\x9F\x{FFFE}\x{FFFF}]')
            - fieldPath: .verify
              message: has a control character from U+007F to U+009F, or U+FFFE or
                U+FFFF, which kubectl cannot print; remove it
              optionalOldSelf: true
              rule: oldSelf.hasValue() || !has(self.verify) || !self.verify.matches(r'[\x7F-\x84\x86-\x9F\x{FFFE}\x{FFFF}]')
            - fieldPath: .after
              message: cannot change; create another Turn
              rule: has(self.after) == has(oldSelf.after) && (!has(self.after) ||
                self.after == oldSelf.after)
            - fieldPath: .steer
              message: cannot change; create another Turn
              rule: (has(self.steer) && self.steer) == (has(oldSelf.steer) && oldSelf.steer)
            - fieldPath: .verify
              message: cannot go with steer, since the running Turn has its own
              rule: '!has(self.steer) || !self.steer || !has(self.verify)'
          status:
            default:
              observedGeneration: -1
              phase: Pending
            description: status is written by the controller until the Turn has a
              node, and then by that node.
            properties:
              approval:
                description: approval is the call that the Turn waits for a decision
                  on. Unset while there is none.
                properties:
                  input:
                    description: input is its arguments as JSON. Past 16 KiB their
                      middle is cut and marked; the event has them whole.
                    type: string
                  tool:
                    description: tool is the tool's name.
                    type: string
                  toolUseID:
                    description: toolUseID is the id of its agent.tool_use event.
                    type: string
                required:
                - input
                - tool
                - toolUseID
                type: object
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
              filesChanged:
                description: |-
                  filesChanged counts the files that the Turn added, changed or removed, but for those that git
                  ignores. Unset until it has finished, and where they could not be counted. A count that takes
                  over 3 seconds comes after the outcome.
                format: int64
                type: integer
              finishTime:
                description: finishTime is when the Turn reached a terminal phase.
                format: date-time
                type: string
              firstSeq:
                description: firstSeq is the seq of the Turn's first event in the
                  Session's log.
                format: int64
                type: integer
              idleSince:
                description: idleSince is when ttlSecondsAfterFinished began to count.
                  Unset while it does not.
                format: date-time
                type: string
              lastSeq:
                description: lastSeq is the seq of its last event. Unset until the
                  Turn has finished.
                format: int64
                type: integer
              model:
                description: model is the id of the model that the Turn was started
                  with.
                type: string
              nodeName:
                description: nodeName is the NodeAgent of that Session.
                type: string
              observedGeneration:
                description: |-
                  observedGeneration is the generation of the spec that this status describes.
                  It is -1 until piloop has seen the object.
                format: int64
                type: integer
              order:
                description: order is the Turn's place among those of its Session.
                  Lower ones run first.
                format: int64
                type: integer
              output:
                description: output is the model's final answer, up to 16 KiB. Unset
                  if it gave none.
                type: string
              outputTruncated:
                description: outputTruncated says that output was cut. The log has
                  the answer whole.
                type: boolean
              phase:
                description: phase is Pending, Running, or one of the terminal phases.
                enum:
                - Pending
                - Running
                - Succeeded
                - Failed
                - TimedOut
                - Cancelled
                type: string
              sessionID:
                description: sessionID is the id of the Session that the Turn is bound
                  to.
                type: string
              startTime:
                description: startTime is when the Turn started. Unset means that
                  its prompt has not been sent.
                format: date-time
                type: string
              steered:
                description: steered names the Turn that this one was delivered into.
                  Its events carry that name.
                type: string
              usage:
                description: usage sums the Turn's model requests so far, failed ones,
                  compaction and subagents included.
                properties:
                  cacheReadTokens:
                    description: cacheReadTokens came from the provider's prompt cache.
                    format: int64
                    type: integer
                  cacheWriteTokens:
                    description: cacheWriteTokens went into the provider's prompt
                      cache.
                    format: int64
                    type: integer
                  costUSD:
                    description: costUSD is the cost of the requests to models with
                      prices. Unset if there was none.
                    maxLength: 20
                    type: string
                    x-kubernetes-validations:
                    - message: must be a decimal number in quotes, with a point and
                        no sign, such as "5.00"
                      rule: self.matches('^[0-9]+([.][0-9]+)?$')
                  estimated:
                    description: estimated says that piloop has estimated some of
                      the tokens, since the provider did not count them.
                    type: boolean
                  inputTokens:
                    description: inputTokens were read by the model, apart from those
                      in cacheReadTokens and cacheWriteTokens.
                    format: int64
                    type: integer
                  outputTokens:
                    description: outputTokens were written by the model, thinking
                      included.
                    format: int64
                    type: integer
                  partlyPriced:
                    description: partlyPriced says that costUSD leaves out requests
                      to models without prices.
                    type: boolean
                  requests:
                    description: requests is the number of model requests.
                    format: int64
                    type: integer
                required:
                - cacheReadTokens
                - cacheWriteTokens
                - inputTokens
                - outputTokens
                - requests
                type: object
            type: object
        required:
        - spec
        type: object
    selectableFields:
    - jsonPath: .spec.sessionName
    - jsonPath: .status.nodeName
    - jsonPath: .status.phase
    served: true
    storage: true
    subresources:
      status: {}
