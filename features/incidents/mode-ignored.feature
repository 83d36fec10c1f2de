@release @incident @topology:two-zones
Feature: Values that the chart ignores
  Nothing warns of it: the count or the place is simply wrong.

  Scenario: The API has one replica in enforced mode, until it follows the mode
    Given release "ref" is freshly installed with:
      | stores              | []   |
      | bugs.apiIgnoresMode | true |
    Then "api" has 1 ready pod
    And the audit finds "single-replica" in "Deployment/nvcf/nvcf-api"
    When the stack is deployed with:
      | bugs.apiIgnoresMode | false |
    Then "api" has 2 ready pods

  # The cordon keeps the scheduler from choosing the right zone by chance.
  Scenario: In mode none, a store lands where its override forbids
    Given release "ref" is freshly installed with:
      | stores | [] |
    When zone "zone-b" is cordoned
    And the stack is upgraded with:
      | stores                     | ["nats"] |
      | highAvailability.mode      | none     |
      | bugs.storeOverridesIgnored | true     |
      | nats.affinity              | {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [{"matchExpressions": [{"key": "topology.kubernetes.io/zone", "operator": "In", "values": ["zone-b"]}]}]}}} |
    Then "nats" runs on nodes labelled "topology.kubernetes.io/zone=zone-a"

  Scenario: In mode none, a store waits for the zone that its override names
    Given release "ref" is freshly installed with:
      | stores | [] |
    When zone "zone-b" is cordoned
    And the stack is upgraded with:
      | stores                | ["nats"] |
      | highAvailability.mode | none     |
      | nats.affinity         | {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [{"matchExpressions": [{"key": "topology.kubernetes.io/zone", "operator": "In", "values": ["zone-b"]}]}]}}} |
    Then "nats" has 1 pending pod within 10s
    When everything is healed
    Then "nats" runs on nodes labelled "topology.kubernetes.io/zone=zone-b"
