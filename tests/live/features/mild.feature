Feature: Faults that do no harm, for tests of the harness itself

  @cordon
  Scenario: A zone is cordoned
    Given "api" takes requests
    When zone "zone-a" is cordoned
    Then "api" never fails

  @cordon-two
  Scenario: Two zones are cordoned
    Given "api" takes requests
    And "nats" takes writes
    When zone "zone-a" is cordoned
    And zone "zone-b" is cordoned
    Then "api" never fails

  @cordon-in-recovery
  Scenario: A zone is cordoned while another recovers
    Given "api" takes requests
    When zone "zone-a" is cordoned
    And 1s passes
    And everything begins to heal
    And zone "zone-b" is cordoned
    Then "api" never fails

  @kubelet
  Scenario: A kubelet stops
    Given "api" takes requests
    When the kubelet of zone "zone-a" stops
    Then "api" never fails

  @consumed
  Scenario: A stream's consumers catch up after its leader is killed
    Given "nats" takes 40 writes a second
    When the pod of the "nats" leader is killed
    Then "nats" applies 99% of writes within 60s
    And no write is applied twice
