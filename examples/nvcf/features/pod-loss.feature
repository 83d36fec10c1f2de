Feature: NVCF loses a pod
  Both `preferred` and `enforced` promise this. NVCF's guide gives no times, and those for NATS and OpenBao are from its tracker.

  Background:
    Given the stack is ready

  Scenario: A stopped API pod fails no request
    Given "api" takes requests
    When a pod of "api" is stopped
    Then "api" never fails

  Scenario Outline: <deployment> outlives a pod
    Given "api" takes requests
    When a pod of "<deployment>" is killed
    Then "<deployment>" has at least 1 ready pod
    And "api" keeps serving

    Examples:
      | deployment |
      | nvcf/nvcf-api |
      | nvcf/invocation-service |
      | nvcf/grpc-proxy-deployment |
      | ess/ess-api-deployment |
      | api-keys/admin-token-issuer-proxy |

  Scenario Outline: <deployment> rolls out with no pod missing
    Given "api" takes requests
    When "<deployment>" is restarted
    Then "<deployment>" has at least 2 ready pods
    And "api" never fails
    And the rollout finishes within 10m

    Examples:
      | deployment |
      | nvcf/nvcf-api |
      | nvcf/invocation-service |
      | nvcf/grpc-proxy-deployment |
      | ess/ess-api-deployment |
      | api-keys/admin-token-issuer-proxy |

  Scenario: Cassandra carries on with two members
    Given "cassandra" takes writes at LOCAL_QUORUM
    When a pod of "cassandra" is killed
    Then "cassandra" recovers within 30s
    And no acknowledged write is lost

  Scenario: NATS elects a new leader
    Given "nats" takes writes
    When the pod of the "nats" leader is killed
    Then "nats" recovers within 10s
    And no acknowledged write is lost

  Scenario: OpenBao elects a new leader
    Given "openbao" takes writes
    When the pod of the "openbao" leader is killed
    Then "openbao" recovers within 15s
    And no acknowledged write is lost
