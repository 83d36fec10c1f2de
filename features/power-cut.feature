@release
Feature: Power cuts
  A node that loses power loses all that was not synced. By default NATS syncs every two minutes and
  Cassandra every ten seconds, and both acknowledge sooner. So they rest on other members staying up.

  Scenario: One zone loses power, and the others have its writes
    Given the stack is ready
    And "api" takes requests
    And "cassandra" takes writes and reads at LOCAL_QUORUM
    And "nats" takes writes
    And "openbao" takes writes
    When the zone of the "nats" leader loses power
    Then "api" keeps serving
    And "cassandra" recovers within 30s
    And "nats" recovers within 30s
    When everything is healed
    Then no acknowledged write is lost
    And no read is stale
    And every member of "nats" holds every acknowledged write

  Scenario Outline: With <store> set to <value>, a cut of every zone means that <outcome>
    Given release "ref" is freshly installed with:
      | stores    | ["<store>"] |
      | <setting> | <value>     |
    And "<store>" takes writes
    And 10s pass
    When 3 zones of "<store>" lose power
    And everything is healed
    Then <outcome>

    Examples: The defaults
      | store     | setting                 | value    | outcome                      |
      | nats      | nats.syncInterval       | 2m       | acknowledged writes are lost |
      | cassandra | cassandra.commitlogSync | periodic | acknowledged writes are lost |

    Examples: The cure
      | store     | setting                 | value  | outcome                       |
      | nats      | nats.syncInterval       | always | no acknowledged write is lost |
      | cassandra | cassandra.commitlogSync | batch  | no acknowledged write is lost |
