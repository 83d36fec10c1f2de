Feature: The official NATS chart survives losing a zone

  Scenario: The zone of the stream's leader is killed
    Given the stack is ready
    And "nats" takes writes
    When the zone of the "nats" leader is killed
    Then "nats" recovers within 30s
    When everything is healed
    Then no acknowledged write is lost
    And stream "ORDERS" has 3 current replicas in 3 zones
