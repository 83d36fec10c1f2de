@release
Feature: A disk that is full or stalled
  Its node stays ready, so each store must notice by itself that a member cannot write. NATS and
  Cassandra both give up on a full disk, and come back only when their liveness probes restart them.
  OpenBao sometimes needs that too.

  Scenario Outline: The disk of one zone <fault>
    Given the stack is ready
    And "api" takes requests
    And "cassandra" takes writes at LOCAL_QUORUM
    And "nats" takes writes
    And "openbao" takes writes
    When the disk of the zone of the "nats" leader <fault>
    And 20s pass
    Then "api" keeps serving
    When everything is healed
    Then no acknowledged write is lost
    And every member of "nats" holds every acknowledged write

    Examples:
      | fault    |
      | stalls   |
      | fills up |
