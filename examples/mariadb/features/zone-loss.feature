Feature: Galera survives losing a zone

  Scenario: The first member's zone is killed
    Given the stack is ready
    And "sql" takes writes
    When the zone of the "sql" leader is killed
    # The Service sends connections to the dead member until Kubernetes notices.
    Then "sql" recovers within 70s
    And "sql" has 2 voters
    When everything is healed
    Then no acknowledged write is lost
    And every member of "sql" holds every acknowledged write
    And "sql" has 3 voters
