@release
Feature: A zone that falls silent and comes back
  Unlike a zone that lost power, it returns with its old connections and its old idea of who leads.
  The API's bound of 60 s follows from the node-monitor-grace-period of 50 s. OpenBao's clients reach
  it through a Service too, so the same bound holds for it.

  @nightly
  Scenario Outline: The stack survives a zone that is <fault>
    Given the stack is ready
    And "api" takes requests
    And "cassandra" takes writes at LOCAL_QUORUM
    And "cassandra" takes reads at LOCAL_QUORUM
    And "nats" takes writes
    And "openbao" takes writes
    When the zone with the most "api" pods is <fault>
    Then "api" keeps serving
    And "api" recovers within 60s
    And "cassandra" recovers within 30s
    And "nats" recovers within 30s
    And "openbao" recovers within 60s
    When everything is healed
    Then no acknowledged write is lost
    And every stream has 3 current replicas in 3 zones
    And "openbao" has 3 voters

    Examples:
      | fault       |
      | frozen      |
      | partitioned |
