@release @incident @topology:two-zones
Feature: A pin that was set with kubectl
  Helm leaves alone what its chart never mentioned, so no upgrade takes the pin away.

  Scenario: The pods share the pinned node through an upgrade, until the pin is removed
    Given release "ref" is freshly installed with:
      | stores                | []        |
      | highAvailability.mode | preferred |
    And the manifests in "pin.yaml" are applied
    And the stack is deployed with:
      | api.version | next |
    Then "api" runs on 1 node
    And the audit finds "drift" in "Deployment/nvcf/nvcf-api"
    When the command "unpin" is run
    Then the rollout finishes within 1m
    And "api" runs on 2 nodes
