@release @incident @topology:two-zones
Feature: Pods that stay bunched after an outage
  A spread counts only when a pod is placed, and nothing moves pods back. A drain stands for the
  first outage here, since it moves them without the five minutes' wait.

  Background:
    Given release "ref" is freshly installed with:
      | stores | [] |
    And "api" takes requests
    And zone "zone-b" is drained
    And everything is healed
    And "api" runs in 1 zone

  Scenario: The next zone's loss takes them all
    Given the audit finds "shared-zone" in "Deployment/nvcf/nvcf-api"
    When zone "zone-a" is frozen
    And 5s pass
    And everything is healed
    Then "api" goes down

  Scenario: A rolling restart after the outage spreads them again
    When "api" is restarted
    Then the rollout finishes within 1m
    And "api" runs in 2 zones
    When zone "zone-a" is frozen
    And 5s pass
    And everything is healed
    Then "api" keeps serving
