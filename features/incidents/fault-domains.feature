@release @incident @topology:no-zones
Feature: Fault domains where there are no zones
  The chart spreads over a label that these nodes lack, so two nodes of one domain will do for it.

  Scenario: The pair shares a domain, and fails with it
    Given release "ref" is freshly installed with:
      | stores                | []        |
      | highAvailability.mode | preferred |
    And "api" takes requests
    When the nodes labelled "example.com/fault-domain=1" are drained
    And everything is healed
    Then "api" runs on 2 nodes
    And "api" runs on nodes labelled "example.com/fault-domain=0"
    When the nodes labelled "example.com/fault-domain=0" are frozen
    And 5s pass
    And everything is healed
    Then "api" goes down

  Scenario: Spread over the fault domains, the pair outlives one
    Given release "ref" is freshly installed with:
      | stores                       | []                       |
      | highAvailability.topologyKey | example.com/fault-domain |
    And "api" takes requests
    When the nodes labelled "example.com/fault-domain=0" are frozen
    And 5s pass
    And everything is healed
    Then "api" keeps serving
