@release @topology:two-zones
Feature: Two zones
  One of them holds two members of each store. No setting can make a quorum survive its loss.

  Scenario: Quorum does not survive the fuller zone, and nothing acknowledged is lost
    Given release "ref" is freshly installed with:
      | stores | ["cassandra", "nats"] |
    And the audit finds "quorum-in-one-zone" in "StatefulSet/nats-system/nats"
    And the audit finds "stream-shares-zone" in "Stream/CreateNvcaFunctionTaskStream"
    And "api" takes requests
    And "cassandra" takes writes at LOCAL_QUORUM
    And "nats" takes writes
    When the zone with the most "cassandra" pods is killed
    Then "api" keeps serving
    And "cassandra" does not recover within 45s
    And "nats" does not recover within 45s
    When everything is healed
    Then no acknowledged write is lost
