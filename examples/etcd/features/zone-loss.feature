Feature: etcd survives losing its leader's zone

  Scenario: The leader's zone is killed
    Given the stack is ready
    And "kv" has 3 voters
    And "kv" takes writes
    And "kv" takes reads at linearizable
    And "kv" takes reads at serializable
    And "rpc" takes requests
    And "port" takes requests
    When the zone of the "kv" leader is killed
    Then "kv" recovers within 20s
    And "rpc" keeps serving
    And "port" keeps serving
    And "kv" has at least 2 ready pods
    And no pod of "kv" restarts
    And "kv" has 2 voters within 10s
    When everything is healed
    Then no acknowledged write is lost
    And "kv" has 3 voters
