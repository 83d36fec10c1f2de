@release @incident
Feature: A budget on a singleton
  A budget that keeps one pod of one available can never let it go, so its node's drain never ends.

  Scenario: The drain is refused until the budget is taken away
    Given the stack is deployed with:
      | bugs.singletonBudget | true |
    And the audit finds "pdb-blocks-drain" in "PodDisruptionBudget/nvcf/invocation-service"
    When a node of "singleton" is drained
    Then the drain is refused
    When everything is healed
    And the stack is upgraded
    And a node of "singleton" is drained
    Then the drain finishes
