Feature: Galera loses commits that it has not synced
  Its manual once called this setting safe, since another member would have them.
  Source: https://jepsen.io/analyses/mariadb-galera-cluster-12.1.2

  Scenario Outline: Flush <flush>
    Given release "mariadb" is freshly installed with:
      | flushLog | <flush> |
    And "sql" has 3 voters
    And "sql" takes writes
    And 10s pass
    When 3 nodes of "sql" lose power
    And 5s pass
    And everything is healed
    Then no acknowledged write is lost

    @bad @known-failure
    Examples: The failure
      | flush |
      | 0     |

    @cured
    Examples: The cure
      | flush |
      | 1     |
