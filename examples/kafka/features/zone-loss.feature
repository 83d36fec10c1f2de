Feature: A topic survives losing its leader's zone

  Scenario: The leader's zone is killed
    Given the stack is ready
    And "bus" takes writes
    When the zone of the "bus" leader is killed
    Then "bus" recovers within 45s
    And "bus" applies 99% of writes within 45s
    When everything is healed
    Then no acknowledged write is lost
    And no write is applied twice
    And topic "orders" has 3 current replicas in 3 zones
