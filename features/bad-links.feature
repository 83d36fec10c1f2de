@release
Feature: Links that are slow, lossy or cut
  Kubernetes does nothing about these, since every node stays ready. Clients feel them until the heal.

  Background:
    Given the stack is ready
    And "api" takes requests
    And "cassandra" takes writes and reads at LOCAL_QUORUM
    And "nats" takes writes
    And "openbao" takes writes

  Scenario: A zone is slow
    When the zone of the "openbao" leader is slowed by 50ms
    Then "api" never fails
    And "api" answers 99% of probes within 250ms
    And "cassandra" answers 90% of probes within 500ms
    And "nats" answers 90% of probes within 500ms
    And "openbao" holds no election
    When everything is healed
    Then no acknowledged write is lost
    And no read is stale

  Scenario: A zone loses some packets
    When the zone of the "nats" leader loses 5% of its packets
    Then "api" is at least 98% available
    And "nats" is at least 90% available
    When everything is healed
    Then no acknowledged write is lost
    And no read is stale

  Scenario: Two zones cannot reach each other
    When the link between the zone of the "nats" leader and another zone is cut
    And 20s pass
    And everything is healed
    Then "api" recovers within 30s
    And no acknowledged write is lost
    And no read is stale
    And every member of "nats" holds every acknowledged write
    And every member of "cassandra" holds every acknowledged write within 2m
