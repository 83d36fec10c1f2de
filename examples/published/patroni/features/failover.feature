Feature: Patroni's failover drops commits
  A primary that is cut off commits for its own zone's client until it steps down.
  Source: https://patroni.readthedocs.io/en/latest/replication_modes.html

  Scenario Outline: Synchronous <synchronous>
    Given release "patroni" is freshly installed with:
      | synchronous | <synchronous> |
    And "db" has 2 standbys
    And "db" takes writes
    # Patroni promotes only a standby that it has noted as synchronous, which it does every 10 s.
    And 15s pass
    When the zone of the "db" leader is partitioned
    # With no failover nothing would be lost, and the cure would be untested.
    Then "db" recovers within 45s
    When everything is healed
    Then no acknowledged write is lost

    @bad @known-failure
    Examples: The failure
      | synchronous |
      | false       |

    @cured
    Examples: The cure
      | synchronous |
      | true        |
