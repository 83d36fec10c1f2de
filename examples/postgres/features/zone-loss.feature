Feature: PostgreSQL survives losing its primary's zone

  Scenario Outline: The primary's zone is <lost>
    Given the stack is ready
    And "db" has 2 standbys
    And "db" has 1 synchronous standby
    And "db" takes writes
    And "db" takes reads
    When the zone of the "db" leader is <lost>
    Then "db" recovers within 45s
    And "db" has 1 synchronous standby
    When everything is healed
    Then no acknowledged write is lost
    And "db" has 2 standbys

    Examples:
      | lost        |
      | killed      |
      | partitioned |
