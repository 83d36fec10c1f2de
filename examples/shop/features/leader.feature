Feature: Checkout survives losing the zone of its queue's leader

  Scenario: The leader's zone is killed under load
    Given the stack is ready
    And queue "orders" has 3 current replicas in 3 zones
    And "checkout" takes 20 writes a second
    When the zone of the "queue" leader is killed
    Then "checkout" recovers within 70s
    And "checkout" applies 99% of writes within 60s
    When everything is healed
    Then no acknowledged write is lost
    And no write is applied twice
    And queue "orders" has 3 current replicas in 3 zones
