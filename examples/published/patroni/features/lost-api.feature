Feature: Patroni demotes a healthy primary
  It keeps its leader lock in the Kubernetes API, and steps down when it cannot renew that.
  Source: https://github.com/zalando/postgres-operator/issues/354

  Scenario Outline: Failsafe <failsafe>
    Given release "patroni" is freshly installed with:
      | failsafe | <failsafe> |
    And "db" has 2 standbys
    And "db" takes writes
    # The primary notes the members that it must reach every 10 s.
    And 15s pass
    When every pod of "patroni/db" loses the Kubernetes API
    And 45s pass
    Then "db" keeps serving

    @bad @known-failure
    Examples: The failure
      | failsafe |
      | false    |

    @cured
    Examples: The cure
      | failsafe |
      | true     |
