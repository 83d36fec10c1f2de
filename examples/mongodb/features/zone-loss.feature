Feature: A replica set survives losing its primary's zone

  Scenario: The primary's zone is partitioned
    Given the stack is ready
    And "docs" takes writes
    When the zone of the "docs" leader is partitioned
    Then "docs" recovers within 45s
    When everything is healed
    Then no acknowledged write is lost
    And every member of "docs" holds every acknowledged write
    And "docs" has 3 voters
