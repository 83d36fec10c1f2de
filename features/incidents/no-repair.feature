@release @incident
Feature: A replication factor that was raised with no repair
  The new replicas lack the old rows, and a read at LOCAL_ONE asks only one replica.

  Background:
    Given the stack is deployed with:
      | bugs.keyspaceAtOne | true |

  Scenario: Without the repair, reads at LOCAL_ONE miss old rows
    Given the stack is deployed with:
      | bugs.skipRepair | true |
    And "cassandra" takes reads at LOCAL_ONE
    When the command "repair" is run
    Then "cassandra" does not recover within 10s

  Scenario: The whole runbook leaves every old row on every replica
    Given "cassandra" takes writes at LOCAL_QUORUM
    When the command "raise" is run
    And 5s pass
    And the command "repair" is run
    Then no acknowledged write is lost at LOCAL_ONE
