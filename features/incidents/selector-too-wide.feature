@release @incident
Feature: An anti-affinity that also matches the injector
  On three nodes, a voter finds an injector wherever there is no other voter.

  Scenario: A voter stays pending, until the selector names the servers alone
    When the stack is upgraded with:
      | bugs.selectorTooWide | true |
    Then "openbao" has 1 pending pod
    And the audit finds "spread-selector-too-wide" in "StatefulSet/vault-system/openbao-server"
    When the stack is upgraded
    Then the rollout finishes within 2m
    And "openbao" has 3 voters
