---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: sessions.piloop.dev
spec:
  group: piloop.dev
  names:
    categories:
    - piloop
    kind: Session
    listKind: SessionList
    plural: sessions
    shortNames:
    - sess
    singular: session
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.agentName
      name: Agent
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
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
    - jsonPath: .status.diskUsage
      name: Disk
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .spec.parent.sessionName
      name: Parent
      priority: 1
      type: string
    - jsonPath: .status.engine
      name: Engine
      priority: 1
      type: string
    - jsonPath: .status.nodeName
      name: Node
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
          Session is one conversation, with its work directory and its event log, on one node.
          Deleting it removes its Turns, its work directory and its events.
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
            description: spec may be empty.
            properties:
              agentName:
                description: |-
                  agentName names an Agent in this namespace. Unset means the default model and tools, with no
                  added instructions. A change applies from the next Turn.
                maxLength: 253
                type: string
                x-kubernetes-validations:
                - message: 'must be an object''s name: lower-case letters, digits,
                    ''-'' and ''.'''
                  rule: self.matches('^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$')
              budget:
                description: |-
                  budget caps what the Session spends. Each cap that is unset comes from defaultBudget in Settings.
                  A change applies from the next Turn.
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
              env:
                description: |-
                  env is added to the restricted environment of the agent, its tools, setup and verify. Names that
                  would reconfigure Pi or its runtime are refused. The values have at most 256 KiB together.
                  A change applies from the next Turn.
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
                      description: value is literal text. Unset means empty, unless
                        valueFrom is set.
                      maxLength: 16384
                      type: string
                    valueFrom:
                      description: valueFrom takes the value from a Secret, as each
                        Turn starts.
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
                              - message: 'must be an object''s name: lower-case letters,
                                  digits, ''-'' and ''.'''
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
                  - fieldPath: .name
                    message: is no variable's name, or would reconfigure Pi or its
                      runtime; set it in the command that needs it instead
                    rule: self.name.matches('^[A-Za-z0-9_]+$') && !self.name.matches('^(?i:(PI|PILOOP|SANDBASE|BUN|LD|DYLD|UV_THREADPOOL|OPENSSL|SSL_CERT|JITI|BASH_FUNC)_.*|(HTTPS?|ALL|NO)_PROXY|PATH|HOME|USERPROFILE|TMPDIR|TE?MP|SHELL|BASH_ENV|ENV|GCONV_PATH)$')
                      && (!self.name.matches('^(?i:NODE|OPENAI|ANTHROPIC)_') || self.name
                      in ['NODE_ENV', 'NODE_AUTH_TOKEN', 'OPENAI_API_KEY', 'ANTHROPIC_API_KEY'])
                  - fieldPath: .valueFrom
                    message: cannot be given together with value
                    rule: '!has(self.value) || !has(self.valueFrom)'
                maxItems: 64
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
                x-kubernetes-validations:
                - message: has over 256 KiB of values together; put large ones in
                    a Secret, and use valueFrom
                  rule: 'self.map(v, has(v.value) ? size(bytes(v.value)) : 0).sum()
                    <= 262144'
              forkFrom:
                description: |-
                  forkFrom starts the Session with another's conversation and a copy of its work directory, on
                  the same node and with the same engine. Unset means an empty start. It cannot change.
                properties:
                  sessionName:
                    description: |-
                      sessionName is the source, in this namespace. Its work directory is copied as it is when it is
                      next idle.
                    maxLength: 253
                    type: string
                    x-kubernetes-validations:
                    - message: 'must be an object''s name: lower-case letters, digits,
                        ''-'' and ''.'''
                      rule: self.matches('^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$')
                  turnName:
                    description: |-
                      turnName is the last Turn of the source that the fork remembers. Unset means the last one up to
                      which the conversation is intact.
                    maxLength: 253
                    type: string
                    x-kubernetes-validations:
                    - message: 'must be an object''s name: lower-case letters, digits,
                        ''-'' and ''.'''
                      rule: self.matches('^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$')
                required:
                - sessionName
                type: object
              model:
                description: |-
                  model names an entry in the models of Settings. Unset means the Agent's model.
                  A change applies from the next Turn.
                maxLength: 253
                type: string
              nodeName:
                description: |-
                  nodeName is the NodeAgent that gets the Session, even if it is not schedulable. Unset means the
                  least loaded one that is ready.
                maxLength: 253
                type: string
                x-kubernetes-validations:
                - message: 'must be an object''s name: lower-case letters, digits,
                    ''-'' and ''.'''
                  rule: self.matches('^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$')
              nodeSelector:
                additionalProperties:
                  type: string
                description: |-
                  nodeSelector lists labels that the Session's Kubernetes Node or NodeAgent must have. Unset means
                  any node. A change has no effect once the Session has its node.
                maxProperties: 32
                type: object
              parent:
                description: |-
                  parent is set by piloop, on the Session of a subagent. That Session runs one Turn, on its parent's
                  node, and is deleted with its parent. It cannot change.
                properties:
                  files:
                    description: 'files is the subagent''s access to its parent''s
                      work directory: Read, Write, or a private Copy.'
                    enum:
                    - Read
                    - Write
                    - Copy
                    type: string
                  sessionName:
                    description: sessionName is that Turn's Session, in this namespace.
                    maxLength: 253
                    type: string
                    x-kubernetes-validations:
                    - message: 'must be an object''s name: lower-case letters, digits,
                        ''-'' and ''.'''
                      rule: self.matches('^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$')
                  turnName:
                    description: turnName is that Turn.
                    maxLength: 253
                    type: string
                    x-kubernetes-validations:
                    - message: 'must be an object''s name: lower-case letters, digits,
                        ''-'' and ''.'''
                      rule: self.matches('^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$')
                required:
                - files
                - sessionName
                - turnName
                type: object
              stopped:
                description: |-
                  stopped cancels the running Turn and holds back the others. Everything is kept, and setting
                  it to false again lets them run. Unset means false.
                type: boolean
              thinking:
                description: |-
                  thinking is how much the model thinks. Any level but off needs a model with reasoning. Unset means
                  the Agent's level, else medium. A change applies from the next Turn.
                enum:
                - "off"
                - minimal
                - low
                - medium
                - high
                - xhigh
                - max
                type: string
              ttlSecondsAfterIdle:
                description: |-
                  ttlSecondsAfterIdle deletes the Session, with its Turns, files and events, once it has been idle for
                  so long: with no unfinished Turn, no fork waiting for it, and no workspace being prepared. A new
                  Session has a minute in any case. Unset means that it is kept. It can change.
                format: int32
                minimum: 0
                type: integer
              workspace:
                default: {}
                description: |-
                  workspace is what the work directory begins with. Unset means nothing. Once the Session has its
                  work directory, only a repository's url and secretName can change.
                properties:
                  files:
                    description: files are written after the repositories, and may
                      lie within them. Together they have at most 1 MiB.
                    items:
                      description: File is a file that a workspace is given.
                      properties:
                        content:
                          description: content is the file's text. Unset means an
                            empty file.
                          maxLength: 262144
                          type: string
                        executable:
                          description: executable makes the file a program. Unset
                            means false.
                          type: boolean
                        path:
                          description: path is relative to the work directory.
                          maxLength: 1024
                          type: string
                          x-kubernetes-validations:
                          - message: must be relative to the work directory, with
                              no part that is .. or .git
                            rule: self.matches('^[^/[:cntrl:]][^[:cntrl:]]*$') &&
                              !self.matches('(^|/)([.][.]|[.]git)(/|$)')
                      required:
                      - path
                      type: object
                      x-kubernetes-validations:
                      - fieldPath: .path
                        message: is written anew for each Turn; put the text in an
                          Agent's spec.system
                        rule: '!self.path.matches(''^([.]/+)*(?i:agents[.]md)$'')'
                    maxItems: 64
                    type: array
                    x-kubernetes-list-map-keys:
                    - path
                    x-kubernetes-list-type: map
                    x-kubernetes-validations:
                    - message: have over 1 MiB together; put large files in a repository,
                        or have setup fetch them
                      rule: 'self.map(f, has(f.content) ? size(bytes(f.content)) :
                        0).sum() <= 1048576'
                  repositories:
                    description: repositories are each cloned once, into a directory
                      of their name.
                    items:
                      description: Repository is a git repository in a workspace.
                        Its submodules and LFS content are not fetched.
                      properties:
                        depth:
                          description: depth limits the history to so many commits.
                            Unset means all of it.
                          format: int32
                          minimum: 1
                          type: integer
                        name:
                          description: name is the repository's directory.
                          maxLength: 100
                          type: string
                          x-kubernetes-validations:
                          - message: must be a directory's name of letters, digits,
                              '-', '_' and '.', other than AGENTS.md
                            rule: self.matches('^[A-Za-z0-9_][-A-Za-z0-9_.]*$') &&
                              self.lowerAscii() != 'agents.md'
                        ref:
                          description: ref is a branch, a tag or a commit's whole
                            id. Unset means the default branch.
                          maxLength: 255
                          type: string
                          x-kubernetes-validations:
                          - message: must be the name of a branch or a tag, or a commit's
                              id
                            rule: self.matches('^[^-+[:space:][:cntrl:]~^:?*][^[:space:][:cntrl:]~^:?*]*$')
                        secretName:
                          description: |-
                            secretName names a Secret in this namespace: with password and perhaps username for HTTPS, or
                            with ssh-privatekey and known_hosts for SSH. The agent never has it. It can change.
                          maxLength: 253
                          type: string
                          x-kubernetes-validations:
                          - message: 'must be an object''s name: lower-case letters,
                              digits, ''-'' and ''.'''
                            rule: self.matches('^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$')
                        upload:
                          description: upload says that the repository is not cloned
                            but sent, as piloop run --repo does.
                          type: boolean
                        url:
                          description: |-
                            url is where the repository is cloned from and pushed to. A path on the node must lie under
                            sandbox.hostPathRoots in Settings. It can change, for later pushes.
                          maxLength: 2048
                          type: string
                      required:
                      - name
                      type: object
                      x-kubernetes-validations:
                      - fieldPath: .url
                        message: is required; to work on a local checkout, use piloop
                          run --repo
                        rule: has(self.url) || (has(self.upload) && self.upload)
                      - fieldPath: .url
                        message: must not hold a credential; put it in a Secret, and
                          name that in secretName
                        rule: '!has(self.url) || !self.url.matches(''^(https?://[^/]*@|ssh://[^/@]*:[^/]*@)'')'
                      - fieldPath: .url
                        message: must be like https://host/app.git, git@host:app.git,
                          ssh://host/app.git or an absolute path on the node
                        rule: '!has(self.url) || self.url.matches(''^((https?|ssh)://[^-/]|file:///|/|[A-Za-z0-9_][-A-Za-z0-9_.@]*:([^:/]|/[^/]))[^[:cntrl:]]*$'')'
                      - fieldPath: .upload
                        message: takes the checkout as it is; leave out ref and depth
                        rule: '!has(self.upload) || !self.upload || (!has(self.ref)
                          && !has(self.depth))'
                    maxItems: 16
                    type: array
                    x-kubernetes-list-map-keys:
                    - name
                    x-kubernetes-list-type: map
                  setup:
                    description: |-
                      setup is a shell script that runs before the first Turn, confined like the agent: in the
                      repository if there is just one, and else in the work directory. It is repeated until it
                      succeeds, and may take an hour.
                    maxLength: 16384
                    type: string
                type: object
            type: object
            x-kubernetes-validations:
            - fieldPath: .forkFrom
              message: cannot change; create another Session
              rule: has(self.forkFrom) == has(oldSelf.forkFrom) && (!has(self.forkFrom)
                || self.forkFrom == oldSelf.forkFrom)
            - fieldPath: .workspace
              message: cannot be given together with forkFrom, which copies the source's
              rule: '!has(self.forkFrom) || !(has(self.workspace.repositories) ||
                has(self.workspace.files) || has(self.workspace.setup))'
            - fieldPath: .forkFrom
              message: cannot be given together with nodeName or nodeSelector, because
                a fork is on its source's node
              rule: '!has(self.forkFrom) || !(has(self.nodeName) || has(self.nodeSelector))'
            - fieldPath: .parent
              message: cannot change
              rule: has(self.parent) == has(oldSelf.parent) && (!has(self.parent)
                || self.parent == oldSelf.parent)
            - fieldPath: .parent
              message: cannot be given together with forkFrom, nodeName or nodeSelector
              rule: '!has(self.parent) || !(has(self.forkFrom) || has(self.nodeName)
                || has(self.nodeSelector))'
          status:
            default:
              observedGeneration: -1
              phase: Pending
            description: status is written by the controller until the Session has
              a node, and then by that node.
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
              diskUsage:
                anyOf:
                - type: integer
                - type: string
                description: |-
                  diskUsage is the room that the work directory, the home, the temporary files and the snapshots take on the node.
                  It is measured after each Turn that has used a tool.
                pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                x-kubernetes-int-or-string: true
              engine:
                description: engine was copied from Settings when the Session was
                  new, and never changes.
                maxLength: 32
                type: string
              id:
                description: id names the Session's files and events on its node.
                  It comes from the UID.
                type: string
              idleSince:
                description: idleSince is when ttlSecondsAfterIdle began to count.
                  Unset while it does not.
                format: date-time
                type: string
              lastSeq:
                description: lastSeq is the seq of the last event in the Session's
                  log. During a Turn it lags behind.
                format: int64
                type: integer
              nodeName:
                description: nodeName is the NodeAgent that holds the Session. It
                  never changes.
                maxLength: 253
                type: string
              observedGeneration:
                description: |-
                  observedGeneration is the generation of the spec that this status describes.
                  It is -1 until piloop has seen the object.
                format: int64
                type: integer
              phase:
                description: phase is Pending until the Session has its work directory,
                  and then Idle, Running or Stopped.
                enum:
                - Pending
                - Idle
                - Running
                - Stopped
                type: string
              repositories:
                description: repositories lists the repositories in the work directory.
                items:
                  description: RepositoryStatus is a repository as it was checked
                    out.
                  properties:
                    commit:
                      description: commit is what was checked out. Unset for a repository
                        without commits.
                      type: string
                    missing:
                      description: 'missing names what the repository has and the
                        checkout has not: submodules, Git LFS content.'
                      items:
                        type: string
                      type: array
                    name:
                      description: name is the repository's directory.
                      type: string
                  required:
                  - name
                  type: object
                maxItems: 16
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              usage:
                description: usage sums all Turns that the Session has run, deleted
                  ones included.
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
              workDir:
                description: workDir is the agent's working directory on that node.
                type: string
            type: object
            x-kubernetes-validations:
            - fieldPath: .engine
              message: a Session keeps its engine
              rule: '!has(oldSelf.engine) || (has(self.engine) && self.engine == oldSelf.engine)'
            - fieldPath: .nodeName
              message: a Session stays on its node
              rule: '!has(oldSelf.nodeName) || (has(self.nodeName) && self.nodeName
                == oldSelf.nodeName)'
        type: object
        x-kubernetes-validations:
        - fieldPath: .spec.forkFrom.sessionName
          message: must name another Session
          rule: '!has(self.spec.forkFrom) || self.spec.forkFrom.sessionName != self.metadata.name'
        - fieldPath: .spec.workspace
          message: files and setup cannot change once the Session has its work directory;
            create another Session
          rule: '!has(oldSelf.status.workDir) || (has(self.spec.workspace.setup) ==
            has(oldSelf.spec.workspace.setup) && (!has(self.spec.workspace.setup)
            || self.spec.workspace.setup == oldSelf.spec.workspace.setup) && has(self.spec.workspace.files)
            == has(oldSelf.spec.workspace.files) && (!has(self.spec.workspace.files)
            || self.spec.workspace.files == oldSelf.spec.workspace.files))'
        - fieldPath: .spec.workspace.repositories
          message: only url and secretName can change once the Session has its work
            directory; create another Session
          rule: '!has(oldSelf.status.workDir) || has(self.spec.workspace.repositories)
            == has(oldSelf.spec.workspace.repositories) && (!has(self.spec.workspace.repositories)
            || size(self.spec.workspace.repositories) == size(oldSelf.spec.workspace.repositories)
            && self.spec.workspace.repositories.all(r, oldSelf.spec.workspace.repositories.exists(o,
            o.name == r.name && has(o.ref) == has(r.ref) && (!has(o.ref) || o.ref
            == r.ref) && has(o.depth) == has(r.depth) && (!has(o.depth) || o.depth
            == r.depth))))'
        - fieldPath: .spec.nodeName
          message: cannot name another node, because a Session stays with its files;
            create another Session
          rule: '!has(self.spec.nodeName) || !has(oldSelf.status.nodeName) || self.spec.nodeName
            == oldSelf.status.nodeName'
    selectableFields:
    - jsonPath: .spec.agentName
    - jsonPath: .spec.forkFrom.sessionName
    - jsonPath: .spec.parent.sessionName
    - jsonPath: .status.nodeName
    - jsonPath: .status.phase
    served: true
    storage: true
    subresources:
      status: {}
