@smoke
Feature: The shape of a highly available NVCF
  These need no fault, so they are the first to try. Both `preferred` and `enforced` promise them.

  Background:
    Given the stack is ready

  # With a fixed callback URL, NVCF keeps invocation-service or grpc-proxy at one pod. Delete its rows then.
  Scenario Outline: <deployment> is a guarded pair
    Then "<deployment>" has 2 ready pods
    And "<deployment>" may lose 1 pod by its disruption budget
    And "<deployment>" rolls out with 1 surge pod and 0 unavailable

    Examples:
      | deployment |
      | nvcf/nvcf-api |
      | nvcf/invocation-service |
      | nvcf/grpc-proxy-deployment |
      | ess/ess-api-deployment |
      | api-keys/admin-token-issuer-proxy |

  Scenario Outline: <store> has three guarded members
    Then "<store>" has 3 ready pods
    And "<store>" may lose 1 pod by its disruption budget

    Examples:
      | store     |
      | cassandra |
      | nats      |
      | openbao   |

  Scenario: The data has three copies
    Then every application keyspace has replication factor 3 in datacenter "ncp"
    And every stream has 3 replicas
    And "openbao" has 3 voters
