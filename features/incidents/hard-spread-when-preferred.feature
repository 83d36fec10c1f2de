@release @incident @topology:two-zones
Feature: A hard zone spread under preferred mode
  One zone has no capacity when the store is installed. Preferred mode promises to schedule anyway.

  Background:
    Given release "ref" is freshly installed with:
      | stores | [] |
    And zone "zone-b" is cordoned

  Scenario: With the hard spread, members stay pending
    When the stack is upgraded with:
      | stores                | ["nats"]  |
      | highAvailability.mode | preferred |
      | bugs.hardZoneSpread   | true      |
    Then "nats" has 2 pending pods
    And the audit finds "spread-unsatisfiable" in "StatefulSet/nats-system/nats"

  Scenario: With a soft spread, all three run in the zone that has room
    When the stack is upgraded with:
      | stores                | ["nats"]  |
      | highAvailability.mode | preferred |
    Then "nats" has 3 ready pods within 30s
