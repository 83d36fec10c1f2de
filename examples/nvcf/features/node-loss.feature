Feature: NVCF loses a node
  Only `enforced` promises this. Kubernetes notices a silent node after 50 s, so a client of a Service needs up to 60 s.
  No scenario here erases a disk. NATS 2.14.9 can lose writes if one is erased while another member lags and the leader is down.
  None fills a disk either. By its source, an OpenBao 2.6 leader whose disk is full can deadlock and still pass its health check.

  Background:
    Given the stack is ready

  @smoke
  Scenario Outline: <deployment> runs on two nodes
    Then "<deployment>" runs on 2 nodes

    Examples:
      | deployment |
      | nvcf/nvcf-api |
      | nvcf/invocation-service |
      | nvcf/grpc-proxy-deployment |
      | ess/ess-api-deployment |
      | api-keys/admin-token-issuer-proxy |

  @smoke
  Scenario: Each store runs on three nodes
    Then "cassandra" runs on 3 nodes
    And "nats" runs on 3 nodes
    And "openbao" runs on 3 nodes

  Scenario: A node that holds an API pod is drained
    Given "api" takes requests
    And "cassandra" takes writes at LOCAL_QUORUM
    And "nats" takes writes
    When a node of "api" is drained
    Then the drain finishes
    And "api" never fails
    And "cassandra" recovers within 15s
    And "nats" recovers within 15s
    When everything is healed
    Then no acknowledged write is lost

  # With `power` commands in the config, the node can be killed instead.
  Scenario: A node is cut off
    Given "api" takes requests
    And "cassandra" takes writes at LOCAL_QUORUM
    And "nats" takes writes
    And "openbao" takes writes
    When a node of "api" is partitioned
    Then "api" keeps serving
    And "cassandra" recovers within 30s
    And "nats" recovers within 30s
    And "openbao" recovers within 60s
    When everything is healed
    Then no acknowledged write is lost
