@release @incident @topology:two-zones
Feature: Kept-alive connections to a frozen node
  A frozen node resets nothing. Removing its endpoint, after the node-monitor-grace-period of 50 s,
  helps only new connections. The singleton calls the API over a pool of old ones.

  Background:
    Given release "ref" is freshly installed with:
      | stores                      | []     |
      | invocationService.pinToZone | zone-a |

  Scenario: A pool with no timeout hangs on after fresh connections have recovered
    Given the stack is deployed with:
      | bugs.poolNeverTimesOut | true |
    And "api" takes requests
    And "relay" takes requests
    When zone "zone-b" is frozen
    Then "api" recovers within 60s
    And "relay" does not recover within 75s

  Scenario: A pool that gives up on a silent peer recovers with them
    Given "relay" takes requests
    When zone "zone-b" is frozen
    Then "relay" recovers within 60s
