Feature: Faults on somebody else's cluster

  @power
  Scenario: A zone loses power by the config's command
    Given "api" takes requests
    When the zone with the most "api" pods is killed
    Then "api" keeps serving
    And "api" is degraded

  @abort
  Scenario: The singleton loses its node
    Given "singleton" takes requests
    When a node of "singleton" is partitioned
    Then "singleton" goes down

  @abort
  Scenario: It never starts
    When a random node is cordoned
    Then "api" has 2 ready pods

  @delete-pods
  Scenario: Pods are stopped and killed
    Given "api" takes requests
    When a pod of "api" is stopped
    Then "api" has 2 ready pods
    When a pod of "api" is killed
    Then "api" has 2 ready pods

  @restart
  Scenario: A workload is restarted
    When "api" is restarted
    Then the rollout finishes within 1m

  @evict
  Scenario: A node is drained
    When a node of "api" is drained
    Then the drain finishes

  @privileged
  Scenario: A kubelet is stopped from a privileged pod
    When the kubelet of a node of "api" stops
    Then "api" has 1 ready pod
