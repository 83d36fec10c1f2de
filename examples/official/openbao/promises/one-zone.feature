Feature: What three OpenBao servers in three zones promise

  Scenario: No trouble in one zone stops OpenBao or loses a write
    Given the stack is ready
    And "openbao" has 3 voters within 60s
    And "openbao" takes writes
    When anything happens to one zone
    Then "openbao" recovers within 60s
    When everything is healed
    Then no acknowledged write is lost
