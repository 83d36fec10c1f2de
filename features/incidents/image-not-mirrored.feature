@release @incident
Feature: A release whose images were not mirrored
  The new pod cannot pull its image. No old pod may go first, so nobody notices from outside.

  Scenario: The rollout stalls while the old pods serve, and ends once the image is there
    Given "api" takes requests
    When the stack is upgraded with:
      | bugs.imageNotMirrored | true |
    Then the rollout is stuck for 20s
    And "api" has 1 pending pod
    When the stack is upgraded with:
      | api.version | mirrored |
    Then the rollout finishes within 2m
    And "api" never fails
