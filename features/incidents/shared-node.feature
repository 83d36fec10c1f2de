@release @incident
Feature: Both API pods on one node
  A soft anti-affinity lets them share it. When its kubelet stops, both run on, but Kubernetes takes
  both out of the Service, and starts no new pod for five minutes.

  @topology:two-zones
  Scenario: A stopped kubelet takes the API down, until a hard spread keeps the pods apart
    Given release "ref" is freshly installed with:
      | stores             | []   |
      | bugs.softApiSpread | true |
    And all "api" pods share a node
    And the audit finds "shared-node" in "Deployment/nvcf/nvcf-api"
    And "api" takes requests
    When the kubelet of a node of "api" stops
    Then "api" goes down
    When everything is healed
    And the stack is upgraded with:
      | stores                 | []   |
      | bugs.softApiSpread     | true |
      | api.hardHostnameSpread | true |
    Then the rollout finishes within 1m
    And "api" recovers within 10s
    And "api" runs on 2 nodes
    When the kubelet of a node of "api" stops
    Then "api" never fails

  @topology:single-node
  Scenario: With the hard spread and one node, one pod serves and one waits
    Given the stack is applied with:
      | stores                 | []        |
      | highAvailability.mode  | preferred |
      | api.hardHostnameSpread | true      |
    Then "api" has 1 ready pod
    And "api" has 1 pending pod
