Feature: What a stream with three replicas promises

  @faults:cut-power
  Scenario: No power cut loses a write
    Given the stack is ready
    And "nats" takes writes
    When up to 3 faults happen
    And everything is healed
    Then no acknowledged write is lost
