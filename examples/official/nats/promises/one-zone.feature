Feature: What three NATS servers in three zones promise

  Scenario: No trouble in one zone stops the stream or loses a write
    Given the stack is ready
    And "nats" takes writes
    When anything happens to one zone
    Then "nats" recovers within 30s
    When everything is healed
    Then no acknowledged write is lost
