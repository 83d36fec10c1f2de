@release @incident @topology:three-zones-of-two
Feature: A store that is held in one zone
  By disks that were bound before their pods, or by a pool that has nodes nowhere else. Disks cannot
  move, so the fix is a new install.

  Scenario Outline: With <cause>, it cannot reach full strength
    Given the stack is applied with:
      | stores        | ["nats"] |
      | bugs.<switch> | true     |
    Then "nats" has <pending>
    And the audit finds "<rule>" in "StatefulSet/nats-system/nats"
    When release "ref" is freshly installed with:
      | stores | ["nats"] |
    Then "nats" runs in 3 zones

    Examples:
      | cause                    | switch           | pending        | rule              |
      | immediate volume binding | immediateBinding | 2 pending pods | immediate-binding |
      | a pool in one zone       | poolInOneZone    | 1 pending pod  | pinned            |
