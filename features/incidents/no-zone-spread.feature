@release @incident @topology:three-zones-of-two
Feature: Stores that spread over nodes, and not over zones
  One zone has no capacity when the store is installed, and its disks then keep it where it landed.

  Background:
    Given release "ref" is freshly installed with:
      | stores | [] |
    And "api" takes requests
    And zone "zone-c" is cordoned

  Scenario: With no zone spread, one zone takes the majority and writes stop
    When the stack is upgraded with:
      | stores                     | ["nats"] |
      | bugs.noZoneSpreadForStores | true     |
    Then the rollout finishes within 2m
    When everything is healed
    Then "api" never fails
    And the audit finds "quorum-in-one-zone" in "StatefulSet/nats-system/nats"
    When "nats" takes writes
    And the zone with the most "nats" pods is killed
    Then "nats" does not recover within 45s

  Scenario: With a zone spread, the third member waits for its zone, and writes outlive any
    When the stack is upgraded with:
      | stores | ["nats"] |
    Then "nats" has 1 pending pod within 10s
    When everything is healed
    Then the rollout finishes within 2m
    And "api" never fails
    And "nats" runs in 3 zones
    When "nats" takes writes
    And the zone of the "nats" leader is killed
    Then "nats" recovers within 30s
    And "api" keeps serving
    When everything is healed
    Then no acknowledged write is lost
