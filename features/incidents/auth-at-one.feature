@release @incident
Feature: One copy of system_auth
  Every query needs its user's role, which lives on one member. Its token decides which, so each
  zone takes a turn. It is drained, so that its member says goodbye: a silent one can stall the
  role's read until Cassandra gives it up, however many copies there are.

  Scenario: One particular zone's loss refuses every query, though the keyspace has three copies
    Given the stack is deployed with:
      | bugs.authAtOne | true |
    And keyspace "nvcf_api" has a replica of every row in 3 zones
    And the audit finds "keyspace-replication" in "Keyspace/system_auth"
    And "cassandra" takes writes at LOCAL_QUORUM
    When zone "zone-a" is drained
    And zone "zone-a" is healed
    And zone "zone-b" is drained
    And zone "zone-b" is healed
    And zone "zone-c" is drained
    And zone "zone-c" is healed
    Then "cassandra" goes down

  Scenario: With three copies of it, no zone's loss stops the queries
    Given "cassandra" takes writes at LOCAL_QUORUM
    When zone "zone-a" is drained
    And zone "zone-a" is healed
    And zone "zone-b" is drained
    And zone "zone-b" is healed
    And zone "zone-c" is drained
    And zone "zone-c" is healed
    Then "cassandra" keeps serving
