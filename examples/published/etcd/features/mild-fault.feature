Feature: A mild fault hurts etcd more than a harsh one
  A leader that is hurt a little stays in office, and slows every write. So these arms differ in the fault.
  Source: https://www.usenix.org/conference/nsdi25/presentation/lu

  Scenario Outline: The leader <fault>
    Given the stack is ready
    And "kv" takes writes
    When the node of the "kv" leader <fault>
    And 45s pass
    Then "kv" answers 50% of probes within 150ms

    @bad @known-failure
    Examples: The failure
      | fault              |
      | is slowed by 200ms |

    @cured
    Examples: The cure
      | fault     |
      | is killed |
