Feature: A returning etcd member unseats the leader
  Without pre-vote, a member that is cut off raises its term, and brings that term back.
  Source: https://github.com/etcd-io/etcd/issues/8499

  Scenario Outline: Pre-vote <pre-vote>
    Given the stack is deployed with:
      | preVote | <pre-vote> |
    And "kv" takes writes
    When the node of a "kv" follower is partitioned
    And 15s pass
    And everything is healed
    Then "kv" holds no election
    And no acknowledged write is lost

    @bad @known-failure
    Examples: The failure
      | pre-vote |
      | false    |

    @cured
    Examples: The cure
      | pre-vote |
      | true     |
