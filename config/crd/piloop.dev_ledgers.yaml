---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: ledgers.piloop.dev
spec:
  group: piloop.dev
  names:
    kind: Ledger
    listKind: LedgerList
    plural: ledgers
    shortNames:
    - pled
    singular: ledger
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .total.requests
      name: Requests
      type: integer
    - jsonPath: .total.inputTokens
      name: In
      type: integer
    - jsonPath: .total.outputTokens
      name: Out
      type: integer
    - jsonPath: .total.costUSD
      name: USD
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          Ledger is what the Turns of one namespace have spent, over time. It outlasts them and their Sessions.
          The node agents create and write it.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          booked:
            additionalProperties:
              format: int64
              type: integer
            description: booked has, for each node, the number of the last request
              that it has added. So no request is added twice.
            type: object
          entries:
            description: |-
              entries has the periods in which something was spent, oldest first. A period lasts 2 minutes in the last hour, an hour in
              the last day, 6 hours in the last week, a day in the last month, and 30 days before that. Days are those of UTC.
            items:
              description: LedgerEntry is what was spent in one period.
              properties:
                time:
                  description: time is that of the period's last model request.
                  format: date-time
                  type: string
                usage:
                  description: usage sums the period's model requests.
                  properties:
                    cacheReadTokens:
                      description: cacheReadTokens came from the provider's prompt
                        cache.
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
                      - message: must be a decimal number in quotes, with a point
                          and no sign, such as "5.00"
                        rule: self.matches('^[0-9]+([.][0-9]+)?$')
                    estimated:
                      description: estimated says that piloop has estimated some of
                        the tokens, since the provider did not count them.
                      type: boolean
                    inputTokens:
                      description: inputTokens were read by the model, apart from
                        those in cacheReadTokens and cacheWriteTokens.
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
              required:
              - time
              - usage
              type: object
            maxItems: 1000
            type: array
            x-kubernetes-list-type: atomic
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
          total:
            description: total is the sum of the entries.
            properties:
              cacheReadTokens:
                description: cacheReadTokens came from the provider's prompt cache.
                format: int64
                type: integer
              cacheWriteTokens:
                description: cacheWriteTokens went into the provider's prompt cache.
                format: int64
                type: integer
              costUSD:
                description: costUSD is the cost of the requests to models with prices.
                  Unset if there was none.
                maxLength: 20
                type: string
                x-kubernetes-validations:
                - message: must be a decimal number in quotes, with a point and no
                    sign, such as "5.00"
                  rule: self.matches('^[0-9]+([.][0-9]+)?$')
              estimated:
                description: estimated says that piloop has estimated some of the
                  tokens, since the provider did not count them.
                type: boolean
              inputTokens:
                description: inputTokens were read by the model, apart from those
                  in cacheReadTokens and cacheWriteTokens.
                format: int64
                type: integer
              outputTokens:
                description: outputTokens were written by the model, thinking included.
                format: int64
                type: integer
              partlyPriced:
                description: partlyPriced says that costUSD leaves out requests to
                  models without prices.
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
        x-kubernetes-validations:
        - message: must be named default
          rule: self.metadata.name == 'default'
    served: true
    storage: true
    subresources: {}
