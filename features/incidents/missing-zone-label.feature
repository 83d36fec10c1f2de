@release @incident @topology:two-zones
Feature: A spread over a label that no node has

  Scenario: Enforced pods stay pending, until the spread names the nodes' label
    Given the stack is applied with:
      | stores                | []   |
      | bugs.missingZoneLabel | true |
    Then "api" has 2 pending pods
    And the audit finds "spread-unsatisfiable" in "Deployment/nvcf/nvcf-api"
    When the stack is deployed with:
      | bugs.missingZoneLabel | false |
    Then "api" runs in 2 zones
