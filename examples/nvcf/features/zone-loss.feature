Feature: NVCF loses a zone
  Only `enforced` promises this, and only on three zones.

  Background:
    Given the stack is ready

  @smoke
  Scenario Outline: <deployment> runs in two zones
    Then "<deployment>" runs in 2 zones

    Examples:
      | deployment |
      | nvcf/nvcf-api |
      | nvcf/invocation-service |
      | nvcf/grpc-proxy-deployment |
      | ess/ess-api-deployment |
      | api-keys/admin-token-issuer-proxy |

  @smoke
  Scenario: Each store runs in three zones
    Then "cassandra" runs in 3 zones
    And "nats" runs in 3 zones
    And "openbao" runs in 3 zones
    And every application keyspace has a replica of every row in 3 zones
    And every stream has 3 current replicas in 3 zones

  # With `power` commands in the config, the zone can be killed instead.
  @each-zone
  Scenario: A zone is cut off
    Given "api" takes requests
    And "cassandra" takes writes at LOCAL_QUORUM
    And "nats" takes writes
    And "openbao" takes writes
    When this zone is partitioned
    Then "api" keeps serving
    And "cassandra" recovers within 30s
    And "nats" recovers within 30s
    And "openbao" recovers within 60s
    When everything is healed
    Then no acknowledged write is lost
