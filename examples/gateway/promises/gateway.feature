Feature: What the gateway promises

  Scenario: No trouble with one pod stops the gateway
    Given "web" takes requests
    When anything happens to one pod
    Then "web" is down for at most 1s
