Feature: Valkey survives losing its primary's zone

  Scenario Outline: The primary's zone is <lost>
    Given the stack is ready
    And "cache" has 2 standbys
    And the command "sentinels-agree" succeeds within 30s
    And "cache" takes writes
    And "cache" takes reads
    When the zone of the "cache" leader is <lost>
    Then "cache" recovers within 45s
    And "cache" has 1 standby
    When everything is healed
    Then no acknowledged write is lost
    And "cache" has 2 standbys

    Examples:
      | lost        |
      | killed      |
      | partitioned |
