Feature: What Sentinel promises

  Scenario: Trouble in one zone loses few writes
    Given the stack is ready
    And "cache" has 2 standbys
    And "cache" takes writes
    When anything happens to one zone
    And everything is healed
    Then at most 15s of acknowledged writes are lost
