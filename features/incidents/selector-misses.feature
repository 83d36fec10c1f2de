@release @incident @topology:two-zones
Feature: A selector that names the workload, and not its release
  The rules are hard, but match no pod, so they keep nothing apart.

  Scenario: One node can take both pods, until the selector matches them
    Given release "ref" is freshly installed with:
      | stores                  | []   |
      | bugs.selectorMissesPods | true |
    And the audit finds "spread-selector-misses" in "Deployment/nvcf/nvcf-api"
    And all "api" pods share a node
    Then "api" runs on 1 node
    When the stack is deployed with:
      | bugs.selectorMissesPods | false |
    Then "api" runs in 2 zones
