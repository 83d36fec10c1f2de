@release
Feature: Pod loss

  Background:
    Given the stack is ready

  @smoke @nightly
  Scenario: A stopped API pod fails no request
    Given "api" takes requests
    When a pod of "api" is stopped
    Then "api" never fails
    And "api" has 2 ready pods

  @nightly
  Scenario: A killed API pod is out of the Service at once
    Given "api" takes requests
    When a pod of "api" is killed
    Then "api" keeps serving
    And "api" recovers within 5s
    And "api" has 2 ready pods

  @nightly
  Scenario: NATS elects a new leader within its recovery target
    Given "nats" takes writes
    When the pod of the "nats" leader is killed
    Then "nats" recovers within 10s
    And no acknowledged write is lost
    And every stream has 3 current replicas in 3 zones

  @nightly
  Scenario: OpenBao elects a new leader within its recovery target
    Given "openbao" takes writes
    And "openbao" takes reads
    When the pod of the "openbao" leader is killed
    Then "openbao" recovers within 15s
    And no acknowledged write is lost
    And "openbao" has 3 voters

  Scenario Outline: An API pod that is <fault> is taken out by its readiness probe
    Given "api" takes requests
    When a pod of "api" is <fault>
    Then "api" keeps serving
    And "api" recovers within 15s
    When everything is healed
    Then "api" has 2 ready pods

    Examples:
      | fault       |
      | frozen      |
      | partitioned |
