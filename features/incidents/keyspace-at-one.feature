@release @incident
Feature: A keyspace that was left at one copy
  Three healthy members, and each row lives on one of them.

  Scenario: With one copy, one member's loss fails some rows
    Given the stack is deployed with:
      | bugs.keyspaceAtOne | true |
    And the audit finds "keyspace-replication" in "Keyspace/nvcf_api"
    And "cassandra" takes writes at LOCAL_QUORUM
    When a pod of "cassandra" is partitioned
    Then "cassandra" does not recover within 10s

  Scenario: With three copies, every row outlives a member
    Given "cassandra" takes writes at LOCAL_QUORUM
    When a pod of "cassandra" is partitioned
    Then "cassandra" recovers within 10s
    When everything is healed
    Then no acknowledged write is lost
