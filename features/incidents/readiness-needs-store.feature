@release @incident
Feature: A readiness probe that needs every member of a store
  The API could serve without that member, but all its pods turn unready together.

  Scenario: One member's loss is a full outage of the API
    Given the stack is deployed with:
      | bugs.readinessNeedsStore | true |
    And "api" takes requests
    When a pod of "cassandra" is partitioned
    Then "api" goes down

  Scenario: A readiness probe that speaks for the process alone keeps the API in service
    Given "api" takes requests
    When a pod of "cassandra" is partitioned
    Then "api" never fails
