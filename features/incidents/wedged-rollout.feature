@release @incident
Feature: Three replicas, three nodes and a hard anti-affinity
  The surge pod has no node to go to, and no old pod may go first.

  Scenario: The rollout is stuck until the rule counts only pods of one revision
    Given the stack is deployed with:
      | api.replicas | 3 |
    When the stack is upgraded with:
      | bugs.wedgedRollout | true |
    Then the rollout is stuck for 20s
    And "api" has 1 pending pod
    When the stack is upgraded with:
      | api.replicas | 3     |
      | api.version  | fixed |
    Then the rollout finishes within 2m
