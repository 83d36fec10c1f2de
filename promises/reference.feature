Feature: What the reference stack promises
  These are for `zonefall explore promises`.

  Scenario: No trouble in one zone stops the API or loses a write
    Given the stack is ready
    And "api" takes requests
    And "cassandra" takes writes at LOCAL_QUORUM
    And "nats" takes writes
    When anything happens to one zone
    Then "api" keeps serving
    And "cassandra" recovers within 30s
    And "nats" recovers within 30s
    When everything is healed
    Then no acknowledged write is lost

  @faults:drained
  Scenario: No drains stop the API or OpenBao
    Given the stack is ready
    And "api" takes requests
    And "openbao" takes writes
    When up to 3 faults happen
    Then "api" keeps serving
    And "openbao" recovers within 30s

  @faults:frozen,partitioned,killed,stopped,restarted
  Scenario: No trouble with one API pod stops the singleton's calls
    Given the stack is ready
    And "relay" takes requests
    When anything happens to one pod of "api"
    Then "relay" recovers within 30s
