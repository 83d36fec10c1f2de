Feature: Cassandra acknowledges before it syncs
  By default a member syncs its commit log every ten seconds.
  Source: https://cassandra.apache.org/doc/latest/cassandra/architecture/storage-engine.html

  Scenario Outline: Sync <sync>
    Given release "ref" is freshly installed with:
      | cassandra.commitlogSync | <sync> |
    And "cassandra" takes writes at LOCAL_QUORUM
    And 10s pass
    When 3 nodes of "cassandra" lose power
    And everything is healed
    Then no acknowledged write is lost

    @bad @known-failure
    Examples: The failure
      | sync     |
      | periodic |

    @cured
    Examples: The cure
      | sync  |
      | batch |
