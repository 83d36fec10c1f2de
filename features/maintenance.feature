@release
Feature: Planned work
  Kubernetes is told beforehand, so no request may fail.

  Background:
    Given the stack is ready
    And "api" takes requests

  @nightly
  Scenario: A cordoned node goes on serving
    When a node of "api" is cordoned
    Then "api" never fails

  @nightly
  Scenario: A node that holds an API pod is drained
    When a node of "api" is drained
    Then the drain finishes
    And "api" never fails
    And "api" has 2 ready pods

  @each-node
  Scenario: Any node can be drained
    Given "cassandra" takes writes at LOCAL_QUORUM
    And "nats" takes writes
    When this node is drained
    Then the drain finishes
    And "api" never fails
    And "cassandra" recovers within 15s
    And "nats" recovers within 15s
    When everything is healed
    Then no acknowledged write is lost

  @nightly
  Scenario: A rolling restart fails no request
    When "api" is restarted
    Then the rollout finishes within 2m
    And "api" never fails
    And "api" runs in 2 zones

  @nightly
  Scenario: A new release of the API fails no request
    When the stack is upgraded with:
      | api.version | next |
    Then the rollout finishes within 2m
    And "api" never fails
    And "api" runs in 2 zones
