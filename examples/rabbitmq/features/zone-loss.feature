Feature: A queue survives losing its leader's zone

  Scenario: The leader's zone is killed
    Given the stack is ready
    And "queue" takes writes
    When the zone of the "queue" leader is killed
    Then "queue" recovers within 70s
    And "queue" applies 99% of writes within 70s
    When everything is healed
    Then no acknowledged write is lost
    And no write is applied twice
    And queue "orders" has 3 current replicas in 3 zones
