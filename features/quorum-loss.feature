@release
Feature: Losing two of three members
  No quorum is left, so writes must pause. What was acknowledged must still be there afterwards.

  Scenario: Writes pause, lose nothing, and resume after the heal
    Given the stack is ready
    And "cassandra" takes writes at LOCAL_QUORUM
    And "nats" takes writes
    When 2 zones of "nats" are killed
    Then "cassandra" goes down
    And "nats" goes down
    When everything is healed
    Then "cassandra" recovers within 90s
    And "nats" recovers within 90s
    And no acknowledged write is lost
