Feature: Faults that do no harm, for tests of the harness itself

  @cordon
  Scenario: A zone is cordoned
    Given "api" takes requests
    When zone "zone-a" is cordoned
    Then "api" never fails

  @cordon-two
  Scenario: Two zones are cordoned
    Given "api" takes requests
    And "nats" takes writes
    When zone "zone-a" is cordoned
    And zone "zone-b" is cordoned
    Then "api" never fails
