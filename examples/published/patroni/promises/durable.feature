Feature: What a primary with two standbys promises

  Scenario: No trouble in one zone loses a commit
    Given the stack is ready
    And "db" has 2 standbys
    And "db" takes writes
    When anything happens to one zone
    And everything is healed
    Then no acknowledged write is lost
